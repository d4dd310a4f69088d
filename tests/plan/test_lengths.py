"""All epochs have one length."""

from hypothesis import given, settings
from hypothesis import strategies as st

from clipfeed.plan.mixing import Mixture, Share
from tests.plan.common import planner_of
from tests.plan.test_epoch import LENGTHS, SIZES, mixed_videos
from tests.plan.test_packs import fresh, packs_of

WAYS = [
    {"batch_size": 3},
    {"batch_size": 3, "sync_buckets": True},
    {"batch_size": 3, "last_batch": "pad"},
    {"batch_size": 1, "last_batch": "drop"},
    {"max_tokens": 50, "clips_per_video": 3},
    {"max_tokens": 50, "start": "tile"},
    {"max_tokens": 50, "start": "every"},
    {"max_tokens": 100, "pack": True},
    {"max_tokens": 50, "shuffle": False},
]


@settings(max_examples=120)
@given(
    st.sampled_from(WAYS),
    st.sampled_from([(None, 0.6), ({2: 1, 5: 2, 9: 3}, 1), ({2: 1, 9: 1}, 1.5)]),
    st.integers(20, 90),
    st.integers(1, 4),
    st.integers(0, 500),
)
def test_whatever_is_drawn(options, drawn, count, ranks, first):
    planner = planner_of(mixed_videos(count), sizes=SIZES, frames=LENGTHS, bucket_weights=drawn[0], **options)
    mixture, drops = Mixture([planner], [Share(drawn[1])]), options.get("last_batch") == "drop"
    steps = mixture.plan(0, ranks, even=True).steps
    for number in range(first, first + 4):
        epoch = mixture.plan(number, ranks, even=True)
        seen = fresh(mixture, packs_of(epoch, ranks))
        assert epoch.steps == steps and set(seen.values()) == {1} and (drops or len(seen) == epoch.clips)
        for step in range(steps):
            assert len({len(epoch.batch(other, 0)) for other in epoch.group(step)}) == 1
        begun = packs_of(epoch, ranks, half := max(1, steps // 2))
        rest = packs_of(mixture.plan(number, 5, [(ranks, half)], even=True), 5)
        assert drops or fresh(mixture, begun + rest) == seen


def test_few_steps_are_added_and_nothing_is_repeated():
    planner = planner_of(
        mixed_videos(5000), sizes=SIZES, frames=LENGTHS, bucket_weights={2: 1, 9: 1}, max_tokens=99
    )
    mixture = Mixture([planner])
    epoch = mixture.plan(70, 2, even=True)
    assert epoch.steps < 1.04 * mixture.plan(70, 2).steps
    assert not any(clip[3] for batch in packs_of(epoch, 2) for clip in batch)
