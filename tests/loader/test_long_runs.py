"""A position that survives changes of the options, and runs that count steps."""

import json
import warnings
from collections import Counter
from itertools import islice

import pytest
import torch
import torch.distributed.checkpoint as dcp
from hypothesis import given, settings
from hypothesis import strategies as st

from clipfeed import Dataset, LatentCache, VideoLoader, bucket_lengths, bucket_sizes
from tests.loader.common import loader_of, of_first_release, plain

pytestmark = pytest.mark.filterwarnings("ignore:.* videos are too short")
CHANGES = [
    {"batch_size": 1},
    {"batch_size": {1: 5, 5: 3, 9: 2}, "sync_buckets": True},
    {"max_tokens": 20, "seed": 5},
    {"max_tokens": 30, "pack": True},
    {"max_tokens": 30, "pack": True, "sizes": None, "max_pixels": 1024},
    {"sizes": [(16, 16)], "frames": [1, 3]},
    {"bucket_weights": {1: 1, (32, 24, 5): 4}},
    {"last_batch": "pad", "shuffle": False},
]
SMALL = {"sizes": [(32, 24), (24, 32)], "frames": [1, 5, 9], "num_workers": 0, "columns": "dataset"}


@pytest.fixture(scope="module")
def sets(data):
    return [{repeats: Dataset(data, name=name, repeats=repeats) for repeats in (1, 2, 3)} for name in "abc"]


def names(batches):
    return Counter(
        (dataset, key)
        for batch in batches
        for dataset, key, repeat in zip(batch["dataset"], batch["key"], batch["repeat"], strict=True)
        if not repeat
    )


def go_on(loader, state):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        loader.load_state_dict(json.loads(json.dumps(state)), strict=False)
    return " ".join(str(warning.message) for warning in said)


stages = st.tuples(
    st.sampled_from(CHANGES), st.integers(1, 3), st.integers(0, 2), st.integers(1, 3), st.booleans()
)


@settings(max_examples=40)
@given(st.lists(stages, min_size=2, max_size=5))
def test_changes_in_a_row_repeat_and_lose_nothing(sets, stages):
    state, seen, count, taken = None, Counter(), 1, 0
    for number, (options, ranks, steps, repeats, adds) in enumerate(stages, 1):
        count, before = min(3, count + adds), seen.copy()
        for rank in range(ranks):
            datasets = [own[repeats] for own in sets[:count]]
            loader = VideoLoader(datasets, **SMALL | options, rank=rank, world_size=ranks)
            assert not state or "start of epoch 1" not in go_on(loader, state)
            if loader.epoch:  # it had no step left
                break
            batches = list(loader if number == len(stages) else islice(loader, steps))
            seen += names(batches)
        assert all(seen[name] <= max(repeats, before[name]) for name in seen)
        if loader.epoch:
            break
        state, taken = loader.state_dict(), taken + len(batches)
        assert loader._pipeline.schedule.position.steps == taken
    assert len(seen) == 14 * count and all(seen[name] == max(repeats, before[name]) for name in seen)


def test_new_weights_go_on_with_what_each_dataset_is_owed(data):
    def mixed(*weights):
        return VideoLoader(
            [Dataset(data, name=x, weight=w) for x, w in zip("ab", weights, strict=True)], **SMALL
        )

    old, new = mixed(1, 1), mixed(1, 3)
    seen = names(islice(old, 3))
    assert "inside epoch 0" in go_on(new, old.state_dict())
    seen += names(new)
    assert max(count for (name, _), count in seen.items() if name == "a") == 1
    assert sum(count for (name, _), count in seen.items() if name == "b") == 21


@pytest.mark.parametrize("start", ["tile", "every"])
def test_all_windows_survive_a_batch_size_but_no_other_length(data, start):
    def windows(batches):
        return [
            (key, x[0].item()) for b in batches for key, x in zip(b["key"], b["frame_indices"], strict=True)
        ]

    old, new, other = (loader_of(data, start=start, **x) for x in ({}, {"batch_size": 7}, {"frames": [1, 4]}))
    seen = windows(islice(old, 6))
    assert "start of epoch 1" in go_on(other, old.state_dict())
    assert "inside epoch 0" in go_on(new, old.state_dict())
    assert sorted(seen + windows(new)) == sorted(windows(loader_of(data, start=start)))


def test_a_dataset_that_is_put_first_or_taken_away_starts_the_next_epoch(data):
    few = Dataset(data, where="num_frames > 20")
    old = loader_of([Dataset(data), few])
    list(islice(old, 2))
    for datasets in ([few, Dataset(data), few], [Dataset(data)]):
        assert "start of epoch 1" in go_on(loader_of(datasets), old.state_dict())


def test_the_state_stays_small_and_is_then_taken_strictly(data, tmp_path):
    def make(batch_size):
        sizes = [size for area in (256, 1024) for size in bucket_sizes(area, 8)]
        return loader_of(
            Dataset(data, repeats=9), sizes=sizes, frames=bucket_lengths(99), batch_size=batch_size
        )

    state = make(9).state_dict()
    for batch_size in range(1, 9):
        go_on(loader := make(batch_size), state)
        next(batches := iter(loader))
        state = loader.state_dict()
    assert len(json.dumps(state)) < 4000
    dcp.save({"loader": loader}, checkpoint_id=tmp_path)
    dcp.load({"loader": (resumed := make(8))}, checkpoint_id=tmp_path)
    assert plain(resumed) == plain(batches)


@pytest.mark.parametrize("options", [{}, {"bucket_weights": {1: 1, 5: 1}}])
def test_a_cache_goes_on_too(data, tmp_path, options):
    old, new = (LatentCache(tmp_path, loader_of(data, batch_size=x, **options), variants=2) for x in (2, 3))
    old.encode_clips(lambda batch: {"x": torch.zeros(len(batch["key"]))}, encoder="e")
    seen = [key for batch in old.steps(3) for key in batch["key"]]
    assert "inside epoch 0" in go_on(new, old.state_dict())
    assert sorted(seen + [key for batch in new for key in batch["key"]]) == sorted(
        x.key for x in Dataset(data)
    )


def test_steps_cross_epochs_and_count_those_before_a_state(data):
    whole = loader_of(data)
    want = plain(batch for _ in range(3) for batch in whole)[: (total := 2 * len(whole) + 3)]
    assert plain(loader_of(data).steps(total)) == want
    for stop in (1, 4, len(whole), len(whole) + 1, total):
        first, second = loader_of(data), loader_of(data)
        next(iter(first))  # a look counts for nothing
        assert plain(first.steps(stop)) == want[:stop]
        second.load_state_dict(first.state_dict())
        assert plain(second.steps(total)) == plain(first.steps(total)) == want[stop:]
        assert not list(second.steps(total)) and not list(second.steps(0))


def test_steps_go_on_after_a_break_and_on_other_ranks(data):
    loader = loader_of(data)
    begun = plain(islice(loader.steps(6), 3))
    assert begun + plain(loader.steps(6)) == plain(loader_of(data).steps(6))
    list(loader.steps(20))
    other = loader_of(data, rank=1, world_size=3)
    other.load_state_dict(loader.state_dict())
    assert len(list(other.steps(27))) == 7


@pytest.mark.parametrize("in_a_framework", [False, True])
def test_a_released_run_keeps_its_epochs_unless_a_framework_counts_them_once(data, in_a_framework):
    def keys(epoch, first=0):
        own = loader._pipeline.mixture.plan(epoch, 1)
        return [[loader.index[x[1]].key for x in own.batch(step, 0)] for step in range(first, own.steps)]

    loader, later = (loader_of(data, bucket_weights=[1] * 6) for _ in range(2))
    length = len(loader)
    epoch = next(x for x in range(64) if all(len(keys(x + i)) < length for i in range(3)))
    loader.load_state_dict(of_first_release(loader.state_dict()) | {"epoch": epoch, "segments": [[1, 2]]})
    if in_a_framework:
        loader._pipeline.schedule.keep_one_length()
    assert [batch["key"] for batch in loader] == keys(epoch, 2)
    following = [batch["key"] for batch in loader]
    later.load_state_dict(loader.state_dict())
    if in_a_framework:
        assert len(following) == len(later) == len(list(later)) == length
    else:
        assert following == keys(epoch + 1) and len(later) == len(keys(epoch + 2))
        assert [batch["key"] for batch in later] == keys(epoch + 2)
