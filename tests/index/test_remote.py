import json
import threading

import fsspec
import pytest
import torch
from fsspec.implementations.memory import MemoryFileSystem

from clipfeed import Index, StorageError, build_index
from tests.index.common import build, rows, write_tar
from tests.index.seams import before_probe, open_media, read_latent
from tests.servers import serve_bucket, serve_http, serve_hub, serve_s3

SOURCES = [
    "folder",
    "folder/",
    "folder/*.mp4",
    "listed",
    "m.csv",
    "pair",
    "tars",
    "tars/{0..1}.tar",
    "wids.json",
]
LATENT = torch.arange(4 * 9 * 3 * 5.0).reshape(1, 4, 9, 3, 5)


@pytest.fixture
def data(lay_out, clip):
    listed = [{"url": f"tars/{i}.tar", "nsamples": 1} for i in range(2)]
    data = lay_out(
        {
            "folder/a b#%é.mp4": 5,
            "folder/a b#%é.txt": "one",
            "folder/bad.mp4": b"junk",
            "folder/sub/c.mp4": 7,
            "listed/metadata.jsonl": '{"file_name": "a.mp4", "text": "two"}',
            "listed/a.mp4": 5,
            "m.csv": "path,text\nfolder/a b#%é.mp4,three\ngone.mp4,x\n",
            "pair/videos.txt": "../listed/a.mp4",
            "pair/prompt.txt": "four",
            "wids.json": json.dumps({"wids_version": 1, "shardlist": listed}),
            "latents/a.txt": "five",
        }
    )
    for i in range(2):
        write_tar(data / f"tars/{i}.tar", [("0.mp4", clip(5)), ("0.txt", str(i))])
    torch.save(LATENT, data / "latents/a.pt")
    return data


def first_bytes(index):
    with open_media(index, 0) as source:
        return source.read(0, source.size)


@pytest.mark.parametrize("serve", [serve_http, serve_s3, serve_hub])
def test_every_source_gives_at_a_url_what_it_gives_on_disk(data, serve):
    with serve(data) as server:
        for source in SOURCES:
            server.faults += ["503", None, "drop", None, "reset"]
            remote, local = build(f"{server.url}/{source}"), build(data / source)
            assert len(local) and list(remote) == list(local) and remote.fingerprint == local.fingerprint
            assert dict(remote.rejected).keys() == dict(local.rejected).keys()
            assert first_bytes(remote) == first_bytes(local)
        sample = read_latent(build_index(f"{server.url}/latents"), 0, 2, 3)
        assert torch.equal(sample["video"], LATENT[:, :, 2:5]) and sample["text"] == "five"


def test_a_server_that_ignores_ranges(data):
    with serve_http(data) as server:
        server.ranges = False
        assert list(build_index(f"{server.url}/wids.json")) == list(build_index(data / "wids.json"))


def test_a_web_folder_without_a_listing(data):
    with serve_http(data) as server:
        server.faults += ["403"]
        assert rows(build_index(f"{server.url}/listed")) == [("a.mp4", "two", 5)]


@pytest.mark.parametrize(("hidden", "times"), [(set(), 1), ({"ETag"}, 2)])
def test_files_are_opened_again_only_if_the_server_cannot_vouch_for_them(data, opened, hidden, times):
    with serve_http(data) as server:
        server.hidden_headers = hidden
        assert build_index(f"{server.url}/listed")[0] == build_index(f"{server.url}/listed")[0]
    assert opened == ["a.mp4"] * times


def test_an_outage_is_an_error_and_not_a_smaller_dataset(data, lay_out):
    with serve_http(data) as server:
        manifest = lay_out({"urls.csv": f"path\n{server.url}/listed/a.mp4?signature=secret\n"}) / "urls.csv"
        server.always = "503"
        with pytest.raises(StorageError, match=r"a\.mp4: HTTP 503"):
            build_index(manifest)
        server.always = "403"
        [(key, reason)] = build(manifest).rejected
        assert "403" in reason and "secret" not in key + reason
        server.always = None
        assert [row.num_frames for row in build_index(manifest)] == [5]


def test_an_index_opens_at_a_url(data):
    index = build_index(data / "listed", index_path=data / "index.arrow")
    with serve_http(data) as server:
        assert list(Index.open(f"{server.url}/index.arrow")) == list(index)
        with pytest.raises(ValueError, match="local file"):
            build_index(data / "listed", index_path=f"{server.url}/other.arrow")


def test_a_manifests_token_reaches_its_files_and_can_be_renewed(data, lay_out, opened):
    with serve_http(data) as server, serve_http(data) as other:
        paths = ["listed/a.mp4", f"{server.url}/folder/sub/c.mp4", f"{other.url}/listed/a.mp4", "gone.mp4"]
        lay_out({"sas.csv": "\n".join(["path", *paths])})
        indexes = []
        for token in ("?se=1&sig=secret%2F1", "?se=2&sig=secret%2F2"):
            server.intercept = lambda request, token=token: None if token in request.path else (403, {}, b"")
            indexes.append(index := build(f"{server.url}/sas.csv{token}"))
            assert len(index) == len(opened) == 3 and first_bytes(index)
            assert "secret" not in str([list(index.rejected), [row.key for row in index]])
        assert indexes[0].path == indexes[1].path and indexes[0].fingerprint == indexes[1].fingerprint
        assert not any("?" in path for _, path, _ in other.requests)


@pytest.fixture
def many(lay_out):
    names = [f"{i:02}.mp4" for i in range(40)]
    return lay_out({**{f"many/{name}": 5 for name in names}, "m.csv": "path\nmany/" + "\nmany/".join(names)})


@pytest.mark.parametrize(
    ("serve", "source", "granted"),
    [
        (serve_http, "m.csv", 10),
        (serve_http, "many", 10),
        (serve_http, "m.csv", 60),
        (serve_bucket, "many", 8),
        (serve_bucket, "many", 20),
    ],
)
def test_a_token_that_expires_stops_the_build(many, serve, source, granted):
    with serve(many) as server:
        server.faults, server.always = [None] * granted, "403"
        with pytest.raises(StorageError, match=r"\.mp4: .*(403|Forbidden)"):
            build(f"{server.url}/{source}")
        server.always = None
        assert len(build_index(f"{server.url}/{source}")) == 40


@pytest.mark.parametrize("source", ["m.csv", "many"])
@pytest.mark.parametrize("serve", [serve_http, serve_bucket])
def test_one_forbidden_file_is_rejected_alone(many, serve, source):
    with serve(many) as server:
        server.intercept = lambda request: (403, {}, b"") if "07.mp4" in request.path else None
        index = build(f"{server.url}/{source}")
    assert len(index) == 39 and "07.mp4" in index.rejected[0].reason


def test_so_is_one_that_gcsfs_refuses(many, monkeypatch):
    def cat_file(self, path, real=MemoryFileSystem.cat_file, **options):
        if path.endswith("07.mp4"):
            raise OSError(f"Forbidden: {path}\nAccess denied")
        return real(self, path, **options)

    fsspec.filesystem("memory").put(str(many / "many"), "/forbidding", recursive=True)
    monkeypatch.setattr(MemoryFileSystem, "cat_file", cat_file)
    index = build("memory://forbidding")
    assert len(index) == 39 and "Forbidden" in index.rejected[0].reason


@pytest.mark.parametrize(
    ("serve", "source"), [(serve_http, "m.csv"), (serve_http, "many"), (serve_bucket, "m.csv")]
)
def test_requests_overlap(many, serve, source):
    together = threading.Barrier(40, timeout=30)

    def wait_for_the_others(request):
        if ".mp4" in request.path:
            together.wait()

    with serve(many) as server:
        server.intercept = wait_for_the_others
        assert len(build_index(f"{server.url}/{source}")) == 40 and not together.broken


def test_a_new_build_sees_what_changed_on_the_hub(many, clip):
    with serve_hub(many) as hub:
        assert build_index(f"{hub.url}/m.csv")[0].num_frames == 5
        assert sum("/tree/" in path for _, path, _ in hub.requests) == 2
        (many / "many/00.mp4").write_bytes(clip(7).read_bytes())
        assert build_index(f"{hub.url}/m.csv")[0].num_frames == 7


def test_shards_and_their_members_overlap(tmp_path, clip, monkeypatch):
    for i in range(2):
        write_tar(
            tmp_path / f"{i}.tar", [(f"{j}.mp4", clip(5).read_bytes() + bytes(300_000)) for j in range(4)]
        )
    together = threading.Barrier(8, timeout=30)
    before_probe(monkeypatch, lambda _: together.wait())
    with serve_http(tmp_path) as server:
        index = build_index(f"{server.url}/{{0..1}}.tar")
    assert [row.key for row in index] == [f"{i}.tar/{j}.mp4" for i in range(2) for j in range(4)]


@pytest.mark.parametrize("refused", ["/tree/", "/resolve/"])
def test_the_hubs_refusal_stops_the_build(many, refused):
    with serve_hub(many) as hub:
        hub.intercept = lambda x: (401, {}, b"") if refused in x.path and "/many" in x.path else None
        with pytest.raises(StorageError, match=r"\.mp4: .*401.*token"):
            build(f"{hub.url}/m.csv")
