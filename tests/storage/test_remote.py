import multiprocessing
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from clipfeed import StorageError, probe, read_clip
from clipfeed.storage import hosts
from clipfeed.storage.locations import read_bytes, stat
from clipfeed.storage.opening import open_source
from clipfeed.storage.remote import READ_AHEAD
from tests.media import write_video
from tests.servers import serve_http, serve_s3

DATA = random.Random(0).randbytes(600_000)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    return tmp_path


@pytest.fixture(params=[serve_http, serve_s3])
def server(request, folder):
    with request.param(folder) as server:
        yield server


@pytest.fixture
def http(folder):
    with serve_http(folder) as server:
        yield server


def check_ranges(source, seed, count=6):
    rng = random.Random(seed)
    offset = 0
    for _ in range(count):
        size = rng.choice([1, 100, READ_AHEAD, 100_000])
        assert source.read(offset, size) == DATA[offset : offset + size]
        offset = rng.choice([offset + size // 2, rng.randrange(len(DATA)), len(DATA) - 50])


def check_url(url, seed=0):
    with open_source(url) as source:
        assert source.remote and source.size == len(DATA)
        check_ranges(source, seed)


def test_threads_read_the_right_ranges(server):
    with open_source(f"{server.url}/data") as shared, ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(check_ranges, shared, seed) for seed in range(8)]
        jobs += [pool.submit(check_url, f"{server.url}/data", seed) for seed in range(8)]
        for job in jobs:
            job.result()


def test_a_header_an_index_and_a_window_take_a_request_each(server):
    with open_source(f"{server.url}/data") as source:
        for offset, size in [(0, 16), (32, 8), (590_000, 16), (590_016, 9000), (200_000, 50_000)]:
            assert source.read(offset, size) == DATA[offset : offset + size]
    assert len(server.requests) == 3
    assert server.bytes_sent == READ_AHEAD + 10_000 + 50_000


@pytest.mark.parametrize("fault", ["503", "drop", "reset"])
def test_passing_faults_are_retried(server, fault):
    with open_source(f"{server.url}/data") as source:
        server.faults += [fault, None, fault]
        assert source.read(100_000, 200_000) + source.read(300_000, 300_000) == DATA[100_000:]
    assert not server.faults


@pytest.mark.parametrize("fault", ["503", "stall", "stall body", "trickle"])
def test_a_lasting_fault_ends_in_an_error(server, monkeypatch, fault):
    with open_source(f"{server.url}/data") as source:
        monkeypatch.setenv("CLIPFEED_TIMEOUT", "0.15")
        monkeypatch.setenv("CLIPFEED_RETRIES", "1")
        server.always = fault
        with pytest.raises(StorageError, match=r"/data: .*(503|timed out|Unavailable).*attempts: 2"):
            source.read(100_000, 1000)
        server.always = None
        monkeypatch.delenv("CLIPFEED_TIMEOUT")
        assert source.read(100_000, 1000) == DATA[100_000:101_000]


@pytest.mark.parametrize(("status", "requests"), [("403", 1), ("404", 1), ("429", 6), ("500", 6)])
def test_only_passing_faults_are_retried(http, status, requests):
    http.always = status
    with pytest.raises(StorageError, match=f"data: (HTTP {status}|No such file)"):
        probe(f"{http.url}/data")
    assert len(http.requests) == requests


def test_a_blocking_file_system_times_out_too(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(MemoryFileSystem, "info", lambda *_: release.wait())
    monkeypatch.setenv("CLIPFEED_TIMEOUT", "0.05")
    monkeypatch.setenv("CLIPFEED_RETRIES", "0")
    with pytest.raises(StorageError, match="memory://file: timed out"):
        stat("memory://file")
    release.set()


def test_a_server_that_ignores_ranges_is_downloaded_once(server):
    server.ranges = False
    check_url(f"{server.url}/data")
    server.reset_counts()
    with open_source(f"{server.url}/data") as source:
        assert source.read(100_000, 400_000) == DATA[100_000:500_000]
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "habits",
    [
        {"longest_range": 10_000},
        {"gzip": True},
        {"hidden_headers": {"ETag"}},
        {"hidden_headers": {"Content-Length"}},
        {"hidden_headers": {"Content-Range"}},
        {"ranges": False, "hidden_headers": ["Content-Length", "ETag"]},
        {"ranges": False, "faults": [None, None, "drop", "503", "drop"]},
    ],
    ids=str,
)
def test_odd_servers_give_the_right_bytes(http, habits):
    vars(http).update(habits)
    check_url(f"{http.url}/data")
    assert stat(f"{http.url}/data").size == len(DATA)


@pytest.mark.parametrize("ranges", [True, False])
def test_old_and_new_bytes_never_mix(server, folder, ranges):
    server.ranges = ranges
    check_url(f"{server.url}/data")
    with open_source(f"{server.url}/data") as old:
        (folder / "data").write_bytes(DATA[::-1])
        os.utime(folder / "data", (1, 1))
        getattr(server, "put", lambda *_: None)("data", DATA[::-1])
        try:
            assert old.read(100_000, 10) == DATA[100_000:100_010]
        except StorageError as error:
            assert "changed while it was being read" in str(error)
    assert read_bytes(f"{server.url}/data") == DATA[::-1]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_breaks_neither_process(server, monkeypatch):
    monkeypatch.setenv("CLIPFEED_RETRIES", "0")
    monkeypatch.setenv("CLIPFEED_TIMEOUT", "10")
    with open_source(f"{server.url}/data") as source:
        check_ranges(source, 0)
        children = [
            multiprocessing.get_context("fork").Process(target=check_ranges, args=(source, i)) for i in (1, 2)
        ]
        for child in children:
            child.start()
        for child in children:
            child.join()
        assert [child.exitcode for child in children] == [0, 0]
        check_ranges(source, 3)


def test_credentials_are_sent_but_not_shown(http, monkeypatch):
    http.always = "401"
    with pytest.raises(StorageError, match=r"ann:\*\*\*@.*/data: HTTP 401") as caught:
        probe(http.url.replace("://", "://ann:secret@") + "/data?signature=secret")
    assert "secret" not in str(caught.value)
    _, path, headers = http.requests[0]
    assert path.endswith("?signature=secret") and headers["Authorization"].startswith("Basic")

    http.always = None
    monkeypatch.setitem(fsspec.config.conf, "http", {"headers": {"Authorization": "Bearer token"}})
    hosts.name(http.url)
    assert read_bytes(f"{http.url}/data") == DATA
    assert http.requests[-1][2]["Authorization"] == "Bearer token"


def test_a_clip_fetches_a_small_part_of_its_video(http, folder):
    path = write_video(folder / "long.mp4", frames=600, width=160, height=128)
    assert read_clip(f"{http.url}/long.mp4", range(300, 317)).equal(read_clip(path, range(300, 317)))
    size = path.stat().st_size
    # The head and the window each take a whole read-ahead block; the rest is the index.
    assert len(http.requests) <= 3 and http.bytes_sent < 2 * READ_AHEAD + size / 10 < 0.6 * size


def test_mistakes_are_explained(http, monkeypatch):
    with pytest.raises(StorageError, match=r"nosuch://a: Protocol not known: nosuch$"):
        probe("nosuch://a")
    monkeypatch.setenv("CLIPFEED_TIMEOUT", "soon")
    with pytest.raises(ValueError, match="CLIPFEED_TIMEOUT must be a number"):
        probe(f"{http.url}/data")
