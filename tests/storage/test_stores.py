"""What is particular to S3, the Hub, archives and other fsspec file systems."""

import base64
import json
import random
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from clipfeed import StorageError, probe
from clipfeed.storage import memo
from clipfeed.storage.locations import expand, read_bytes, stat, walk
from clipfeed.storage.opening import open_source
from clipfeed.storage.remote import READ_AHEAD
from clipfeed.storage.stores.filesystems import filesystem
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
        assert len(hub.requests) == 2 + 8  # the repository and its commit, and a redirect for each file
        assert hub.files.bytes_sent == 16 * (READ_AHEAD + 50_000)
        assert [entry.size for entry in pool.map(stat, urls)] == [len(DATA)] * 8
        assert len(hub.requests) == 2 + 8 + 2
        assert {headers["Authorization"] for *_, headers in hub.requests} == {"Bearer hf_test"}
        assert {headers["Authorization"] for *_, headers in hub.files.requests} == {None}


def test_the_hubs_refusals_are_explained(folder):
    with serve_hub(folder) as hub:
        with pytest.raises(StorageError, match=r"other/a: .*private.*hf auth login"):
            probe("hf://datasets/owner/other/a")
        hub.intercept = lambda request: (403, {}, b"") if "/resolve/" in request.path else None
        with pytest.raises(StorageError, match=r"0\.bin: HTTP 403.*gated"):
            probe(f"{hub.url}/0.bin")


def test_many_folders_of_the_hub_take_few_listings(tmp_path):
    for i in range(30):
        (tmp_path / f"videos/{i // 5}/{i}").mkdir(parents=True)
        (tmp_path / f"videos/{i // 5}/{i}/a.bin").write_bytes(bytes(i))
    with serve_hub(tmp_path) as hub:
        assert [stat(f"{hub.url}/videos/{i // 5}/{i}/a.bin").size for i in range(30)] == list(range(30))
        with pytest.raises(StorageError, match="No such file"):
            stat(f"{hub.url}/videos/9/9/a.bin")
        assert sum("/tree/" in path for _, path, _ in hub.requests) <= 5 and len(hub.requests) < 10


def test_a_push_to_the_hub_does_not_reach_a_run(folder):
    (folder / "next").mkdir()
    (folder / "next/1.bin").write_bytes(b"new")
    with serve_hub(folder) as hub:
        assert read_bytes(f"{hub.url}/0.bin") == DATA
        hub.folder = folder / "next"
        assert read_bytes(f"{hub.url}/1.bin") == DATA and stat(f"{hub.url}/2.bin").size == len(DATA)
        memo.forget()
        assert read_bytes(f"{hub.url}/1.bin") == b"new"


def test_a_file_that_the_hub_serves_itself_is_read_by_range(folder):
    with serve_hub(folder) as hub:
        hub.in_git = [".bin"]
        with open_source(f"{hub.url}/0.bin") as source:
            assert source.read(200_000, 10) == DATA[200_000:200_010]
        assert [bool(headers["Range"]) for _, path, headers in hub.requests if "/resolve/" in path] == [
            False,
            True,
            True,
        ]


def test_a_range_may_come_with_the_whole_objects_checksum(folder):
    with serve_bucket(folder) as server:
        server.headers["x-amz-checksum-crc32"] = base64.b64encode(
            zlib.crc32(DATA).to_bytes(4, "big")
        ).decode()
        with open_source(f"{server.url}/0.bin") as source:
            assert source.read(100_000, 10) == DATA[100_000:100_010]


@pytest.fixture
def google(folder, monkeypatch):
    """The JSON API, as far as reading an object needs it."""

    def answer(request):
        path, _, query = request.path.partition("?")
        file = folder / unquote(path.rpartition("/o/")[2])
        if "alt=media" in query:
            return request.file(file)
        about = {
            "kind": "storage#object",
            "bucket": "b",
            "name": file.name,
            "size": str(len(DATA)),
            "etag": "1",
        }
        return 200, {"Content-Type": "application/json"}, json.dumps(about if "/o/" in path else {}).encode()

    pytest.importorskip("gcsfs")
    with serve_http(folder) as server:
        server.intercept = answer
        monkeypatch.setitem(
            fsspec.config.conf, "gcs", {"endpoint_url": server.url, "token": "anon", "project": "p"}
        )
        yield server


def test_googles_store_is_read_without_grpc_and_says_at_once_that_a_key_is_bad(google):
    with open_source("gs://b/0.bin") as source:
        assert source.read(100_000, 10) == DATA[100_000:100_010]
    assert not hasattr(filesystem("gs://b/0.bin")[0], "grpc_client")
    refusal = json.dumps({"error": {"code": 401, "message": "Invalid Credentials"}}).encode()
    google.intercept, google.requests = lambda request: (401, {}, refusal), []
    with pytest.raises(StorageError, match="Invalid Credentials"):
        stat("gs://b/1.bin")
    assert len(google.requests) <= 2


def test_an_azure_name_may_look_like_a_url(folder, monkeypatch):
    def answer(request):
        if "Range" not in request.headers and "x-ms-range" in request.headers:
            request.headers["Range"] = request.headers["x-ms-range"]
        status, headers, body = request.file(
            folder / unquote(request.path.partition("?")[0].rpartition("/")[2])
        )
        return status, headers | {"x-ms-blob-type": "BlockBlob"}, body

    pytest.importorskip("adlfs")
    (folder / "what? #1.bin").write_bytes(DATA)
    with serve_http(folder) as server:
        server.intercept = answer
        account = f"AccountName=a;AccountKey=YQ==;BlobEndpoint={server.url}/a;DefaultEndpointsProtocol=http"
        monkeypatch.setitem(fsspec.config.conf, "abfs", {"connection_string": account})
        assert read_bytes("az://box/what? #1.bin") == DATA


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
