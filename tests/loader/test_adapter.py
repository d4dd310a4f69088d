"""The same plan under torch's DataLoader and torchdata's StatefulDataLoader."""

import multiprocessing
import os
import tempfile
from collections import Counter

import pytest
import torch
from torch.utils.data import DataLoader

from clipfeed import ClipfeedError, build_index
from tests.loader import seams
from tests.loader.common import loader_of, plain
from tests.media import write_video

forks = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
WORKERS = [{}, pytest.param({"num_workers": 2, "multiprocessing_context": "fork"}, marks=forks)]


def wrapped(loader, kind=DataLoader, **options):
    return kind(loader.dataset, batch_sampler=loader.batch_sampler, collate_fn=loader.collate_fn, **options)


@pytest.mark.parametrize("workers", WORKERS)
def test_a_stateful_dataloader_resumes_exactly(data, workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    first, batches, states = wrapped(loader_of(data), StatefulDataLoader, **workers), [], {}
    for _ in range(3):
        for batch in first:
            batches += plain([batch])
            states[len(batches), "inside"] = first.state_dict()
        states[len(batches), "after"] = first.state_dict()
    steps = len(first)
    for done, where in [
        (steps + 2, "inside"),
        (2 * steps - 1, "inside"),
        (steps, "inside"),
        (steps, "after"),
    ]:
        second = wrapped(loader_of(data), StatefulDataLoader, **workers)
        second.load_state_dict(states[done, where])
        rest = plain(second) + plain(second)
        assert rest == batches[done:]


@pytest.mark.filterwarnings("ignore:a sample was replaced")
@pytest.mark.parametrize("workers", WORKERS)
def test_too_many_bad_samples_stop_it(tmp_path, workers):
    video = write_video(tmp_path / "0.mp4", 9).read_bytes()
    for i in range(80):
        (tmp_path / f"{i}.mp4").write_bytes(video)
    index = build_index(tmp_path)
    os.truncate(tmp_path / "0.mp4", 300)
    assert len(list(wrapped(loader_of(index), **workers))) == 40
    for i in range(0, 80, 2):
        os.truncate(tmp_path / f"{i}.mp4", 300)
    with pytest.raises(ClipfeedError, match="too many bad samples"):
        list(wrapped(loader_of(index), **workers))


@pytest.mark.parametrize("workers", WORKERS)
def test_workers_share_one_decode_of_each_video(data, tmp_path, monkeypatch, workers):
    want = plain(loader_of(data, clips_per_video=3))

    def note(key, windows):
        with (tmp_path / "opened").open("a") as file:
            file.write(key + "\n")

    seams.before_pass(monkeypatch, note)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    batches = wrapped(loader_of(data, clips_per_video=3), **workers)
    assert plain(batches) == want and not list(tmp_path.rglob("*.pt"))
    assert list(Counter((tmp_path / "opened").read_text().split()).values()) == [1] * 14


@forks
def test_a_worker_pins_no_memory(data, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    loader = loader_of(data, pin_memory=True)
    monkeypatch.undo()
    assert plain(wrapped(loader, num_workers=1, multiprocessing_context="fork")) == plain(loader_of(data))


def test_spawned_workers_outlive_a_rebuilt_index(own_data):
    loader, want = loader_of(own_data), plain(loader_of(own_data))
    listing = own_data / "metadata.csv"
    listing.write_text(listing.read_text().replace("about", "on"))
    assert build_index(own_data).path == loader.index.path
    assert plain(wrapped(loader, num_workers=1, multiprocessing_context="spawn")) == want


@pytest.mark.parametrize("batch_size", [2, None])
def test_a_dataloader_of_the_loader_itself_says_what_to_do(data, batch_size):
    with pytest.raises(TypeError, match=r"iterate over it directly.*batch_sampler=loader"):
        next(iter(DataLoader(loader_of(data), batch_size=batch_size)))
