"""Any executor gives the batches and states of the built-in threads."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

from clipfeed import Audio, ClipfeedError, Dataset, LatentCache, StorageError, VideoError, VideoLoader
from tests.cache.encoders import check_against, keep
from tests.launch import run
from tests.loader.common import loader_of, plain, worker_threads
from tests.servers import serve_http
from tests.sounds import write_sound


def spawned():
    return ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))


@pytest.fixture(scope="module")
def processes():
    with spawned() as pool:
        yield pool


@pytest.fixture(params=["processes", "threads"])
def executor(request):
    if request.param == "processes":
        yield request.getfixturevalue("processes")
        return
    with ThreadPoolExecutor(2, "pool") as pool:
        yield pool


def noisy(sample, generator):
    noise = torch.rand(3, generator=generator)
    return sample | {
        "odd": torch.complex(noise, noise).conj()[:1].expand(1),
        "strided": noise[::3],
        "noise": noise.bfloat16()[::2],
        "one": noise[0],
        "none": noise[:0],
        "size": len(sample["text"]),
    }


def whose(sample, _):
    return sample | {"worker": (os.getpid(), threading.current_thread().name)}


def dying(sample, _):
    os._exit(1)


def refusing(sample, _):
    raise VideoError("the transform's own error")


class Epoch:
    number = 0

    def __call__(self, sample, _):
        return sample | {"epoch": self.number}


@pytest.mark.parametrize(
    "options",
    [
        {
            "transform": noisy,
            "random_crop": True,
            "random_flip": True,
            "columns": ["times", "aesthetic_score"],
        },
        {"clips_per_video": 3, "dtype": torch.float16, "layout": "CTHW", "last_batch": "pad"},
        {"start": "tile", "num_workers": 0},
    ],
)
def test_the_same_batches_and_states(data, executor, options):
    far, near = loader_of(data, executor=executor, **options), loader_of(data, **options)
    for _ in range(2):
        for got, want in zip(far, near, strict=True):
            assert plain([got]) == plain([want]) and far.state_dict() == near.state_dict()
            assert got["video"].dtype == want["video"].dtype
    assert far.stats.decoders == near.stats.decoders and far.stats.decoding_seconds > 0


def test_its_workers_do_the_work_and_need_no_index(data, executor, tmp_path):
    dataset = Dataset(data, index_path=tmp_path / "kept/index.arrow")
    loader = VideoLoader(dataset, sizes=[(8, 8)], executor=executor, transform=whose)
    shutil.rmtree(tmp_path / "kept")
    workers = {worker for batch in loader for worker in batch["worker"]}
    assert workers and all(pid != os.getpid() or name.startswith("pool") for pid, name in workers)


def test_streams_sound_remote_files_and_the_frame_cache(tmp_path, executor):
    for i in range(3):
        write_sound(tmp_path / f"{i}.mp4", "aac", 16000, "mono", 1, delay=0.1 * i)
    (tmp_path / "m.csv").write_text("path,text,c\n" + "".join(f"{i}.mp4,x,{2 - i}.mp4\n" for i in range(3)))
    with serve_http(tmp_path) as server:
        dataset = Dataset(f"{server.url}/m.csv", streams={"control": "c"})
        want = plain(loader_of(dataset, audio=Audio(8000)))
        for frames in (None, tmp_path / "frames", tmp_path / "frames"):
            assert plain(loader_of(dataset, audio=Audio(8000), executor=executor, frame_cache=frames)) == want


def test_latents(tmp_path, executor):
    for i in range(4):
        stored = {"latent": torch.rand(2, 3 + i % 2, 2, 2), "prompt_embed": torch.rand(1, 2 + i, 4)}
        torch.save(stored, tmp_path / f"{i}.pt")
    for got, want in zip(VideoLoader(tmp_path, executor=executor), VideoLoader(tmp_path), strict=True):
        torch.testing.assert_close([got["video"], got["text"]], [want["video"], want["text"]], rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:a sample was replaced")
def test_bad_samples_are_replaced_alike(own_data, executor):
    dataset = Dataset(own_data)
    (own_data / "04.mp4").write_bytes(b"junk")
    far, near = (loader_of(dataset, executor=x, transform=noisy, clips_per_video=2) for x in (executor, None))
    assert plain(far) == plain(near) and far.stats.failures == near.stats.failures != {}
    del far, near  # or the tracebacks below would keep their threads
    with pytest.raises(VideoError, match=r"04\.mp4"):
        list(loader_of(dataset, executor=executor, on_error="raise"))
    (own_data / "04.mp4").unlink()
    with pytest.raises(StorageError, match=r"04\.mp4"):
        list(loader_of(dataset, executor=executor))


def test_an_error_of_the_transform_is_no_bad_sample(data, executor):
    loader = loader_of(data, executor=executor, transform=refusing)
    with pytest.raises(VideoError, match=r"^the transform's own error"):
        list(loader)
    assert not loader.stats.failures


def test_a_transform_is_sent_as_it_is_in_its_epoch(data, executor):
    loader = loader_of(data, executor=executor, transform=(transform := Epoch()))
    for transform.number in range(3):
        assert {epoch for batch in loader for epoch in batch["epoch"]} == {transform.number}


FORKED = """
import multiprocessing, sys, torch, clipfeed
from concurrent.futures import ProcessPoolExecutor
def heavy(sample, _):
    return sample | {"sum": torch.ones(1 << 22).sum(), "threads": torch.get_num_threads()}
torch.set_num_threads(2), heavy({}, None)
with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
    loader = clipfeed.VideoLoader(sys.argv[1], sizes=[(8, 8)], executor=pool, transform=heavy, num_workers=0)
    print({count for batch in loader for count in batch["threads"]}, torch.get_num_threads())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_worker_does_without_torchs_threads(data):
    assert run("-c", FORKED, data).endswith("{1} 2\n")


def test_a_transform_that_cannot_be_pickled(data, processes):
    with pytest.raises(TypeError, match="the transform cannot be pickled"):
        list(loader_of(data, executor=processes, transform=lambda sample, _: sample))
    with ThreadPoolExecutor(1) as threads:  # which pickles nothing
        assert list(loader_of(data, executor=threads, transform=lambda sample, _: sample))
        with pytest.raises(ZeroDivisionError):
            list(loader_of(data, executor=threads, transform=lambda sample, _: 1 / 0))


def test_a_pool_that_breaks_is_an_error(data):
    with spawned() as pool:
        loader = loader_of(data, executor=pool, transform=dying)
        with pytest.raises(BrokenExecutor, match="the executor failed") as caught:
            list(loader)
    assert isinstance(caught.value, ClipfeedError) and not loader.stats.failures


def test_and_so_is_one_that_was_shut_down(data):
    with ThreadPoolExecutor(1) as pool:
        loader = loader_of(data, executor=pool)
    with pytest.raises(ClipfeedError, match="after shutdown"):
        list(loader)


@pytest.mark.parametrize("num_workers", [0, 2])
def test_one_that_never_answers_holds_nothing_up(data, num_workers):
    class Silent(Executor):
        def submit(self, *_):
            futures.append(Future())
            return futures[-1]

    futures = []
    with pytest.raises(StorageError, match=r"gave up after 0\.2 s of waiting for \w+\."):
        list(loader_of(data, executor=Silent(), timeout=0.2, num_workers=num_workers))
    assert not worker_threads() and futures and all(future.cancelled() for future in futures)


def test_a_cache_is_filled_through_it(data, executor, tmp_path):
    def labelled(sample, _):
        return sample | {"label": torch.tensor(len(sample["text"]))}

    cache = LatentCache(tmp_path, loader_of(data, executor=executor, transform=labelled))
    assert cache.encode_clips(keep, encoder="vae") == 14
    check_against(cache, loader_of(data, transform=labelled))
    assert LatentCache(tmp_path, loader_of(data, transform=labelled)).missing().clips == 0


def test_a_data_loaders_workers_take_its_place(data, processes):
    loader = loader_of(data, executor=processes)
    arguments = {"batch_sampler": loader.batch_sampler, "collate_fn": loader.collate_fn}
    adapted = DataLoader(loader.dataset, num_workers=1, multiprocessing_context="spawn", **arguments)
    assert plain(adapted) == plain(loader_of(data))


@pytest.mark.parametrize("given", [ProcessPoolExecutor, "ray", 4])
def test_what_is_no_executor(data, given):
    with pytest.raises(TypeError, match=r"must be a concurrent\.futures\.Executor"):
        loader_of(data, executor=given)


AFTER_SCALING = """
import av, clipfeed, concurrent.futures, multiprocessing, sys
av.VideoFrame(640, 480, "yuv420p").reformat(320, 240, "rgb24", threads=2)
with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
    try:
        assert list(clipfeed.VideoLoader(sys.argv[1], sizes=[(8, 8)], frames=1, executor=pool, timeout=30))
    finally:
        for child in multiprocessing.active_children():
            child.kill()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_pool_is_forked_by_the_trainers_thread(data):
    subprocess.run([sys.executable, "-c", AFTER_SCALING, data], check=True)
