"""Starting again: on unchanged data, without looking, and on data that has moved."""

import os
import pickle
import shutil

import pytest

from clipfeed import Index, VideoLoader, build_index
from tests.index.common import Builders, build, rows, write_tar
from tests.index.seams import count_scans, make_every_refresh_slow
from tests.loader.common import plain
from tests.servers import serve_http

FILES = {"v/a.mp4": 5, "v/b.mp4": 7, "v/a.txt": "x", "m.csv": "path,text\nv/a.mp4,x\nv/b.mp4,y\nv/c.mp4,z\n"}


@pytest.fixture
def looks(monkeypatch):
    """One item for each time that a source is read."""
    return count_scans(monkeypatch)


def edit_in_place(path, old, new):
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("source", ["m.csv", "v", "v/*.mp4"])
@pytest.mark.parametrize("change", ["replace", "remove", "add", "caption"])
def test_only_a_change_makes_it_read_the_source_again(lay_out, looks, source, change):
    data = lay_out(FILES)
    first = build(data / source)
    assert list(build(data / source)) == list(first) and len(looks) == 1
    if change == "remove":
        (data / "v/b.mp4").unlink()
    elif change == "caption" and source == "m.csv":
        edit_in_place(data / "m.csv", ",x", ",w")
    else:
        lay_out({"replace": {"v/a.mp4": 6}, "add": {"v/c.mp4": 5}, "caption": {"v/b.txt": "new"}}[change])
    again = build(data / source)
    assert rows(first) != rows(again) == rows(build(data / source, index_path=data / "fresh.arrow"))


def test_the_warnings_come_again(lay_out, looks):
    data = lay_out({"a.mp4": 5, "m.csv": "path,words\na.mp4,x\n"})
    for _ in range(2):
        with pytest.warns(UserWarning, match="no captions among"):
            build(data / "m.csv")
    assert len(looks) == 1


def test_a_snapshot_vouches_only_for_its_own_index(lay_out, tmp_path):
    data, path = lay_out(FILES), tmp_path / "index.arrow"
    build(data / "m.csv", index_path=path)
    shutil.copy(build(data / "v").path, path)
    assert build(data / "m.csv", index_path=path)[1].text == "y"
    assert build(data / "m.csv", index_path=path, text_column="path")[1].text == ""


def test_without_refresh_the_stored_index_is_trusted(lay_out, looks):
    data = lay_out(FILES)
    assert len(build(data / "v", refresh=False)) == 2
    lay_out({"v/c.mp4": 5})
    assert (
        len(build(data / "v", refresh=False))
        == len(VideoLoader(data / "v", frames=5, refresh=False).index)
        == 2
    )
    assert len(looks) == 1 and len(build(data / "v")) == 3
    with pytest.raises(ValueError, match="refresh=False rules out"):
        build(data / "v", refresh=False, verify=True)


def test_a_slow_refresh_mentions_the_option(lay_out, monkeypatch):
    build(data := lay_out(FILES) / "v")
    make_every_refresh_slow(monkeypatch)
    with pytest.warns(UserWarning, match="refresh=False"):
        build(data)


def test_one_refreshes_and_the_rest_wait(lay_out, monkeypatch):
    builders = Builders(lay_out(FILES) / "v", monkeypatch)
    builders.on_look = lambda: builders.queue(3)
    assert builders.build() == 2
    assert builders.join() == [2] * 3 and builders.looks == 1


@pytest.mark.filterwarnings("ignore:.* samples were left out")
@pytest.mark.parametrize("source", ["m.csv", ".", "s/*.tar"])
def test_an_index_serves_data_that_has_moved(lay_out, tmp_path, opened, source):
    data, path, moved = lay_out(FILES), tmp_path / "index.arrow", tmp_path / "else where"
    for name in "ab":
        write_tar(data / f"s/{name}.tar", [("deep/0.mp4", data / f"v/{name}.mp4")])
    index = build_index(data / source, index_path=path)
    want = plain(VideoLoader(index, frames=3))
    data.rename(moved)
    opened.clear()
    with serve_http(moved) as server:
        for root in (f"{at}/s" if "tar" in source else at for at in (moved, server.url)):
            for served in (
                build_index(path, root=root),
                build_index(Index.open(path), root=root),
                build_index(moved / source, root=root, index_path=path, refresh=False),
            ):
                assert plain(VideoLoader(pickle.loads(pickle.dumps(served)), frames=3)) == want
            assert plain(VideoLoader([served], frames=3)) == want
    assert not opened
