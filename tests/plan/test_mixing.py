"""The plan's promises for mixtures, on 1 to 64 ranks."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clipfeed.plan.mixing import Mixture, Share
from tests.plan.common import planner_of
from tests.plan.test_epoch import LENGTHS, SIZES, mixed_videos, ranks_, steps_of


@st.composite
def mixtures(draw):
    shared = {
        "shuffle": draw(st.booleans()),
        "sync_buckets": draw(st.booleans()),
        "seed": draw(st.integers(0, 2**64 - 1)),
        "last_batch": draw(st.sampled_from(["keep", "pad"])),
    }
    planners, shares, weighted = [], [], draw(st.booleans())
    for _ in range(draw(st.integers(1, 4))):
        own = draw(
            st.sampled_from(
                [
                    {},
                    {"clips_per_video": 3},
                    {"start": "tile"},
                    {"stride": 2},
                    {"start": "every"},
                    {"start": "every", "hop": 3},
                ]
            )
        )
        own = own | {"bucket_weights": draw(st.none() | st.just({2: 1, 5: 2, 9: 3}))}
        videos = mixed_videos(draw(st.integers(0, 9) | st.integers(0, 120)), draw(st.integers(0, 99)))
        batch_size = draw(st.integers(1, 5))
        planners.append(
            planner_of(videos, sizes=SIZES, frames=LENGTHS, batch_size=batch_size, **own, **shared)
        )
        shares.append(
            Share(draw(st.sampled_from([1, 0.3, 2.5])), draw(st.floats(0.1, 1)) if weighted else None)
        )
    return Mixture(planners, shares)


def fresh(mixture, steps):
    return [
        (mixture.dataset_of[bucket], sample, window)
        for step in steps
        for bucket, clips in step
        for sample, window, repeat in clips
        if not repeat
    ]


def visits_of(mixture, epoch, clips):
    """For each dataset, the visits to each usable sample. Every visit must be whole."""
    found, counts = [], Counter(clip[:2] for clip in clips)
    assert sorted(clips) == [
        (*sample, window) for sample in sorted(counts) for window in range(counts[sample])
    ]
    for dataset, planner in enumerate(mixture.planners):
        tiles = planner.tiles(assigned := planner.assign(epoch))
        usable = np.flatnonzero(assigned >= 0)
        each = planner.options.clips_per_video if tiles is None else tiles[usable]
        visits, part = np.divmod([counts[dataset, sample] for sample in usable], each)
        assert not part.any() and visits.sum() == mixture.visits[dataset]
        found.append(visits)
    return found


@settings(max_examples=150)
@given(mixtures(), st.lists(st.tuples(ranks_, st.floats(0, 1)), max_size=3), ranks_)
def test_any_changes_of_the_ranks_give_the_same_clips(mixture, changes, last_ranks):
    seen, finished, assigned = [], [], [planner.assign(1) for planner in mixture.planners]
    for ranks, share in [*changes, (last_ranks, 1)]:
        epoch = mixture.plan(1, ranks, finished)
        steps = steps_of(epoch, ranks, round(share * epoch.steps))
        for step in steps:
            assert not mixture.options.sync_buckets or len({bucket for bucket, _ in step}) == 1
            for bucket, clips in step:
                own = bucket - mixture.dataset_of.index(dataset := mixture.dataset_of[bucket])
                assert 1 <= len(clips) <= mixture.planners[dataset].batch_sizes[own]
                assert all(assigned[dataset][sample] == own for sample, _, _ in clips)
        seen += fresh(mixture, steps)
        finished.append((ranks, len(steps)))
    visits_of(mixture, 1, seen)
    assert sorted(seen) == sorted(fresh(mixture, steps_of(mixture.plan(1, 1), 1)))


@settings(max_examples=40)
@given(mixtures())
def test_a_dataset_visits_all_its_samples_before_any_again(mixture):
    totals = [0] * len(mixture.planners)
    for epoch in range(5):
        visits = visits_of(mixture, epoch, fresh(mixture, steps_of(mixture.plan(epoch, 1), 1)))
        totals = [total + more for total, more in zip(totals, visits, strict=True)]
        assert all(np.ptp(counts) <= 1 for counts in (*visits, *totals))


@given(st.lists(st.tuples(st.integers(1, 300), st.floats(0.001, 1)), min_size=1, max_size=6))
def test_weights_share_out_an_epoch_of_the_same_length(datasets):
    sizes, weights = np.array(datasets).T
    planners = [planner_of([(8, 8, 20)] * int(size)) for size in sizes]
    visits = np.array(Mixture(planners, [Share(weight=x) for x in weights]).visits)
    exact = sizes.sum() * weights / weights.sum()
    assert visits.sum() == sizes.sum() and visits.min() >= 1
    assert np.abs(visits - exact).max() <= 1 + (exact < 1).sum()


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("ranks, size", [(1, 64), (8, 64), (8, 32)])
def test_datasets_are_spread_evenly(shuffle, ranks, size):
    planners = [planner_of([(8, 8, 20)] * 960, sizes=[(x, x)], shuffle=shuffle) for x in (64, size)]
    mixture = Mixture(planners, [Share(weight=3), Share(weight=1)])
    datasets = np.array(mixture.dataset_of)[mixture.plan(0, ranks).overview()[..., 0]]
    assert np.abs(datasets.sum(1).cumsum() - ranks * np.arange(1, len(datasets) + 1) / 4).max() <= ranks


def test_weights_are_for_all_or_none():
    with pytest.raises(ValueError, match="all datasets or to none"):
        Mixture([planner_of([(8, 8, 20)])] * 2, [Share(weight=1), Share()])
