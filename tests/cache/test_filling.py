"""Filling on several ranks and jobs, and through kills, full disks, damage and bad videos."""

import os
import signal
import sys
from collections import Counter

import pytest
from click.testing import CliRunner

from clipfeed import ClipfeedError, StorageError, VideoError
from clipfeed.cli import main
from tests.cache.common import flip, stored
from tests.cache.encoders import RANDOM, cache_of, check_against, embed, fill, keep, loader_of
from tests.launch import run, start
from tests.media import spoil, write_video
from tests.servers import serve_bucket, serve_http

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

FILL = """
import os, pathlib, sys, time
import torch.distributed as dist
from tests.cache.encoders import *

folder, data, plot = pathlib.Path(sys.argv[1]), sys.argv[2], sys.argv[3]
rank, calls = int(os.environ.get("RANK", 0)), []
if "RANK" in os.environ:
    dist.init_process_group("gloo")

def wait_for(pattern, count, lines):
    while sum(len(x.read_bytes().splitlines()) >= lines for x in folder.glob(pattern)) < count:
        time.sleep(0.01)

def encode(batch):
    calls.append(len(batch["key"]))
    if plot == "kill" and len(calls) == 3:  # once both ranks have written two batches
        wait_for(".drafts/clips*.journal", 2, 1 + 4)
        os.kill(os.getpid(), 9) if rank else time.sleep(300)
    if plot == "meet" and len(calls) == 2:  # so that the two jobs surely overlap
        (folder / f"{os.getpid()}.here").write_text("here")
        wait_for("*.here", 2, 1)
    return keep(batch)

cache = cache_of(folder, data, 4, fps=20, **RANDOM)
counts = cache.encode_clips(encode, encoder="vae"), cache.encode_captions(embed, encoder="t5")
assert cache.missing() == (0, 0) and counts[0] == sum(calls)
seen = [key for batch in cache for key in batch["key"]]
(folder.parent / f"{os.getpid()}.result").write_text(repr((*counts, seen)))
"""


@pytest.fixture
def script(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=os.pathsep)
    (path := tmp_path / "fill.py").write_text(FILL)
    return path


def results(tmp_path):
    return [eval(path.read_text()) for path in tmp_path.glob("*.result")]


def check_whole(folder, data):
    check_against(cache_of(folder, data, 4, fps=20, **RANDOM), loader_of(data, fps=20, **RANDOM), 4)
    assert CliRunner().invoke(main, ["cache", str(folder), "--verify"]).exit_code == 0
    assert not list(folder.glob(".drafts/c*"))


@posix
def test_two_ranks_fill_one_is_killed_and_three_finish(data, folder, script, tmp_path):
    with start(script, folder, data, "kill", ranks=2) as process:
        try:
            assert "SIGKILL" in process.communicate()[0] and not list(folder.glob("clips*"))
        finally:
            process.terminate()
    run(script, folder, data, "finish", ranks=3)
    encoded, captions, seen = zip(*results(tmp_path), strict=True)
    assert sum(encoded) == 24 - 8 and min(encoded) > 0 and sum(captions) == 6
    assert sorted(key for keys in seen for key in keys) == [f"{i}.mp4" for i in range(6)]
    check_whole(folder, data)


def test_two_jobs_fill_one_folder(data, folder, script, tmp_path):
    with start(script, folder, data, "meet") as one, start(script, folder, data, "meet") as other:
        try:
            said = one.communicate()[0] + other.communicate()[0]
        finally:
            one.kill(), other.kill()
    assert len(results(tmp_path)) == 2, said
    check_whole(folder, data)
    cache_of(folder, data, 4, fps=20, **RANDOM).prune()
    assert len(stored(folder, "clips")) == 24


def test_ranks_that_are_given_share_the_work_without_meeting(data, folder):
    counts = [fill(cache_of(folder, data, 4, fps=20, rank=rank, world_size=3, **RANDOM)) for rank in range(3)]
    encoded, captions = zip(*counts, strict=True)
    assert sum(encoded) == 24 and min(encoded) > 0 and sum(captions) == 6
    check_whole(folder, data)


def test_an_interrupted_fill_keeps_its_batches(data, folder):
    def interrupted(batch):
        calls.append(batch["key"])
        if len(calls) == 3:
            raise KeyboardInterrupt
        return keep(batch)

    cache, calls = cache_of(folder, data), []
    with pytest.raises(KeyboardInterrupt):
        cache.encode_clips(interrupted, encoder="vae")
    assert fill(cache)[0] == 2


@posix
def test_a_full_disk_is_an_error_and_the_fill_goes_on_later(data, folder):
    import resource

    cache = cache_of(folder, data, 4, fps=20, **RANDOM)
    before, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, limits[1]))
    try:
        with pytest.raises(StorageError, match="make room and go on"):
            fill(cache)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits), signal.signal(signal.SIGXFSZ, before)
    assert 0 < fill(cache)[0] < 24
    check_whole(folder, data)


@pytest.mark.parametrize(("kind", "counts"), [("clips", (1, 0)), ("captions", (0, 1))])
def test_a_damaged_entry_never_trains_and_is_encoded_again(data, folder, kind, counts):
    cache = cache_of(folder, data)
    fill(cache)
    place = stored(folder, kind)[3]
    flip(place.pack, place.offset + 5)
    with pytest.raises(ClipfeedError, match=f"{place.pack.name}: the entry of .* is damaged.*encode_{kind}"):
        list(cache)
    assert fill(cache) == counts
    check_against(cache, loader_of(data))
    place.pack.write_bytes(b"cut")
    assert sum(fill(cache_of(folder, data))) == 5


@pytest.mark.filterwarnings("ignore:a sample was replaced")
@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_bad_video_is_tried_once_and_replaced_as_in_the_loader(data, folder, batch_size):
    def counting(batch):
        shown.update(batch["key"])
        assert len(batch["video"]) == len(batch["text"]) == len(batch["key"]) and not batch["repeat"].any()
        return keep(batch)

    spoil(data / "2.mp4")
    options, shown = RANDOM | {"batch_size": batch_size, "fps": 20}, Counter()
    cache = cache_of(folder, data, 2, **options)
    with pytest.warns(UserWarning, match=r"could not be decoded.*2\.mp4"):
        assert cache.encode_clips(counting, encoder="vae") == 10
    assert set(shown.values()) == {2} and cache_of(folder, data, 2, **options).missing().clips == 0
    cache.encode_captions(embed, encoder="t5")
    check_against(cache, loader_of(data, **options), 2)
    assert "2.mp4" in cache.stats.failures["2.mp4"]
    assert cache.prune() == 0 and "2.mp4" in CliRunner().invoke(main, ["cache", str(folder)]).output
    with pytest.raises(VideoError, match=r"2\.mp4"):
        list(cache_of(folder, data, on_error="raise", **options))
    assert cache_of(folder, data, 2, decoder="pyav", **options).missing().clips == 2  # it may do better


@pytest.mark.filterwarnings("ignore:a sample was replaced", "ignore:.*could not be decoded")
def test_a_bad_video_that_is_alone_in_its_bucket(data, folder):
    spoil(write_video(data / "short.mp4", 4))
    cache = cache_of(folder, data, frames=[3, 5])
    assert fill(cache)[0] == 6
    (replaced,) = [batch for batch in cache if batch["repeat"].any()]
    assert replaced["video"].shape == (1, 5, 3, 16, 16) and replaced["key"] != ["short.mp4"]


@pytest.mark.parametrize("serve", [serve_http, serve_bucket])
def test_a_cache_is_read_from_a_url(data, folder, tmp_path, serve):
    fill(cache_of(folder, data, **RANDOM))
    with serve(tmp_path) as server:
        cache = cache_of(f"{server.url}/cache", data, **RANDOM)
        assert fill(cache) == (0, 0)
        server.requests.clear(), list(cache)
        assert len(server.requests) <= 1 + 6 + 6
        check_against(cache, loader_of(data, **RANDOM))
        with pytest.raises(ClipfeedError, match="a URL can only be read"):
            cache_of(f"{server.url}/cache", data, 2, **RANDOM).encode_clips(pytest.fail, encoder="vae")
        with pytest.raises(ClipfeedError, match="the encoder 'vae', not 'other'"):
            cache.encode_clips(keep, encoder="other")
