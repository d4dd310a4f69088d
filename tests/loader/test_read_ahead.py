"""What is read before the trainer asks: how much, across epochs, and for how long its threads live."""

import threading
import time

import pytest
import torch

from tests.loader import seams
from tests.loader.common import loader_of, plain, worker_threads

BATCH = 2 * 5 * 3 * 32 * 24
ALIKE = {"sizes": [(32, 24)], "frames": 5}
pytestmark = pytest.mark.filterwarnings("ignore:.* fit no bucket")


@pytest.fixture
def begun(monkeypatch):
    """The epoch of each sample that is started."""
    epochs = []
    seams.before_sample(monkeypatch, epochs.append)
    return epochs


@pytest.mark.parametrize("options", [{}, {"clips_per_video": 3}, {"transform": lambda sample, _: sample}])
def test_the_next_epoch_is_begun_before_this_one_ends(data, begun, options):
    alone = loader_of(data, num_workers=0, **options)
    want = [plain(alone) for _ in range(3)]
    begun.clear()
    loader = loader_of(data, **options)
    assert plain(loader) == want[0] and 1 in begun
    loader.set_epoch(1)
    assert plain(loader) == want[1] and begun.count(1) == 14
    loader.set_epoch(0)
    assert not worker_threads() and plain(loader) == want[0]


def test_a_transform_waits_for_its_epoch(data):
    state, seen = {"epoch": 0}, []
    loader = loader_of(data, transform=lambda sample, _: seen.append(1) or sample | state)
    for epoch in range(3):
        state["epoch"] = epoch
        assert {value for batch in loader for value in batch["epoch"]} == {epoch}
        time.sleep(0.2)  # for the workers to do all that they may
        assert len(seen) == 14 * (epoch + 1)


def test_a_dropped_loader_leaves_no_thread(data):
    loader = loader_of(data)
    list(loader)
    assert len(worker_threads()) == 2
    del loader
    assert not worker_threads()


def test_a_fault_between_epochs_is_not_held_against_the_next(own_data):
    loader, want = (loader_of(own_data, prefetch_bytes=BATCH, **ALIKE) for _ in range(2))
    batches = iter(loader)
    for _ in range(len(loader) - 1):
        next(batches)
    errors = seams.errors_read_ahead(batches)
    assert not any(errors())
    away = own_data.rename(own_data.with_name("away"))
    list(batches)
    assert errors() and all(errors())
    away.rename(own_data)
    want.set_epoch(1)
    assert plain(loader) == plain(want)


def test_the_trainers_batch_does_not_count(data, begun):
    batches = iter(loader_of(data, prefetch_bytes=BATCH, **ALIKE))
    next(batches)
    assert len(begun) == 4


def test_a_batch_that_does_not_fit_is_mentioned_once(data, begun):
    loader = loader_of(data, prefetch_bytes=BATCH - 1, **ALIKE)
    with pytest.warns(UserWarning, match="not read ahead") as caught:
        next(iter(loader))
        assert len(begun) == 2
        list(loader)
    assert len(caught) == 1


@pytest.mark.parametrize("decoders", [1, 2])
def test_the_decoders_of_large_videos_count(data, monkeypatch, decoders):
    each, running, peaks, lock = 100 * BATCH, [], [], threading.Lock()
    seams.set_decoder_bytes(monkeypatch, each)

    def slow(sample, generator):
        with lock:
            running.append(1)
            peaks.append(len(running))
        time.sleep(0.05)
        running.pop()
        return sample

    options = {"batch_size": 4, "num_workers": 4, "prefetch_bytes": int((decoders + 0.5) * each)}
    assert len(list(loader_of(data, transform=slow, **ALIKE, **options))) == 3 and max(peaks) <= decoders


def test_stats_say_where_the_time_goes(data):
    loader = loader_of(data, transform=lambda sample, _: time.sleep(0.01) or sample)
    list(loader)
    stats = loader.stats
    assert stats.transforming_seconds >= 0.14
    assert min(stats.waiting_seconds, stats.fetching_seconds, stats.decoding_seconds) > 0


def test_pinned_batches_are_counted_as_torch_rounds_them(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    shapes = {"video": ((3, 11), torch.uint8), "audio": ((8,), torch.float32), "none": ((0,), torch.uint8)}
    assert seams.bytes_of_batch(2, shapes) == 66 + 64
    assert seams.bytes_of_batch(2, shapes, pin_memory=True) == 128 + 64
