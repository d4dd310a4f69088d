"""What is particular to S3, the Hub, archives and other fsspec file systems."""

import random
import zipfile
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from clipfeed import StorageError, probe
from clipfeed.storage.locations import expand, read_bytes, stat, walk
from clipfeed.storage.opening import open_source
from clipfeed.storage.remote import READ_AHEAD
from tests.servers import serve_bucket, serve_http, serve_hub

DATA = random.Random(0).randbytes(300_000)


@pytest.fixture
def folder(tmp_path):
    for i in range(8):
        (tmp_path / f"{i}.bin").write_bytes(DATA)
    return tmp_path


@pytest.mark.parametrize("listing", [lambda url: list(walk(url)), lambda url: expand(f"{url}/*.bin")])
def test_a_listing_goes_on_from_the_page_that_failed(folder, monkeypatch, listing):
    monkeypatch.setenv("CLIPFEED_RETRIES", "1")
    asked = []

    def fail_each_page_once(request):
        if "list-type" in request.path:
            asked.append(request.path)
            return (503, {}, b"") if asked.count(request.path) == 1 else None

    with serve_bucket(folder) as server:
        server.page_size, server.intercept = 2, fail_each_page_once
        assert len(listing(server.url)) == 8 == len(asked)


def test_the_hub_is_asked_little(folder):
    with serve_hub(folder) as hub, ThreadPoolExecutor(8) as pool:
        urls = [f"{hub.url}/{i}.bin" for i in range(8)]

        def read(url):
            with open_source(url) as source:
                return source.read(100_000, 50_000)

        assert list(pool.map(read, urls)) == list(pool.map(read, urls)) == [DATA[100_000:150_000]] * 8
        assert len(hub.requests) == 1 + 8  # the repository, and a redirect for each file
        assert hub.files.bytes_sent == 16 * (READ_AHEAD + 50_000)
        assert [entry.size for entry in pool.map(stat, urls)] == [len(DATA)] * 8
        assert len(hub.requests) == 1 + 8 + 1
        assert {headers["Authorization"] for *_, headers in hub.requests} == {"Bearer hf_test"}
        assert {headers["Authorization"] for *_, headers in hub.files.requests} == {None}


def test_the_hubs_refusals_are_explained(folder):
    with serve_hub(folder) as hub:
        with pytest.raises(StorageError, match="other/a: No such file"):
            probe("hf://datasets/owner/other/a")
        hub.intercept = lambda request: (403, {}, b"") if "/resolve/" in request.path else None
        with pytest.raises(StorageError, match=r"0\.bin: HTTP 403.*gated"):
            probe(f"{hub.url}/0.bin")


def test_members_of_an_archive_are_listed_and_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.writestr("a.bin", DATA)
        archive.writestr("d/b.bin", DATA[::-1], zipfile.ZIP_DEFLATED)
    with serve_http(tmp_path) as http, serve_bucket(tmp_path) as s3, ThreadPoolExecutor(4) as pool:
        for outer in (tmp_path / "c.zip", f"{http.url}/c.zip?sig=a%2F", f"{s3.url}/c.zip"):
            entries = list(walk(f"zip://::{outer}"))
            found = [entry.location for entry in entries]
            assert found == expand(f"zip://**/*.bin::{outer}") and all(entry.stamp for entry in entries)
            assert list(pool.map(read_bytes, found * 4)) == [DATA, DATA[::-1]] * 4
            assert expand(found[0]) == found[:1]
        assert {path for _, path, _ in http.requests} == {"/c.zip?sig=a%2F"}


def test_a_glob_keeps_what_the_file_system_strips():
    class LikeAzure(MemoryFileSystem):
        protocol = "accounts"

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("accounts://").replace("@account.example", ""))

    fsspec.register_implementation("accounts", LikeAzure, clobber=True)
    LikeAzure().pipe("/container/d/a.bin", b"a")
    root = "accounts://container@account.example"
    assert expand(f"{root}/*/*.bin") == [entry.location for entry in walk(root)] == [f"{root}/d/a.bin"]


def test_no_file_system_reads_ahead():
    fetched = []

    class File(AbstractBufferedFile):
        def _fetch_range(self, start, end):
            fetched.append(end - start)
            return DATA[start:end]

    class Buffered(AbstractFileSystem):
        protocol = "buffered"

        def info(self, path):
            return {"name": path, "size": len(DATA), "type": "file"}

        def _open(self, path, **options):
            return File(self, path, **options)

    fsspec.register_implementation("buffered", Buffered, clobber=True)
    with open_source("buffered://a") as source:
        assert source.read(10, 50_000) == DATA[10:50_010] and fetched == [50_000]
