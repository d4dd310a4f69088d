import random
import socket
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from clipfeed import StorageError
from clipfeed.storage import retry
from clipfeed.storage.faults import Busy, pause_in
from clipfeed.storage.locations import read_bytes, stat, walk
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.retry import retrying, retrying_for
from tests.servers import serve_bucket, serve_http, serve_hub

pytestmark = pytest.mark.filterwarnings("ignore:.*(still trying|as the server asks)")


@pytest.fixture(params=[serve_http, serve_bucket, serve_hub])
def server(request, tmp_path, monkeypatch):
    (tmp_path / "data").write_bytes(b"bytes")
    monkeypatch.setattr(retry, "LONGEST_PAUSE", 0.002)
    with request.param(tmp_path) as server:
        yield server


@pytest.fixture
def pauses(monkeypatch):
    pauses = []
    monkeypatch.setattr(retry, "_stopped_within", pauses.append)
    return pauses


def failing(*errors):
    left = list(errors)

    def request():
        if left:
            raise left.pop(0)

    return request


def test_pauses_grow_heed_the_server_and_leave_seeds_alone(pauses):
    state = random.getstate()
    retrying("name", failing(*(Busy("busy", asked) for asked in [0, 0, 0, 7, 300])))
    assert pauses[0] <= pauses[1] <= pauses[2] <= 1 and pauses[3:] == [7, 300]
    assert random.getstate() == state


@pytest.mark.parametrize("fault", ["503", "429", "reset"])
def test_patience_outlasts_the_retries(server, fault):
    server.faults += [fault] * 14
    with retrying_for(None), pytest.warns(UserWarning, match="data: .*still trying") as warned:
        assert read_bytes(f"{server.url}/data") == b"bytes"
    assert len(warned) == 1


def test_a_refused_connection_is_an_outage(server):
    server.shutdown()
    server.socket.shutdown(socket.SHUT_RDWR)  # the port stays ours, but nothing listens
    with retrying_for(0.3), pytest.raises(StorageError, match=r"data: .*raise the loader's timeout"):
        read_bytes(f"{server.url}/data")


def test_chosen_retries_bound_patience_and_nothing_multiplies_them(server, monkeypatch):
    monkeypatch.setenv("CLIPFEED_RETRIES", "2")
    server.always = "503"
    with retrying_for(None), pytest.raises(StorageError, match="attempts: 3; raise CLIPFEED_RETRIES"):
        read_bytes(f"{server.url}/data")
    assert len(server.requests) == 3


def test_patience_is_only_for_outages(pauses):
    with retrying_for(None), pytest.raises(StorageError, match="attempts: 6; raise CLIPFEED_RETRIES"):
        retrying("name", failing(*[KeyError("a library's mistake")] * 9))


def test_each_outage_warns_once(pauses):
    together = threading.Barrier(8, timeout=30)

    def read(name):
        request = failing(*[Busy("busy")] * 5)
        with retrying_for(None):
            retrying(f"https://host/{name}", lambda: (together.wait(), request()))

    with warnings.catch_warnings(record=True) as warned, ThreadPoolExecutor(8) as pool:
        warnings.simplefilter("always")
        for outages in (1, 2):
            list(pool.map(read, range(8)))
            assert len(warned) == outages


def test_stopping_ends_a_pause():
    stopped = threading.Event()
    threading.Timer(0.05, stopped.set).start()
    with retrying_for(None, stopped), pytest.raises(StorageError, match=r"name: busy \(stopped"):
        retrying("name", failing(Busy("busy", 10_000)))


def test_patience_reaches_the_threads_of_a_walk(tmp_path, pauses):
    (tmp_path / "data").touch()
    with serve_http(tmp_path) as server, retrying_for(None):
        server.faults += [None, None, *["503"] * 10]
        assert len(list(walk(server.url))) == 1 and len(pauses) == 10


def test_threads_stop_retrying_when_their_caller_has_gone():
    began, ended = threading.Event(), threading.Event()

    def work(waits):
        if not waits:
            return began.wait()
        began.set()
        with pytest.raises(StorageError, match="stopped"):
            retrying("name", failing(Busy("busy", 1000)))
        ended.set()

    results = overlapped(work, [False, True])
    next(results), results.close()
    assert ended.wait(30)


@pytest.mark.parametrize("use", [read_bytes, stat])
@pytest.mark.parametrize("headers", [{"Retry-After": "290"}, {"RateLimit": '"api";r=0;t=290'}], ids=str)
def test_a_wait_that_is_asked_for_is_kept_or_refused_at_once(server, pauses, use, headers):
    server.headers, server.faults = headers, ["429", "429"]
    with retrying_for(60), pytest.raises(StorageError, match=r"wait of 290 s.*the loader's timeout"):
        use(f"{server.url}/data")
    assert not pauses
    with pytest.warns(UserWarning, match="waiting 290 s"):
        use(f"{server.url}/data")
    assert pauses == [290]


def test_no_wait_is_endless():
    with pytest.raises(StorageError, match=r"wait of 86400 s; attempts: 1; raise CLIPFEED_RETRIES"):
        retrying("name", failing(Busy("busy", 86_400)))


@pytest.mark.parametrize(
    ("headers", "pause"),
    [
        ({"Retry-After": "Fri, 01 Jan 2021 00:01:30 GMT", "Date": "Fri, 01 Jan 2021 00:00:00 GMT"}, 90),
        ({"Retry-After": "Fri, 01 Jan 2021 00:01:30 GMT"}, 0),
        ({"Retry-After": "soon", "RateLimit": "nonsense"}, 0),
        ({"ratelimit": '"api";r=7;t=200'}, 0),
        ({"ratelimit": '"day";r=7;t=9000, "api"; t=200; r=0', "retry-after": "5"}, 200),
    ],
)
def test_waits_are_read_from_headers(headers, pause):
    assert pause_in(headers) == pause
