"""Signed URLs, redirects and headers."""

import fsspec
import pytest

from clipfeed import StorageError, probe
from clipfeed.storage import hosts
from clipfeed.storage.locations import expand, read_bytes, stat, walk
from clipfeed.storage.opening import open_source
from clipfeed.storage.queries import unsigned
from clipfeed.storage.retry import retrying_for
from clipfeed.storage.urls import join, parent, redact
from tests.servers import serve_http, serve_https

DATA = bytes(range(256)) * 1000
SIGNED = "/it%27s%3D?name=it%27s&key=a%2Fb%3D&both=x%26y&plain=a/b:c+d"


@pytest.fixture
def folder(tmp_path):
    for name in ("data", "it's=", "a b é 100%"):
        (tmp_path / name).write_bytes(DATA)
    return tmp_path


@pytest.fixture(params=[serve_http, serve_https])
def server(request, folder):
    with request.param(folder) as server:
        yield server


def redirect(server, target):
    server.intercept = lambda request: (302, {"Location": target}, b"") if request.path == "/go" else None


def paths(server):
    return [path for _, path, _ in server.requests]


def test_a_signed_url_is_sent_as_written_also_after_a_redirect(server):
    redirect(server, SIGNED)
    assert read_bytes(server.url + SIGNED) == read_bytes(server.url + "/go") == DATA
    assert set(paths(server)) == {"/go", SIGNED}


def test_what_a_request_cannot_hold_is_encoded(server):
    assert read_bytes(server.url + "/a b é 100%") == DATA


def test_a_redirect_is_remembered_until_it_is_refused(server):
    redirect(server, "/data?sig=1")
    assert read_bytes(server.url + "/go") == read_bytes(server.url + "/go") == DATA
    assert paths(server).count("/go") == 1
    redirect(server, "/data?sig=2")
    for fault in ("403", "503"):
        server.reset_counts()
        server.faults += [fault]
        assert read_bytes(server.url + "/go") == DATA
        assert paths(server)[1:] == ["/go", "/data?sig=2", "/data?sig=2"]


def test_stat_sees_where_a_redirect_leads_now(server, folder):
    (folder / "new").write_bytes(b"new")
    redirect(server, "/data")
    read_bytes(server.url + "/go")
    redirect(server, "/new")
    assert stat(server.url + "/go").size == 3 and read_bytes(server.url + "/go") == b"new"


@pytest.mark.parametrize(("target", "cause"), [("/go", "redirects"), ("file:///data", "not a valid HTTP")])
def test_bad_redirects_are_errors(server, target, cause):
    redirect(server, target)
    with pytest.raises(StorageError, match=f"/go: .*{cause}"):
        probe(server.url + "/go")


SECRETS = {"Authorization": "Bearer secret", "Cookie": "a=secret"}


@pytest.mark.parametrize("config", [{"headers": SECRETS}, {"client_kwargs": {"headers": SECRETS}}, {}])
def test_credentials_stay_with_their_host(folder, monkeypatch, config):
    monkeypatch.setitem(fsspec.config.conf, "http", config)
    with serve_http(folder) as first, serve_http(folder) as other:
        url = (first.url if config else first.url.replace("://", "://ann:secret@")) + "/go"
        hosts.name(first.url, other.url)
        for target in (first, other):
            redirect(first, f"{target.url}/data")
            assert stat(url).size == len(read_bytes(url))
        assert all(headers["Authorization"] for *_, headers in first.requests)
        assert other.requests and not any(
            name in headers for *_, headers in other.requests for name in SECRETS
        )


def test_a_bad_certificate_is_not_waited_for(folder):
    with serve_https(folder, trusted=False) as server, retrying_for(None):
        with pytest.raises(StorageError, match=r"data: .*Certificate"):
            probe(f"{server.url}/data")
        assert not server.requests


@pytest.mark.parametrize("encoding", ["", "aws-chunked", "identity", "UTF-8"])
def test_only_compression_prevents_ranges(server, encoding):
    server.headers = {"Content-Encoding": encoding}
    with open_source(f"{server.url}/data") as source:
        assert source.read(200_000, 40_000) == DATA[200_000:240_000]
    assert len(server.requests) == 2 and server.bytes_sent < len(DATA) / 2


def test_an_etag_is_the_same_when_weak(server):
    server.headers = {"ETag": '"1"'}
    with open_source(f"{server.url}/data") as source:
        server.headers = {"ETag": 'W/"1"'}
        assert source.read(100_000, 5) == DATA[100_000:100_005]
        server.headers = {"ETag": 'W/"2"'}
        with pytest.raises(StorageError, match="changed"):
            source.read(200_000, 5)


def test_a_folders_query_reaches_its_files(server):
    server.intercept = lambda request: None if request.path.endswith("?sig=a%2F") else (403, {}, b"")
    assert [entry.size for entry in walk(f"{server.url}?sig=a%2F")] == [len(DATA)] * 3
    assert expand(f"{server.url}/d*?sig=a%2F") == [f"{server.url}/data?sig=a%2F"]


@pytest.mark.parametrize(
    ("query", "name", "joined"),
    [
        ("sr=c&sig=1", "../a.mp4", "https://h/a.mp4?sr=c&sig=1"),
        ("sig=1", "https://h/a.mp4", "https://h/a.mp4?sig=1"),
        ("sig=1", "https://h/a.mp4?own=2", "https://h/a.mp4?own=2"),
        ("sig=1", "https://other/a.mp4", "https://other/a.mp4"),
        ("sig=1", "https://h:444/a.mp4", "https://h:444/a.mp4"),
        ("sig=1", "https://h@other/a.mp4", "https://h@other/a.mp4"),
        ("sig=1", "http://h/a.mp4", "http://h/a.mp4"),
        ("X-Amz-Signature=1", "a.mp4", "https://h/d/a.mp4"),
        ("sr=b&sig=1", "a.mp4", "https://h/d/a.mp4"),
        ("Signature=1&Key-Pair-Id=2", "a.mp4", "https://h/d/a.mp4"),
        ("Policy=0&Key-Pair-Id=2", "a.mp4", "https://h/d/a.mp4?Policy=0&Key-Pair-Id=2"),
    ],
)
def test_a_query_goes_only_where_it_can_help(query, name, joined):
    assert join(parent(f"https://h/d/m.csv?{query}"), name) == joined


def test_only_a_signatures_fields_are_left_out_of_hashes():
    assert unsigned("https://h/a?sv=1&sp=r&se=2030&sig=x") == "https://h/a"
    assert unsigned("https://h/get?id=5&X-Amz-Date=1&X-Amz-Signature=x") == "https://h/get?id=5"
    for same in ("https://h/get?st=5", "https://h/get?token=5", "s3://b/a?sig=1", "a?sig=1"):
        assert unsigned(same) == same


def test_a_chain_hides_its_query():
    assert redact("zip://a?.mp4::https://h/c.zip?sig=secret") == "zip://a?.mp4::https://h/c.zip"
