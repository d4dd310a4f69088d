"""What reading ahead relies on: opening for free, ranges that are kept, and many requests in flight."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from clipfeed import StorageError, probe
from clipfeed.errors import ChangedFileError
from clipfeed.storage.opening import open_source
from clipfeed.storage.remote import READ_AHEAD
from clipfeed.storage.source import Part
from tests.servers import serve_bucket, serve_http, serve_https, serve_hub, serve_s3

DATA = random.Random(0).randbytes(2_500_000)
SIZE = len(DATA)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    return tmp_path


@pytest.fixture(params=[serve_http, serve_https, serve_bucket, serve_hub])
def served(request, folder):
    """The file's URL, and the server that sends its bytes."""
    with request.param(folder) as server:
        yield f"{server.url}/data", getattr(server, "files", server)


def ranges(server):
    spans = [headers["Range"].removeprefix("bytes=").split("-") for *_, headers in server.requests]
    server.reset_counts()
    return [(int(first), int(last) + 1) for first, last in spans]


def check(source, start, stop):
    assert source.read(start, stop - start) == DATA[start:stop]


def test_opening_costs_one_request_or_with_the_size_none(served):
    url, server = served
    with open_source(url) as unsized:
        assert ranges(server) == [(0, READ_AHEAD)]
    with open_source(url, size=SIZE) as source:
        part = Part(source, 10, 10, "part")
        assert source.size == SIZE and source.identity is part.identity is None and not server.requests
        check(source, 100_000, SIZE)
        assert ranges(server) == [(100_000, SIZE)]
        assert source.identity == unsized.identity and part.identity


def test_what_is_fetched_is_never_asked_for_again(served):
    url, server = served
    with open_source(url, size=SIZE) as source:
        source.fetch(1000, 1000)
        Part(source, 4000, 2000, "part").fetch(1000, 9999)
        source.fetch(1200, 100)
        check(source, 1000, 2000), check(source, 5500, 5501)
        assert ranges(server) == [(1000, 2000), (5000, 6000)] and source.held == 2000
        check(source, 900, 6100)
        assert ranges(server) == [(900, 1000), (2000, 5000), (6000, 6100)]
        source.fetch(1500, 4000)
        source.fetch(0, 7000)
        source.fetch(SIZE - 5, 100)
        check(source, 0, 7000)
        assert ranges(server) == [(2000, 5000), (0, 7000), (SIZE - 5, SIZE)] and source.held == 7005


def test_any_mix_of_fetches_and_reads_gives_the_right_bytes(folder):
    rng = random.Random(0)
    with serve_http(folder) as server:
        for size in (None, SIZE) * 3:
            kept = set()
            with open_source(f"{server.url}/data", size=size) as source:
                for _ in range(30):
                    start, length = rng.randrange(150_000), rng.choice([0, 1, 500, 20_000])
                    span, before = set(range(start, start + length)), len(server.requests)
                    if rng.random() < 0.5:
                        source.fetch(start, length)
                        kept |= span
                        assert len(server.requests) <= before + 1 and source.held == len(kept)
                        before = len(server.requests)
                    check(source, start, start + length)
                    assert len(server.requests) == before or not span <= kept


@pytest.mark.parametrize(("size", "offset"), [(SIZE - 1, 0), (SIZE + 1, 500), (2 * SIZE, SIZE + 5)])
@pytest.mark.parametrize("heeds_ranges", [True, False])
def test_another_size_is_a_changed_file(served, size, offset, heeds_ranges):
    url, server = served
    server.ranges = heeds_ranges
    with open_source(url, size=size) as source:
        for use in (source.read, source.fetch):
            with pytest.raises(ChangedFileError, match="data: it has changed since it was indexed") as caught:
                use(offset, 10)
            assert not isinstance(caught.value, StorageError)


def test_every_kind_of_storage_notices_another_size(folder):
    fsspec.filesystem("memory").pipe("/sized", DATA)
    with serve_s3(folder) as s3, serve_http(folder) as http:
        http.gzip = True
        for location in (folder / "data", "memory://sized", f"{s3.url}/data", f"{http.url}/data"):
            with pytest.raises(ChangedFileError), open_source(location, size=SIZE + 1) as source:
                probe(source)
            with open_source(location, size=SIZE) as source:
                source.fetch(5, 10)
                check(source, 0, 20)


def test_later_reads_are_held_to_the_first_answer(served, folder):
    with open_source(served[0], size=SIZE) as source:
        source.fetch(0, 10)
        (folder / "data").write_bytes(DATA[::-1])
        with pytest.raises(StorageError, match="changed while it was being read"):
            source.read(10, 10)


def test_a_server_that_ignores_ranges_is_read_through_a_copy(served):
    url, server = served
    server.ranges = False
    with open_source(url, size=SIZE) as source:
        source.fetch(100_000, 10)
        server.reset_counts()
        check(source, 100_000, 200_000)
        assert not server.requests and source.held == 0


def test_local_bytes_are_not_kept(folder):
    for given in (folder / "data", DATA):
        with open_source(given) as source:
            source.fetch(0, 100)
            assert source.held == 0


def test_no_pool_holds_requests_back(served):
    url, server = served
    together = threading.Barrier(128, timeout=25)
    server.intercept = lambda request: together.wait() and None

    def fetch(offset):
        with open_source(url, size=SIZE) as source:
            source.fetch(offset, 10)
            check(source, offset, offset + 10)

    with ThreadPoolExecutor(128) as pool:
        list(pool.map(fetch, range(128)))
    assert len(server.requests) == server.most_in_flight == 128
