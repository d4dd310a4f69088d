"""Indexing and filling on any executor give what one process would."""

import multiprocessing
import os
import pickle
import shutil
import warnings
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch

from clipfeed import ClipfeedError, Dataset, LatentCache, Stream, VideoError, build_index
from tests.cache.encoders import check_against, keep
from tests.cluster import work
from tests.index.common import write_tar
from tests.loader.common import loader_of, plain
from tests.media import spoil
from tests.robots import write_episodes


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


class Mortal(Executor):
    """It runs a copy of each call at once, until it has run so many."""

    _max_workers = 1

    def __init__(self, calls=np.inf):
        self.left, self.calls = calls, 0

    def submit(self, fn):
        future, self.calls = Future(), self.calls + 1
        if self.calls > self.left:
            future.set_exception(BrokenExecutor("killed"))
        else:
            future.set_result(pickle.loads(pickle.dumps(fn))())
        return future


@pytest.fixture
def layouts(own_data, tmp_path):
    (own_data / "03.mp4").write_bytes(b"junk")
    (own_data / "04.mp4").unlink()
    video = own_data / "00.mp4"
    members = [("a.mp4", video), ("a.mask.mp4", video), ("b.mp4", video), ("B.txt", b"x"), ("b.TXT", b"y")]
    write_tar(tmp_path / "shards/0.tar", members)
    (tmp_path / "members.csv").write_text("path,text\na.mp4,x\nb.mp4,y\n")
    (tmp_path / "latents").mkdir()
    torch.save({"latent": torch.rand(2, 3, 2, 2)}, tmp_path / "latents/0.pt")
    write_episodes(tmp_path / "robot")
    return tmp_path


@pytest.mark.parametrize("source", ["data", "data/*.mp4", "shards", "members.csv", "latents", "robot"])
@pytest.mark.parametrize("verify", [False, True])
def test_the_same_index_and_warnings(layouts, pool, source, verify):
    options = {"verify": verify, "root": layouts / "shards/0.tar" if source == "members.csv" else None}
    built = []
    for executor in (pool, None):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            path = layouts / f"{len(built)}.arrow"
            index = build_index(layouts / source, index_path=path, executor=executor, **options)
        built.append((list(index._table), index.rejected, [str(x.message) for x in said]))
    assert built[0] == built[1] and len(index)


@pytest.mark.filterwarnings("ignore")
def test_partners_are_found_there_too(layouts, pool):
    for video in (layouts / "data").glob("*.mp4"):
        np.save(video.with_suffix(".npy"), np.zeros((500, 2)))
    streams = {"data": Stream("{stem}.npy", kind="array", rate=25), "shards": "{stem}.mask.mp4"}
    for source, stream in streams.items():
        far, near = (
            Dataset(layouts / source, streams={"x": stream}, index_path=layouts / f"{source}{i}", executor=x)
            for i, x in enumerate((pool, None))
        )
        assert plain(loader_of(far)) == plain(loader_of(near))


def test_an_index_goes_on_after_its_executor_has_died(own_data):
    for i in range(40):
        shutil.copy(own_data / "00.mp4", own_data / f"copy{i}.mp4")
    (own_data / "metadata.csv").unlink()
    with pytest.raises(ClipfeedError, match="the executor failed"):
        build_index(own_data, executor=Mortal(3))
    done = sorted(own_data.iterdir())[0]
    stat = done.stat()
    done.write_bytes(bytes(stat.st_size))  # it would be rejected if it were opened again
    os.utime(done, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert len(build_index(own_data, executor=Mortal())) == 54


@pytest.mark.parametrize("options", [{"transform": work.labelled}, {"start": "tile"}, {"clips_per_video": 3}])
def test_the_same_cache(data, pool, tmp_path, options):
    (made := tmp_path / "made").mkdir()
    cache = LatentCache(tmp_path / "cache", loader_of(data, **options))
    missing = cache.missing()
    assert cache.encode_clips(partial(work.Model, made), encoder="vae", executor=pool) == missing.clips
    assert cache.encode_captions(partial(work.Model, made), encoder="t5", executor=pool) == missing.captions
    assert len(pids := [int(x.name.split()[0]) for x in made.iterdir()]) == 2 and os.getpid() not in pids
    check_against(cache, loader_of(data, **options))
    assert LatentCache(tmp_path / "cache", loader_of(data, **options)).missing() == (0, 0)


def test_an_encoder_is_made_only_if_it_has_work(data, tmp_path):
    (made := tmp_path / "made").mkdir()
    for _ in range(2):
        LatentCache(tmp_path / "cache", loader_of(data)).encode_clips(
            partial(work.Model, made), encoder="vae"
        )
    assert len(list(made.iterdir())) == 1


def by_caption(batch):
    return {"length": torch.tensor(list(map(len, batch["text"])))}


@pytest.mark.parametrize("fn, transform", [(by_caption, None), (keep, work.labelled)])
def test_what_is_read_there_is_part_of_the_key(own_data, pool, tmp_path, fn, transform):
    def cache():
        return LatentCache(tmp_path / "cache", loader_of(own_data, transform=transform))

    cache().encode_clips(fn, encoder="vae", executor=pool)
    listed = own_data / "metadata.csv"
    listed.write_text(listed.read_text().replace("about 02", "no longer about 02"))
    assert cache().missing().clips == 1


def test_a_fill_goes_on_after_its_executor_has_died(data, tmp_path):
    cache, counting = LatentCache(tmp_path / "a", loader_of(data)), Mortal()
    LatentCache(tmp_path / "b", loader_of(data)).encode_clips(keep, encoder="vae", executor=counting)
    with pytest.raises(ClipfeedError, match="the executor failed"):
        cache.encode_clips(keep, encoder="vae", executor=Mortal(counting.calls - 3))
    assert 0 < cache.missing().clips == cache.encode_clips(keep, encoder="vae", executor=Mortal()) < 14
    check_against(cache, loader_of(data))


def test_a_bad_clip_gets_the_same_verdict(own_data, pool, tmp_path):
    spoil(own_data / "04.mp4")
    options = {"start": "head"}
    with pytest.raises(VideoError, match=r"04\.mp4"):
        cache = LatentCache(tmp_path / "c", loader_of(own_data, on_error="raise", **options))
        cache.encode_clips(keep, encoder="vae", executor=pool)
    for name, executor in (("far", pool), ("near", None)):
        cache = LatentCache(tmp_path / name, loader_of(own_data, **options))
        with pytest.warns(UserWarning, match=r"1 clip\(s\) could not be decoded.*04\.mp4"):
            assert cache.encode_clips(keep, encoder="vae", executor=executor) == 13


@pytest.mark.skipif(not os.path.exists("/proc/self/cwd"), reason="needs a path that differs by process")  # noqa: PTH110
def test_workers_with_another_copy_of_a_file_are_an_error(data, tmp_path, monkeypatch):
    theirs, ours = (shutil.copytree(data, tmp_path / name) for name in ("theirs", "ours"))
    shutil.copy(theirs / "01.mp4", theirs / "00.mp4")
    monkeypatch.chdir(ours)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, initializer=os.chdir, initargs=[theirs]) as pool:
        with pytest.raises(ClipfeedError, match=r"cannot see the data.*other bytes for \S+00\.mp4"):
            list(loader_of("/proc/self/cwd", executor=pool))
        with pytest.raises(ClipfeedError, match=r"cannot see the data.*00\.mp4"):
            LatentCache(tmp_path / "c", loader_of("/proc/self/cwd")).encode_clips(
                keep, encoder="a", executor=pool
            )
