import json

import pytest
import torch

from clipfeed import Index, StorageError, build_index
from tests.index.common import build, open_media, read_latent, rows, write_tar
from tests.servers import serve_http, serve_s3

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
    shards = [{"url": f"tars/{i}.tar", "nsamples": 1} for i in range(2)]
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
            "wids.json": json.dumps({"wids_version": 1, "shardlist": shards}),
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


@pytest.mark.parametrize("serve", [serve_http, serve_s3])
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
