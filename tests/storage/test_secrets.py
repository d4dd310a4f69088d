"""No password or signature is stored or printed, and no header reaches a host that the user did not name."""

import os
import pickle
import traceback
from pathlib import Path

import aiohttp
import fsspec
import pytest
from click.testing import CliRunner

from clipfeed import Dataset, LatentCache, StorageError, VideoLoader, build_index, probe
from clipfeed.cli import main
from clipfeed.secrets import hide
from tests.index.forms import write_zip
from tests.index.test_version_2 import write_version_2
from tests.media import write_video
from tests.servers import serve_http

pytestmark = pytest.mark.filterwarnings("ignore:.*were left out")
SIGNED = ["http://me:S3CRET@{}", "http://S3CRET@{}", "http://{}?sv=1&sig=S3CRET", "http://{}?token=S3CRET"]


@pytest.fixture
def server(tmp_path):
    (served := tmp_path / "served").mkdir()
    for name in "ab":
        write_video(served / f"{name}.mp4", 3, seed=ord(name))
    (served / "m.csv").write_text("path,text,control\na.mp4,x,b.mp4\ngone.mp4,y,b.mp4\n")
    with serve_http(served) as running:
        yield running


def signed(form, server, name):
    return form.format(f"{server.url.removeprefix('http://')}/{name}")


def demand_secret(server):
    def answer(request):
        return None if "S3CRET" in request.path or request.headers["Authorization"] else (403, {}, b"")

    server.intercept = answer


def stored_with_secret(*folders):
    files = [x for folder in (os.environ["CLIPFEED_CACHE_DIR"], *folders) for x in Path(folder).rglob("*")]
    assert files
    return [path for path in files if path.is_file() and b"S3CRET" in path.read_bytes()]


@pytest.mark.parametrize(
    ("url", "hidden"),
    [
        ("https://me:a/b@c@host/a@b.mp4", "https://me:***@host/a@b.mp4"),
        ("zip://a.mp4::ftp://me:pw@host/a.zip", "zip://a.mp4::ftp://me:***@host/a.zip"),
        ("https://h/a?X-Amz-Signature=1&v=2&api_key=3", "https://h/a?X-Amz-Signature=***&v=2&api_key=***"),
        ("ftp://me@mail.org:pw@host/a.mp4", "ftp://me@mail.org:***@host/a.mp4"),
        (
            "https://h/a?sign=1&passwd=2&rlkey=3&v=4;hash=5",
            "https://h/a?sign=***&passwd=***&rlkey=***&v=4;hash=***",
        ),
        ("http://host:80/a@b.mp4?design=1&author=2", None),
        ("abfs://container@account/a.mp4", None),
        ("hf://datasets/a/b@main/c.mp4", None),
    ],
)
def test_what_is_hidden(url, hidden):
    assert hide(url) == (hidden or url)


@pytest.mark.parametrize("form", SIGNED)
@pytest.mark.parametrize("by", ["source", "root", "rows"])
def test_a_secret_is_used_and_never_stored(server, tmp_path, form, by):
    source, options = signed(form, server, "m.csv"), {}
    if by == "root":
        source, options = server.folder / "m.csv", {"root": signed(form, server, "")}
    elif by == "rows":
        a, b, gone = (signed(form, server, f"{name}.mp4") for name in ("a", "b", "gone"))
        (source := tmp_path / "m.csv").write_text(f"path,text,control\n{a},x,{b}\n{gone},y,{b}\n")
    demand_secret(server)
    for refresh in (True, True, False):
        dataset = Dataset(source, streams={"control": "control"}, refresh=refresh, **options)
        loader = VideoLoader(
            dataset, sizes=[(8, 8)], frames=2, frame_cache=tmp_path / "kept", on_error="raise"
        )
        assert len(list(loader)) == len(list(pickle.loads(pickle.dumps(loader)))) == 1
        cache = LatentCache(tmp_path / "kept", loader)
        cache.encode_clips(lambda batch: {"latents": batch["control"]}, encoder="vae")
    assert not stored_with_secret(tmp_path / "kept")
    assert "S3CRET" not in f"{loader.left_out} {loader.state_dict()} {dataset[0]} {dataset} {dataset.index}"
    for flags in ([], ["--list"], ["--rejected"]):
        root = ["--root", options["root"]] if options else []
        result = CliRunner().invoke(main, ["index", str(source), *root, *flags])
        assert result.exit_code == 0 and "S3CRET" not in result.output


@pytest.mark.parametrize("form", SIGNED)
def test_an_index_alone_says_what_it_lacks(server, form):
    path = build_index(signed(form, server, "m.csv")).path
    demand_secret(server)
    with pytest.raises(StorageError, match=r"keeps no password or signature.*root"):
        list(VideoLoader(path, frames=2))
    assert len(list(VideoLoader(Dataset(path, root=signed(form, server, "")), frames=2))) == 1


def test_rows_that_differ_only_in_their_secret_stay_apart(server):
    server.intercept = lambda request: request.file(server.folder / f"{request.path[-1]}.mp4")
    rows = [{"path": f"{server.url}/get.mp4?key={name}", "text": name} for name in "ab"]
    (batch,) = VideoLoader(rows, frames=3, on_error="raise")
    assert not batch["video"][0].equal(batch["video"][1])


@pytest.mark.parametrize("form", SIGNED)
@pytest.mark.parametrize("chain", ["", "zip://a.mp4::"])
@pytest.mark.parametrize("fault", ["404", "403", "reset"])
def test_no_traceback_shows_it(server, monkeypatch, form, chain, fault):
    monkeypatch.setenv("CLIPFEED_RETRIES", "0")
    server.always, url = fault, chain + signed(form, server, "a.zip")
    with pytest.raises(StorageError) as caught:
        probe(url)
    assert "S3CRET" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("config", ["headers", "client_kwargs", "get_client"])
@pytest.mark.parametrize("by", ["redirect", "row", "row in a chain"])
def test_a_header_reaches_only_the_host_that_was_named(server, tmp_path, monkeypatch, config, by):
    async def get_client(**options):
        return aiohttp.ClientSession(headers=headers, **options)

    headers = {"X-Api-Key": "S3CRET"}
    given = {"headers": headers, "client_kwargs": {"headers": headers}, "get_client": get_client}[config]
    monkeypatch.setitem(fsspec.config.conf, "http", {config: given})
    write_zip(server.folder / "a.zip", [("a.mp4", server.folder / "a.mp4")])
    with serve_http(tmp_path) as own:
        row = f"zip://a.mp4::{server.url}/a.zip" if "chain" in by else f"{server.url}/a.mp4"
        (tmp_path / "m.csv").write_text(f"path,text\n{row},x\n")
        if by == "redirect":
            own.intercept = lambda x: (302, {"Location": row}, b"") if x.path == "/a.mp4" else None
        source = f"{own.url}/a.mp4" if by == "redirect" else f"{own.url}/m.csv"
        assert len(list(VideoLoader(source, frames=2))) == 1
    assert all(sent["X-Api-Key"] for *_, sent in own.requests)
    assert server.requests and not any(sent["X-Api-Key"] for *_, sent in server.requests)


def test_a_host_that_only_rows_name_can_be_given_the_headers(server, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "http", {"headers": {"Authorization": "Bearer S3CRET"}})
    demand_secret(server)
    rows = [{"path": f"{server.url}/a.mp4", "text": "x"}]
    assert "CLIPFEED_HEADER_HOSTS" in build_index(rows).rejected[0].reason
    monkeypatch.setenv("CLIPFEED_HEADER_HOSTS", f"a.example, {server.url.removeprefix('http://')}")
    assert len(build_index(rows)) == 1


def test_an_earlier_releases_index_goes_with_its_secret(server):
    source = f"{server.url}/a.mp4?token=SECRET"
    path = Path(build_index(source).path)
    earlier = path.rename(str(path).replace(".v3.", ".v2."))
    write_version_2(earlier)
    assert len(build_index(source)) == 1 and path.exists() and not earlier.exists()
