import os
from contextlib import nullcontext
from types import SimpleNamespace

import fsspec
import pytest

from clipfeed import ClipfeedError, StorageError
from clipfeed.storage import locations
from clipfeed.storage.locations import expand, is_folder, read_bytes, stat, walk
from clipfeed.storage.urls import join, parent, plain_path
from tests.servers import serve_bucket, serve_http, serve_hub, serve_s3

NAMES = ["a/deep/é #1 100%.mp4", "a/x.tar", "a.txt", "empty", "s-08.tar", "s-09.tar", "s-10.tar"]


def content(name):
    return b"" if name == "empty" else name.encode()


def in_memory(folder):
    fsspec.filesystem("memory").put(str(folder), f"/{folder.name}", recursive=True)
    return nullcontext(SimpleNamespace(url=f"memory://{folder.name}"))


PLACES = {
    "path": lambda folder: nullcontext(SimpleNamespace(url=str(folder))),
    "file": lambda folder: nullcontext(SimpleNamespace(url=folder.as_uri())),
    "memory": in_memory,
    "http": serve_http,
    "s3": serve_s3,
    "bucket": serve_bucket,
    "hub": serve_hub,
}


@pytest.fixture(scope="module", params=PLACES)
def root(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree")
    for name in [*NAMES, ".hidden/x.tar", "a/._x.tar"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content(name))
    with PLACES[request.param](folder) as place:
        yield place.url


def test_a_walk_finds_the_same_files_everywhere(root):
    entries = list(walk(root))
    assert [entry.location for entry in entries] == [join(root, name) for name in NAMES]
    assert entries == list(walk(root + "/")) == [stat(entry.location) for entry in entries]
    for entry, name in zip(entries, NAMES, strict=True):
        assert read_bytes(entry.location) == content(name)
        assert entry.size == len(content(name)) and entry.stamp
        assert plain_path(entry.location).endswith(name)


def test_folders_are_told_from_files(root):
    assert is_folder(root) and is_folder(join(root, "a")) and is_folder(parent(join(root, "a/x.tar")))
    assert not is_folder(join(root, "a.txt")) and not is_folder(join(root, "gone"))


@pytest.mark.parametrize(
    "use", [stat, read_bytes, lambda gone: list(walk(gone)), lambda gone: expand(gone + "*")]
)
def test_what_is_missing_is_named(root, use):
    with pytest.raises(StorageError, match="gone") as caught:
        use(join(root, "gone"))
    assert isinstance(caught.value.__cause__, FileNotFoundError)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("s-{08..10}.tar", NAMES[4:]),
        ("s-{10,08}.tar", ["s-10.tar", "s-08.tar"]),
        ("s-*.tar", NAMES[4:]),
        ("*/*.tar", ["a/x.tar"]),
        ("**/*.tar", ["a/x.tar", *NAMES[4:]]),
        ("{a,a/deep}/*.*", ["a/x.tar", NAMES[0]]),
    ],
)
def test_patterns_expand(root, pattern, names):
    assert [read_bytes(location).decode() for location in expand(f"{root}/{pattern}")] == names


def test_a_name_that_looks_like_a_pattern_is_a_name(tmp_path):
    for name in ("clip[1].tar", "{a,b}.tar"):
        (tmp_path / name).touch()
        assert expand(str(tmp_path / name)) == [str(tmp_path / name)]
    assert expand("https://host/a.tar?sign=[*]") == ["https://host/a.tar?sign=[*]"]
    assert expand("open{.tar") == ["open{.tar"]


def test_a_huge_range_is_refused(monkeypatch):
    monkeypatch.setattr(locations, "_MOST_NAMES", 100)
    with pytest.raises(ClipfeedError, match="more than 100 names"):
        expand("{0..100}.tar")
    with pytest.raises(ClipfeedError, match="more than 100 names"):
        expand("{0..99999999999999}.tar")


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links and pipes")
def test_links_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real" / "file").write_bytes(b"abc")
    links = {"alias": "real/file", "broken": "gone", "real/up": "..", "self": "self", "twin": "real"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    os.mkfifo(tmp_path / "pipe")
    found = {os.path.relpath(entry.location, tmp_path): entry.size for entry in walk(str(tmp_path))}
    assert found == {"alias": 3, "broken": -1, "pipe": -1, "real/file": 3, "self": -1, "twin/file": 3}


def test_the_stamp_follows_the_file(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    with serve_s3(tmp_path) as server:
        [old] = walk(server.url)
        server.put("file", b"new")
        assert stat(old.location).stamp != old.stamp


@pytest.mark.parametrize(
    ("base", "relative", "joined"),
    [
        ("s3://b/d", "../v/a b.mp4", "s3://b/v/a b.mp4"),
        ("s3://b/d/", "./a?.mp4", "s3://b/d/a?.mp4"),
        ("s3://b/d", "gs://c/a.mp4", "gs://c/a.mp4"),
        ("https://h", "a #1.mp4", "https://h/a%20%231.mp4"),
        ("https://h/d?sign=1", "/v/a.mp4", "https://h/v/a.mp4?sign=1"),
        ("simplecache::s3://b/d", "a.mp4", "simplecache::s3://b/d/a.mp4"),
        ("zip://::/d/c.zip", "a.mp4", "zip://a.mp4::/d/c.zip"),
        ("zip://d::s3://b/c.zip", "a.mp4", "zip://d/a.mp4::s3://b/c.zip"),
    ],
)
def test_names_join_urls(base, relative, joined):
    assert join(base, relative) == joined


def test_parents():
    assert parent("index.json") == "."
    assert parent("s3://b/d/i.json") == "s3://b/d"
    assert parent("https://h/d/i.json?sign=a/b") == "https://h/d?sign=a/b"
