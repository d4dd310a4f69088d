"""The plan's promises, over random datasets and 1 to 64 ranks."""

import hashlib
import math
from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.plan.common import plan_of, planner_of

SIZES, LENGTHS = [(64, 32), (32, 64), (48, 48)], [2, 5, 9]
ranks_ = st.integers(1, 64)


def mixed_videos(count, seed=0):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([(640, 360), (360, 640), (400, 400)], count, p=[0.8, 0.17, 0.03])
    return [(640, 360, 9), *np.column_stack([sizes, rng.integers(1, 14, count)])]


@st.composite
def planners(draw, last_batch="keep"):
    videos = mixed_videos(draw(st.integers(0, 12) | st.integers(0, 400)), draw(st.integers(0, 99)))
    return planner_of(
        videos,
        sizes=SIZES,
        frames=LENGTHS,
        batch_size=draw(st.integers(1, 9) | st.lists(st.integers(1, 5), min_size=9, max_size=9)),
        bucket_weights=draw(st.none() | st.just({2: 1, 5: 2, 9: 3})),
        clips_per_video=draw(st.sampled_from([1, 1, 2, 5])),
        shuffle=draw(st.booleans()),
        sync_buckets=draw(st.booleans()),
        seed=draw(st.integers(0, 2**64 - 1)),
        last_batch=last_batch,
    )


def steps_of(epoch, ranks, count=None):
    return [
        [
            (clips[0][0], [clip[1:] for clip in clips])
            for clips in (epoch.batch(step, rank) for rank in range(ranks))
        ]
        for step in range(epoch.steps if count is None else count)
    ]


def fresh(steps):
    return [
        (sample, window)
        for step in steps
        for _, clips in step
        for sample, window, repeat in clips
        if not repeat
    ]


def every_clip(planner, epoch=0):
    usable = np.flatnonzero(planner.assign(epoch) >= 0)
    return [(sample, window) for sample in usable for window in range(planner.options.clips_per_video)]


def check_batches(planner, steps, epoch=0):
    assigned = planner.assign(epoch)
    for step in steps:
        assert not planner.options.sync_buckets or len({bucket for bucket, _ in step}) == 1
        for bucket, clips in step:
            full = planner.batch_sizes[bucket]
            assert 1 <= len(clips) <= full and (planner.options.last_batch == "keep" or len(clips) == full)
            assert all(assigned[sample] == bucket for sample, _, _ in clips)


def fewest_repeats(planner, units, ranks):
    counts = Counter(planner.assign(0)[[sample for sample, _ in units]].tolist())
    total = 0
    for pool in [[bucket] for bucket in counts] if planner.options.sync_buckets else [counts]:
        batches = sum(math.ceil(counts[bucket] / planner.batch_sizes[bucket]) for bucket in pool)
        total += max(0, math.ceil(batches / ranks) * ranks - sum(counts[bucket] for bucket in pool))
    return total


@settings(max_examples=400)
@given(planners(), ranks_)
def test_each_clip_once_and_repeats_only_where_unavoidable(planner, ranks):
    steps = steps_of(plan_of(planner, 0, ranks), ranks)
    check_batches(planner, steps)
    assert sorted(fresh(steps)) == every_clip(planner)
    repeats = sum(repeat for step in steps for _, clips in step for *_, repeat in clips)
    assert repeats == fewest_repeats(planner, every_clip(planner), ranks)


@given(planners("pad"), ranks_)
def test_padding_fills_every_batch_and_loses_nothing(planner, ranks):
    steps = steps_of(plan_of(planner, 3, ranks), ranks)
    check_batches(planner, steps, 3)
    assert sorted(fresh(steps)) == every_clip(planner, 3)


@given(planners("drop"), st.integers(1, 8))
def test_dropping_repeats_nothing_and_loses_less_than_a_step_from_each_bucket(planner, ranks):
    steps = steps_of(plan_of(planner, 0, ranks), ranks)
    check_batches(planner, steps)
    assert len(set(fresh(steps))) == sum(len(clips) for step in steps for _, clips in step)
    lost = len(every_clip(planner)) - len(fresh(steps))
    assert lost < planner.options.clips_per_video * ranks * sum(planner.batch_sizes)


@settings(max_examples=200)
@given(planners() | planners("pad"), st.lists(st.tuples(ranks_, st.floats(0, 1)), max_size=4), ranks_)
def test_changing_the_number_of_ranks_loses_and_doubles_nothing(planner, changes, last_ranks):
    seen, finished = [], []
    for ranks, share in [*changes, (last_ranks, 1)]:
        epoch = plan_of(planner, 1, ranks, finished)
        steps = steps_of(epoch, ranks, round(share * epoch.steps))
        check_batches(planner, steps, 1)
        seen += fresh(steps)
        finished.append((ranks, len(steps)))
    assert sorted(seen) == every_clip(planner, 1)


def test_a_videos_windows_lie_in_nearby_batches_of_one_rank():
    planner = planner_of(mixed_videos(500), sizes=SIZES, frames=LENGTHS, clips_per_video=4)
    places = {}
    for number, step in enumerate(steps_of(plan_of(planner, 0, 7), 7)):
        for rank, (_, clips) in enumerate(step):
            for sample, _, _ in clips:
                places.setdefault(sample, []).append((number, rank))
    for steps, ranks in (zip(*found, strict=True) for found in places.values()):
        assert len(set(ranks)) == 1 and len(set(steps)) == 4 and steps[-1] - steps[0] < 8


def test_a_steps_batches_cost_about_the_same():
    planner = planner_of(mixed_videos(30_000), sizes=SIZES, frames=LENGTHS, max_tokens=100)
    buckets, sizes, _ = np.moveaxis(plan_of(planner, 0, 16).overview(), 2, 0)
    costs = sizes * np.array(planner.costs)[buckets]
    assert (costs.max(1) / costs.mean(1)).mean() < 1.02
    assert len(set(buckets[:30, 0])) > 2  # and the buckets are mixed over time


def test_without_shuffling_samples_keep_their_order():
    assert fresh(steps_of(plan_of(planner_of([(64, 64, 20)] * 10, shuffle=False), 5, 1), 1)) == [
        (i, 0) for i in range(10)
    ]


def test_seed_and_epoch_each_change_the_order():
    orders = [
        fresh(steps_of(plan_of(planner_of(mixed_videos(50), seed=seed), epoch, 2), 2))
        for seed, epoch in [(0, 0), (0, 1), (1, 0), (0, 0)]
    ]
    assert orders[0] == orders[3] and len({tuple(order) for order in orders}) == 3


def test_the_order_of_state_version_1_never_changes():
    """Stored states name only a position. If this fails, they would resume at other samples."""
    videos = [(64 + i % 3 * 20, 84, 2 + i * 7 % 11) for i in range(300)]
    digest = hashlib.sha256()
    for options in (
        {},
        {"shuffle": False, "last_batch": "pad"},
        {"clips_per_video": 3, "batch_size": 1},
        {"clips_per_video": 2, "sync_buckets": True, "max_tokens": 90, "bucket_weights": {2: 1, 5: 2, 9: 3}},
        {"last_batch": "drop"},
    ):
        epoch = plan_of(
            planner_of(videos, sizes=SIZES, frames=LENGTHS, seed=7, **options), 2, 5, [(3, 4), (8, 1)]
        )
        digest.update(repr((steps_of(epoch, 5), epoch.stand_ins(1, 2, 0, 16))).encode())
    assert digest.hexdigest()[:16] == "9c3b42fb6ffeeb5d"
