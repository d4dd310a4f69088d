import errno
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from clipfeed import ClipfeedError, Index, StorageError, build_index
from tests.index.common import Builders, before_open, build, rows
from tests.index.seams import before_probe

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


def python(code, *arguments):
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    )


def leftovers(folder):
    return [path.name for path in folder.rglob("*") if path.suffix in (".partial", ".journal")]


@pytest.fixture
def data(lay_out):
    return lay_out({f"{i}.mp4": 5 for i in range(6)})


def test_only_what_changed_is_opened_again(data, lay_out, opened):
    lay_out({"bad.mp4": b"junk", "2.txt": "old"})
    first = build(data)
    written = Path(first.path).stat()
    assert Path(first.path).is_relative_to(os.environ["CLIPFEED_CACHE_DIR"])
    opened.clear()
    again = build(data)
    assert not opened and list(again) == list(first) and again.rejected == first.rejected
    assert Path(first.path).stat().st_ino == written.st_ino
    lay_out({"1.mp4": 7, "2.txt": "newer", "bad.mp4": 5, "new.mp4": 5})
    (data / "0.mp4").unlink()
    refreshed = build_index(data)
    assert sorted(opened) == ["1.mp4", "2.mp4", "bad.mp4", "new.mp4"]
    assert rows(refreshed)[:2] == [("1.mp4", "", 7), ("2.mp4", "newer", 5)]
    assert refreshed.fingerprint == build_index(data, index_path=data / "fresh.arrow").fingerprint


@pytest.mark.skipif(sys.platform != "linux", reason="reads the list of mapped files")
def test_a_refresh_unmaps_the_old_index_first_as_windows_requires(data, lay_out, monkeypatch):
    path, mapped = build(data).path, []

    def watch(file):
        if file.suffix == ".partial":
            mapped.append(path in Path("/proc/self/maps").read_text())

    before_open(monkeypatch, watch)
    lay_out({"new.mp4": 5})
    assert len(build(data)) == 7 and mapped == [False]


def test_verifying_rejects_damage_inside_a_file_and_is_remembered(lay_out, clip, opened):
    damaged = bytearray(clip(30).read_bytes())
    start = damaged.index(b"mdat") + 900
    damaged[start : start + 600] = bytes(600)
    data = lay_out({"good.mp4": 5, "inside.mp4": bytes(damaged)})
    assert len(build_index(data)) == 2
    assert [key for key, _ in build(data, verify=True).rejected] == ["inside.mp4"]
    assert len(build(data)) == 1 and len(opened) == 4
    assert len(build(data, verify=True)) == 1 and len(opened) == 6


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), StorageError("3.mp4: timed out")], ids=type)
def test_a_passing_fault_stops_the_build_which_then_resumes(data, opened, monkeypatch, fault):
    def failing(name):
        if name == "3.mp4":
            raise fault

    with monkeypatch.context() as patch, pytest.raises(type(fault)):
        before_probe(patch, failing)
        build_index(data)
    opened.clear()
    assert len(build_index(data)) == 6 and sorted(opened) == ["3.mp4", "4.mp4", "5.mp4"]


def test_a_file_without_permission_is_tried_again(data, monkeypatch):
    def refuse(path):
        if path.suffix == ".mp4":
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    with monkeypatch.context() as patch:
        before_open(patch, refuse)
        assert [reason[:10] for _, reason in build(data).rejected] == ["unreadable"] * 6
    assert len(build_index(data)) == 6


KILLED = """
import os, signal, sys
from clipfeed import build_index

def kill(event, arguments):
    if event == "os.rename" and os.fspath(arguments[1]).endswith("index.arrow"):
        os.truncate(arguments[0], 18)  # as if the kill had come while the draft was written
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
build_index(sys.argv[1], index_path=sys.argv[2])
"""


@posix_only
def test_kill_9_while_the_index_is_written(data, lay_out, tmp_path, opened):
    path = tmp_path / "out" / "index.arrow"
    build_index(data, index_path=path)
    lay_out({"a.mp4": 7, "b.mp4": 7})
    with python(KILLED, data, path) as process:
        assert process.wait() == -signal.SIGKILL
    assert len(Index.open(path)) == 6 and len(leftovers(path.parent)) == 2
    [journal] = path.parent.rglob("*.journal")
    os.truncate(journal, journal.stat().st_size - 9)  # as if the kill had come during its last line
    opened.clear()
    assert len(build_index(data, index_path=path)) == 8
    assert opened == ["b.mp4"] and not leftovers(path.parent)


@posix_only
@pytest.mark.parametrize("room", [0, 100, 3000], ids=["nothing", "part of the journal", "part of the index"])
def test_a_full_disk_keeps_the_old_index(data, lay_out, tmp_path, room):
    import resource

    path = tmp_path / "out" / "index.arrow"
    build_index(data, index_path=path)
    lay_out({"a.mp4": 7, "b.mp4": 7})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(StorageError, match=rf"index\.arrow: {os.strerror(errno.EFBIG)}"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))  # writes fail as on a full disk
        try:
            build_index(data, index_path=path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(Index.open(path)) == 6 and not list(path.parent.rglob("*.partial"))
    assert len(build_index(data, index_path=path)) == 8 and not leftovers(path.parent)


def test_a_current_index_needs_no_place_to_write(data, tmp_path):
    path = tmp_path / "out" / "index.arrow"
    build_index(data, index_path=path)
    work = path.with_name(".index.arrow.work")
    work.rename(tmp_path / "away")
    work.touch()  # blocks the folder for every user, as a read-only disk would
    os.utime(path, ns=(0, 0))
    assert len(build_index(data, index_path=path)) == 6 and path.stat().st_mtime_ns == 0


RANK = """
import sys
from clipfeed import build_index

opened = []
sys.addaudithook(lambda event, x: event == "open" and str(x[0]).endswith(".mp4") and opened.append(x[0]))
index = build_index(sys.argv[1])
print(index.fingerprint, len(opened), "torch" in sys.modules)
"""


def test_ranks_that_start_together_open_each_file_once_and_need_no_torch(data):
    ranks = [python(RANK, data) for _ in range(3)]
    fingerprints, counts, torch = zip(*(rank.communicate()[0].split() for rank in ranks), strict=True)
    assert set(fingerprints) == {build_index(data).fingerprint}
    assert sorted(counts) == ["0", "0", "6"] and set(torch) == {"False"}


def test_those_who_wait_share_one_look_at_the_files(data, lay_out, monkeypatch):
    builders = Builders(data, monkeypatch)

    def after_the_listing(path):
        if path.suffix == ".mp4" and not builders.threads:
            lay_out({"late.mp4": 5})
            builders.queue(4)

    before_open(monkeypatch, after_the_listing)
    assert builders.build() == 6
    assert builders.join() == [7] * 4 and builders.looks == 2


@pytest.mark.parametrize("gone", [6, 4])
def test_data_that_is_out_of_reach_is_not_forgotten(lay_out, tmp_path, opened, gone):
    data = lay_out({f"{i // gone}/{i}.mp4": 5 for i in range(6)})
    listing = lay_out({"m.csv": "".join(f"{i // gone}/{i}.mp4,x\n" for i in range(6))}) / "m.csv"
    path = build_index(listing).path
    (data / "0").rename(tmp_path / "away")
    if gone == 6:
        with pytest.raises(ClipfeedError, match=r"none of the 6 indexed samples.*mounted.*0\.mp4"):
            build(listing)
        assert len(Index.open(path)) == 6
    else:
        assert len(build(listing)) == 2
    (tmp_path / "away").rename(data / "0")
    opened.clear()
    assert len(build_index(listing)) == 6 and not opened


def test_a_cache_folder_that_cannot_be_written_costs_only_time(data, tmp_path, monkeypatch):
    (tmp_path / "blocked").touch()
    monkeypatch.setenv("CLIPFEED_CACHE_DIR", str(tmp_path / "blocked"))
    with pytest.warns(UserWarning, match="only for this run.*CLIPFEED_CACHE_DIR"):
        index = build_index(data)
    assert len(pickle.loads(pickle.dumps(index))) == 6
