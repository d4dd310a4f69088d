import random
import time
from collections import OrderedDict
from itertools import islice
from types import MappingProxyType

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, SequentialSampler

from clipfeed import Bucketeer, ClipfeedError, TemporalLengthBucketeer

SIZES = [(4, 2), (2, 4), (3, 3)]


def image(number, size=SIZES[0]):
    width, height = size
    return {"id": number, "video": torch.full((3, height, width), float(number))}


def latent(number, frames):
    return {"id": number, "video": torch.full((1, 2, frames, 3, 3), float(number))}


def loader(samples, batch_size=2, **options):
    return DataLoader(samples, batch_size, collate_fn=list, **options)


def ids(batches, count=None):
    return [batch["id"] for batch in islice(batches, count)]


class EpochSampler(SequentialSampler):
    def __init__(self, samples):
        super().__init__(samples)
        self.epochs = []

    def set_epoch(self, epoch):
        self.epochs.append(epoch)


def model(bucket_of, batch_size, generator):
    """The ids of each batch, from endless passes over samples whose buckets are given."""
    waiting = [[] for _ in SIZES]
    while True:
        for start in range(0, len(bucket_of), batch_size):
            for number in range(len(bucket_of))[start : start + batch_size]:
                waiting[bucket_of[number]].append(number)
            while full := [bucket for bucket in waiting if len(bucket) >= batch_size]:
                bucket = generator.choice(full)
                yield [bucket.pop(0) for _ in range(batch_size)]


@given(st.lists(st.integers(0, 2), min_size=1, max_size=30), st.integers(1, 5), st.integers(), st.booleans())
def test_one_global_choice_per_batch_and_leftovers_cross_epochs(bucket_of, batch_size, seed, temporal):
    samples = [latent(i, b + 1) if temporal else image(i, SIZES[b]) for i, b in enumerate(bucket_of)]
    inner = loader(samples, batch_size)
    random.seed(seed)
    twin = random.Random(seed)
    bucketeer = TemporalLengthBucketeer(inner, 3) if temporal else Bucketeer(inner, SIZES)
    join = torch.cat if temporal else torch.stack
    for numbers in islice(model(bucket_of, batch_size, twin), 25):
        batch = next(bucketeer)
        assert batch["id"] == numbers and random.getstate() == twin.getstate()
        assert torch.equal(batch["video"], join([samples[number]["video"] for number in numbers]))


def test_a_seed_gives_a_private_generator():
    bucket_of = random.Random(1).choices(range(3), k=50)
    samples = [image(i, SIZES[b]) for i, b in enumerate(bucket_of)]
    state = random.getstate()
    for seed in (0, 1):
        expected = list(islice(model(bucket_of, 4, random.Random(seed)), 80))
        assert ids(Bucketeer(loader(samples, 4), SIZES, seed=seed), 80) == expected
    assert random.getstate() == state


def test_the_loader_starts_at_once_and_only_later_epochs_are_set(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail("slept between epochs"))
    samples = [image(0), image(1)]
    sampler, state = EpochSampler(samples), torch.get_rng_state()
    bucketeer = Bucketeer(loader(samples, sampler=sampler), SIZES, epoch=42)
    assert not torch.equal(torch.get_rng_state(), state)  # iter(DataLoader) draws a seed.
    assert ids(bucketeer, 1) == [[0, 1]] and sampler.epochs == []
    assert ids(bucketeer, 2) == [[0, 1]] * 2 and sampler.epochs == [43, 44]


@pytest.mark.parametrize("mapping", [dict, OrderedDict, MappingProxyType])
def test_video_comes_first_and_other_values_make_real_lists(mapping):
    sample = mapping({"z": (1, 2), "n": torch.tensor(7), "video": torch.zeros(3, 2, 4), "a": None})
    batch = next(Bucketeer(loader([sample] * 2), SIZES))
    assert type(batch) is dict and list(batch) == ["video", "z", "n", "a"]
    assert (batch["z"], batch["a"], batch["n"].tolist()) == ([(1, 2), (1, 2)], [None, None], [7, 7])


def test_arrays_are_bucketed_and_listed():
    video = np.zeros((3, 2, 4))
    assert [v is video for v in next(Bucketeer(loader([{"video": video}] * 2), SIZES))["video"]] == [True] * 2


def test_a_dataset_may_reuse_its_dict():
    sample = image(0)
    bucketeer = Bucketeer(loader([image(1), image(2), image(3, SIZES[1]), sample, image(4, SIZES[1])]), SIZES)
    assert ids(bucketeer, 2) == [[1, 2], [3, 4]]
    sample["id"] = "changed"
    assert ids(bucketeer, 1) == [[0, 1]]


@pytest.mark.parametrize("side", [2, 300])
@pytest.mark.parametrize("batch_size", [1, 2])
def test_batches_are_fresh_and_writable(side, batch_size):
    sample = image(1, (side, side))
    bucketeer = Bucketeer(loader([sample], batch_size), [(side, side)])
    views = [next(bucketeer)["video"].add_(i)[0] for i in range(5)]
    assert [view.unique().tolist() for view in views] == [[i + 1] for i in range(5)]
    assert sample["video"].eq(1).all()


def test_samples_from_worker_processes():
    samples = [latent(i, 1 + i % 2) for i in range(8)]
    bucketeer = TemporalLengthBucketeer(loader(samples, num_workers=2), is_infinite=False)
    assert sorted(ids(bucketeer)) == [[0, 2], [1, 3], [4, 6], [5, 7]]


def test_attributes():
    inner, sizes = loader([image(i, SIZES[i % 2]) for i in range(6)], 3), [list(size) for size in SIZES * 2]
    bucketeer = Bucketeer(inner, sizes, False)
    assert (bucketeer.batch_size, bucketeer.sizes, bucketeer.is_infinite) == (3, sizes, False)
    assert bucketeer.sampler is inner.sampler and iter(bucketeer) is bucketeer and len(bucketeer) == 2
    assert list(bucketeer.buckets.items()) == [(size, []) for size in SIZES]
    assert list(TemporalLengthBucketeer(inner, 3).buckets) == [1, 2, 3]


def test_waiting_samples_can_be_read_and_taken():
    bucketeer = Bucketeer(loader([image(i, SIZES[b]) for i, b in enumerate([0, 1, 0, 1, 0, 1])], 3), SIZES)
    assert bucketeer.get_available_batch() is None
    first = next(bucketeer)["id"]
    other = [1, 3, 5] if first == [0, 2, 4] else [0, 2, 4]
    assert ids(bucketeer.buckets[SIZES[other[0]]]) == other
    bucketeer.batch_size = 2
    assert ids(bucketeer.get_available_batch()) == other[:2]
    assert bucketeer.get_available_batch() is None and bucketeer.stats.waiting == 1


@pytest.mark.parametrize("drop_last,tail", [(True, []), (False, [[4], [0, 5]])])
def test_a_finite_run_can_end_with_its_leftovers(drop_last, tail):
    inner = loader([latent(i, frames) for i, frames in enumerate([3, 1, 1, 1, 1, 3])], 3)
    bucketeer = TemporalLengthBucketeer(inner, is_infinite=False, drop_last=drop_last)
    assert ids(bucketeer) == [[1, 2, 3], *tail] and ids(bucketeer) == []
    assert (bucketeer.stats.accepted, bucketeer.stats.waiting) == (6, 3 if drop_last else 0)


def test_drops_are_counted_and_each_reason_warns_once():
    bad = [None, "text", {"id": 9}, {"video": None}, image(9, (7, 7)), {"video": torch.zeros(4)}]
    bucketeer = Bucketeer(loader([*bad, image(0), image(1)]), SIZES)
    with pytest.warns(UserWarning) as caught:
        assert ids(bucketeer, 3) == [[0, 1]] * 3
    assert bucketeer.stats.dropped == {"not_a_dict": 6, "no_video": 6, "no_bucket": 6}
    assert bucketeer.stats.accepted == 6
    for warning, seen in zip(caught, ["NoneType", "['id']", "[3, 7, 7]"], strict=True):
        assert seen in str(warning.message)


@pytest.mark.filterwarnings("ignore:.*dropped")
@pytest.mark.parametrize("is_infinite", [True, False])
@pytest.mark.parametrize(
    "inner,seen",
    [
        (
            loader([latent(0, 17), latent(1, 17)]),
            r"2 dropped as no_bucket.*\[1, 2, 17, 3, 3\].*max_frames=16",
        ),
        (DataLoader([latent(0, 1)] * 2, 2), "already collated.*collate_fn=list"),
    ],
)
def test_a_pass_that_accepts_nothing_says_what_it_saw(inner, seen, is_infinite):
    with pytest.raises(ClipfeedError, match=seen):
        next(TemporalLengthBucketeer(inner, is_infinite=is_infinite))


def test_an_empty_loader_is_an_error_only_if_infinite():
    assert ids(Bucketeer(loader([]), is_infinite=False)) == []
    with pytest.raises(ClipfeedError, match="empty"):
        next(Bucketeer(loader([image(0)], drop_last=True), SIZES))


def test_a_mixed_batch_names_its_key_and_the_run_can_go_on():
    gray = {"id": 1, "video": torch.zeros(1, 2, 4)}
    bucketeer = Bucketeer(loader([image(0), gray, image(2), image(3)]), SIZES)
    with pytest.raises(ClipfeedError, match=r"'video'.*\[3, 2, 4\].*\[1, 2, 4\]"):
        next(bucketeer)
    assert ids(bucketeer, 1) == [[2, 3]]


def test_errors_of_the_dataset_get_through():
    class Broken(list):
        def __getitem__(self, index):
            raise OSError("disk failed")

    with pytest.raises(OSError, match="disk failed"):
        next(Bucketeer(loader(Broken([0]))))


@pytest.mark.parametrize(
    "make,word",
    [
        (lambda: Bucketeer(DataLoader([], batch_size=None)), "batch_size"),
        (lambda: Bucketeer(loader([]), (256, 256)), "pairs"),
        (lambda: Bucketeer(loader([]), []), "at least one"),
        (lambda: TemporalLengthBucketeer(loader([]), 0), "max_frames"),
    ],
)
def test_bad_arguments(make, word):
    with pytest.raises(ValueError, match=word):
        make()
