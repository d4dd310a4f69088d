import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clipfeed import StorageError
from clipfeed.storage.downloads import DownloadCache
from clipfeed.storage.locations import read_bytes
from tests.servers import serve_http

DATA = bytes(range(256)) * 12_000
READ = "import sys; from clipfeed.storage.locations import read_bytes; print(len(read_bytes(sys.argv[1])))"


@pytest.fixture
def server(tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    with serve_http(tmp_path) as server:
        server.ranges = False
        yield server


def stored(cache):
    return sorted(path for path in cache.folder.iterdir() if path.suffix != ".lock")


def fetch(cache, key, size=100, known=True):
    with cache.open(key, "name", lambda: [b"x" * 10] * (size // 10), size if known else None) as file:
        return file.read()


def start_reader(url, setup=""):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", setup + READ, url], **pipes)


@pytest.mark.parametrize("known", [True, False])
def test_the_least_recently_used_make_room(tmp_path, known):
    cache = DownloadCache(tmp_path, limit=350)
    for key in "abcad":
        assert fetch(cache, key, known=known) == b"x" * 100
        time.sleep(0.02)  # file times are coarse
    assert stored(cache) == sorted(map(cache._path, "acd"))
    with pytest.raises(StorageError, match=r"name: .*larger than the cache's 350 bytes"):
        fetch(cache, "e", 360, known)
    assert all(path.stat().st_size == 100 for path in stored(cache))


def test_files_of_one_name_do_not_collide(server, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "data").write_bytes(DATA[::-1])
    assert [read_bytes(f"{server.url}/{name}") for name in ("data", "other/data")] == [DATA, DATA[::-1]]


def test_processes_that_start_together_download_once(server):
    readers = [start_reader(f"{server.url}/data") for _ in range(3)]
    assert [reader.communicate()[0].strip() for reader in readers] == [str(len(DATA))] * 3
    assert sum("Range" not in headers for *_, headers in server.requests) == 1


@pytest.mark.parametrize("next_file", ["data", "other"])
def test_a_killed_download_is_never_used_and_is_cleaned_up(server, tmp_path, next_file):
    (tmp_path / "other").write_bytes(DATA)
    server.faults += [None, None, "stall body"]  # the head, a range, the download
    with start_reader(f"{server.url}/data") as reader:
        assert server.stalled.wait(60)
        reader.kill()
    assert [path.suffix for path in stored(DownloadCache())] == [".partial"]
    assert read_bytes(f"{server.url}/{next_file}") == DATA
    assert [path.suffix for path in stored(DownloadCache())] == [""]


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_a_full_disk_is_named_and_leaves_nothing(server):
    # A limit on file sizes fails writes as a full disk does.
    reader = start_reader(
        f"{server.url}/data", "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (99999,) * 2); "
    )
    assert f"data: cannot be stored in {DownloadCache().folder}: File too large" in reader.communicate()[1]
    assert stored(DownloadCache()) == []
    assert read_bytes(f"{server.url}/data") == DATA


def test_a_disk_that_fills_halfway_is_not_retried(tmp_path):
    resource = pytest.importorskip("resource")
    cache, limits, attempts = DownloadCache(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE), []

    def chunks():
        attempts.append(1)
        yield DATA
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(DATA) + 10, limits[1]))
        yield DATA

    try:
        with pytest.raises(StorageError, match="name: cannot be stored in"):
            cache.open("a", "name", chunks, 2 * len(DATA))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert stored(cache) == [] and attempts == [1]


def test_a_disk_that_fills_at_the_last_moment(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    cache = DownloadCache(tmp_path)
    with pytest.raises(StorageError, match=r"name: cannot be stored in .*: No space left"):
        fetch(cache, "a")
    assert stored(cache) == []


def test_a_stuck_download_neither_stops_others_nor_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("CLIPFEED_TIMEOUT", "0.05")
    cache, started, resume = DownloadCache(tmp_path), threading.Event(), threading.Event()

    def stuck():
        yield b"sl"
        started.set()
        resume.wait()
        yield b"ow"

    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(cache.open, "a", "name", stuck)
        started.wait()
        try:
            assert fetch(cache, "a") == fetch(cache, "b") == b"x" * 100
        finally:
            resume.set()
        with slow.result() as file:
            assert file.read() == b"slow"
