import io
import json

import pytest

from clipfeed import ClipfeedError
from clipfeed.formats.wids import read_wids_index
from tests.servers import serve_http


def shard(url, **more):
    return {"url": url, "nsamples": 2, **more}


def write(path, encoding="utf-8", **fields):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"wids_version": 1, **fields}), encoding=encoding)
    return path


def urls(*arguments, **options):
    return [shard["url"] for shard in read_wids_index(*arguments, **options)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_urls_are_relative_to_the_file_or_the_base(tmp_path, encoding):
    index = write(tmp_path / "i.json", encoding, shardlist=[shard("a.tar"), shard("s3://b/c.tar")])
    assert urls(index) == [str(tmp_path / "a.tar"), "s3://b/c.tar"]
    assert urls(io.BytesIO(index.read_bytes()), base="gs://x/y") == ["gs://x/y/a.tar", "s3://b/c.tar"]
    assert urls(index, options={"base": "gs://x"})[0] == "gs://x/a.tar"


def test_nested_datasets(tmp_path):
    write(tmp_path / "sub" / "i.json", name="sub", shardlist=[shard("b%20c.tar?v=1")])
    parts = [{"source_url": "sub/i.json", "weight": 3}, {"base": "s3://b", "shardlist": [shard("d.tar")]}]
    write(tmp_path / "i.json", name="top", shardlist=[shard("a.tar")], datasets=parts)
    with serve_http(tmp_path) as server:
        assert read_wids_index(f"{server.url}/i.json") == [
            shard(f"{server.url}/a.tar", name="top"),
            shard(f"{server.url}/sub/b%20c.tar?v=1", weight=3, source_url="sub/i.json", dataset="sub"),
            shard("s3://b/d.tar"),
        ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"wids_version": 2}, "wids_version must be 1"),
        ({}, "lists no shards"),
        ({"shardlist": ["a.tar"]}, "shardlist must be a list of objects"),
        ({"shardlist": [{"nsamples": 1}]}, "url must be"),
        ({"shardlist": [shard("a.tar", nsamples="2")]}, "nsamples of .*a.tar must be a count"),
        ({"datasets": [{"source_url": "i.json"}]}, "nested only one level"),
    ],
)
def test_a_bad_index_is_named(tmp_path, fields, message):
    with pytest.raises(ClipfeedError, match=f"i.json: .*{message}"):
        read_wids_index(write(tmp_path / "i.json", **fields))


def test_commands_are_never_run(tmp_path):
    command = f"pipe:touch {tmp_path}/ran"
    for index in (
        command,
        write(tmp_path / "a.json", shardlist=[shard(command)]),
        write(tmp_path / "b.json", datasets=[{"source_url": command}]),
    ):
        with pytest.raises(ClipfeedError, match="never runs commands"):
            read_wids_index(index)
    assert not (tmp_path / "ran").exists()
