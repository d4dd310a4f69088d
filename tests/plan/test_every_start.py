"""The plan's promises with `start="every"`. test_mixing.py has those for mixtures and changes of ranks."""

import hashlib
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipfeed.index.ranges import Extent
from clipfeed.plan.mixing import Mixture, Share
from clipfeed.plan.options import Bucket, PlanOptions
from clipfeed.plan.planner import Planner
from clipfeed.plan.starts import Timed
from clipfeed.plan.summary import summarise
from clipfeed.plan.windows import Timeline, draw, resolve
from tests.plan.common import plan_of, planner_of, shapes_of
from tests.plan.test_epoch import LENGTHS, SIZES, check_batches, fresh, mixed_videos, steps_of


def mixed(**options):
    return planner_of(mixed_videos(150), sizes=SIZES, frames=LENGTHS, start="every", **options)


@given(
    st.lists(st.floats(0.001, 0.2), min_size=1, max_size=40),
    st.sampled_from([{}, {"stride": 3}, {"fps": 10}, {"fps": 29.97}]),
    st.integers(1, 4),
    st.integers(1, 3),
    st.builds(Extent, st.floats(0, 1), st.floats(1, 9), st.booleans(), st.floats(0.5, 5)),
)
def test_the_planned_starts_are_those_that_fit_at_any_frame_times(gaps, rate, length, hop, extent):
    times, options = np.cumsum([0, *gaps]), PlanOptions(frames=length, start="every", hop=hop, **rate)
    inside = [
        i
        for i, time in enumerate(times)
        if extent.start - 1e-6 <= (i if extent.in_frames else time) < extent.end - 1e-6
        and time <= extent.until
    ]
    if options.fps:
        fitting = [i for i in inside if times[i] <= times[inside[-1]] + 0.002 - (length - 1) / options.fps]
    else:
        fitting = [i for i in inside if i + (length - 1) * options.stride in inside]
    planner = Planner(shapes_of([(8, 8, len(times))]), options, timed=[Timed(np.array([0]), times, extent)])
    draws = [draw(options, 0, "a", window, extent) for window in range(planner.tiles(planner.assign(0))[0])]
    windows = [resolve(options, drawn, Bucket(8, 8, length), Timeline(times, [])) for drawn in draws]
    assert [window.frames[0] for window in windows] == fitting[::hop]


@pytest.mark.parametrize("last_batch", ["keep", "pad", "drop"])
@pytest.mark.parametrize("ranks", [1, 3])
def test_short_batches_and_the_summary(last_batch, ranks):
    planner = mixed(batch_size=3, last_batch=last_batch)
    steps = steps_of(epoch := plan_of(planner, 0, ranks), ranks)
    check_batches(planner, steps)
    clips, lost = fresh(steps), planner.tiles(planner.assign(0)).sum() - len(fresh(steps))
    assert len(set(clips)) == len(clips)
    assert 0 < lost < ranks * sum(planner.batch_sizes) if last_batch == "drop" else not lost
    summary, batches = summarise(Mixture([planner]), epoch), Counter(x for step in steps for x, _ in step)
    assert (summary["clips"], summary["dropped"]) == (len(clips), lost)
    assert [bucket["batches"] for bucket in summary["buckets"]] == [batches[i] for i in range(9)]


def test_without_shuffling_each_bucket_is_in_order():
    planner = mixed(shuffle=False)
    clips, assigned = fresh(steps_of(plan_of(planner, 2, 1), 1)), planner.assign(0)
    assert sorted(clips, key=lambda clip: assigned[clip[0]]) == sorted(
        clips, key=lambda x: (assigned[x[0]], x)
    )


def test_starts_are_shuffled_singly_and_anew():
    def order(seed, epoch):
        planner = planner_of([(8, 8, 1000)] * 5, frames=1, start="every", batch_size=64, seed=seed)
        return np.array(fresh(steps_of(plan_of(planner, epoch, 1), 1))) @ [1000, 1]

    first = order(0, 0)
    assert (first == order(0, 0)).all() and (abs(np.diff(first)) == 1).sum() < 12
    for other in (np.arange(5000), np.roll(first, 1), order(1, 0), order(0, 1)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.05


@pytest.mark.parametrize("shuffle", [True, False])
def test_another_dataset_is_spread_among_the_starts_and_keeps_its_groups(shuffle):
    starts = planner_of([(8, 8, 100)] * 48, frames=1, start="every", shuffle=shuffle)
    other = planner_of([(8, 8, 20)] * 400, frames=5, clips_per_video=2, shuffle=shuffle)
    epoch = Mixture([starts, other], [Share(weight=3), Share(weight=1)]).plan(0, 2)
    is_other = epoch.overview()[:, 0, 0]
    assert np.abs(is_other.cumsum() - np.arange(1, epoch.steps + 1) / 4).max() <= 4
    groups = [epoch.group(step) for step in range(epoch.steps)]
    assert all(group[-1] - group[0] <= 2 for group in groups) and {len(x) for x in groups} == {1, 2}


def test_two_billion_starts_are_planned_and_resumed():
    planner = planner_of([(8, 8, 10**6)] * 2000, frames=1, start="every", batch_size=1)
    epoch, rest = plan_of(planner, 0, 1), plan_of(planner, 0, 5, [(1, 1_500_000_000)])
    assert (epoch.steps, rest.steps) == (2 * 10**9, 10**8)
    assert [rest.batch(0, i) for i in range(5)] == [epoch.batch(1_500_000_000 + i, 0) for i in range(5)]
    with pytest.raises(ValueError, match="2\\^31 clips"):
        Mixture([planner], [Share(repeats=2)]).plan(0, 1)


def test_the_order_never_changes():
    """Stored states name only a position. If this fails, they would resume at other starts."""
    videos = [(64 + i % 3 * 20, 84, 2 + i * 7 % 31) for i in range(60)]
    planners = [planner_of(videos, sizes=SIZES, frames=LENGTHS, start=x, seed=7) for x in ("every", "random")]
    steps = steps_of(Mixture(planners).plan(2, 2, [(3, 14), (8, 1)]), 2)
    assert hashlib.sha256(repr(steps).encode()).hexdigest()[:16] == "52516a36f2d95402"
