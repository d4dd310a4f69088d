import json
import threading

import pytest

from clipfeed import VideoError, VideoLoader, build_index
from tests.index.common import build, rows, stored_table
from tests.index.forms import OPTIONS, check_clips, count_thumbnails, reasons
from tests.media import write_image
from tests.servers import serve_bucket, serve_http


def write_frames(folder, count, ending="png", seed=0):
    folder.mkdir()
    return [write_image(folder / f"f {i}.{ending}", seed=seed + i) for i in range(count)]


def write_manifest(folder, *names, **columns):
    lines = [json.dumps({"path": name, "text": name, **columns}) for name in names]
    (folder / "m.jsonl").write_text("\n".join(lines))
    return folder / "m.jsonl"


def test_every_way_to_read_it(tmp_path):
    files = {"a": write_frames(tmp_path / "a", 12), "b": write_frames(tmp_path / "b", 5, "JPG", 20)}
    files["c"] = write_frames(tmp_path / "c", 1, seed=30)
    write_frames(tmp_path / "a/masks", 1)
    for name in (".hidden.png", "notes.txt", "a.mp4"):
        (tmp_path / "a" / name).write_text("no frame")
    manifest = write_manifest(tmp_path, *files, fps=10)
    index = build_index(manifest, verify=True)
    assert rows(index) == [("a", "a", 12), ("b", "b", 5), ("c", "c", 1)]
    assert [(row.fps, row.duration, row.width) for row in index] == [(10, 1.2, 64), (10, 0.5, 64), (0, 0, 64)]
    check_clips(index, files)
    check_clips(index, files, adapter=True, decoder="decord")
    assert check_clips(index, files, frame_cache=tmp_path / "cache").stats.decoders
    assert not check_clips(index, files, frame_cache=tmp_path / "cache").stats.decoders
    (batch,) = (x for x in VideoLoader(index, **OPTIONS, fps=5) if x["key"] == ["a"])
    assert batch["frame_indices"].diff().tolist() == [[2] * 4]
    assert count_thumbnails(manifest, tmp_path / "p.html") == len(files)


@pytest.mark.parametrize("serve", [serve_http, serve_bucket])
def test_a_remote_clip_fetches_only_its_frames_and_together(tmp_path, serve):
    files = {"a": write_frames(tmp_path / "a", 12)}
    write_manifest(tmp_path, "a")
    with serve(tmp_path) as server:
        index = build_index(f"{server.url}/m.jsonl")
        check_clips(index, files, frame_cache=tmp_path / "cache")
        server.reset_counts()
        check_clips(index, files, frame_cache=tmp_path / "cache")
        assert not server.requests
        everyone = threading.Barrier(5, timeout=30)
        server.intercept = lambda _: (everyone.wait(), None)[1]
        check_clips(index, files, num_workers=0)
        assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("cell", "fps"),
    [(None, 25), ("", 25), (float("nan"), 25), (12.5, 12.5), ("8", 8), ("30000/1001", 30000 / 1001)]
    + [(cell, 0) for cell in (0, -1, "fast", "1/0", "inf", [24])],
)
def test_the_rate(tmp_path, cell, fps):
    def indexed(cell):
        (row,) = stored_table(build(write_manifest(tmp_path, "a", fps=cell)).path).to_pylist()
        return row

    write_frames(tmp_path / "a", 2)
    row, other = indexed(cell), indexed(3)
    assert row["fps"] == pytest.approx(fps) and ("its fps is" in row["reason"]) == (not fps)
    assert other["fps"] == 3 and row["signature"] != other["signature"]


@pytest.mark.parametrize("fault", ["size", "cut", "junk", "changed"])
def test_a_bad_frame_is_named(tmp_path, fault):
    frame, manifest = write_frames(tmp_path / "a", 5, "jpg")[3], write_manifest(tmp_path, "a")
    data = frame.read_bytes()
    if fault == "size":
        write_image(frame, 48, 64)
    elif fault != "changed":
        frame.write_bytes(data[: len(data) * 3 // 4] if fault == "cut" else b"junk")
    index = build_index(manifest)
    if fault == "changed":
        frame.write_bytes(data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])
    else:
        assert "f 3.jpg: it " in reasons(build(manifest, verify=True, index_path=tmp_path / "i.arrow"))["a"]
    with pytest.raises(VideoError, match=r"f 3\.jpg: it " + "has changed" * (fault == "changed")):
        list(VideoLoader(index, **OPTIONS, on_error="raise"))


def test_folders_that_are_no_video(tmp_path):
    for name in ("good", "twice", "hollow"):
        write_frames(tmp_path / name, 2)
    write_frames(tmp_path / "none", 0)
    write_image(tmp_path / "twice/f 01.jpg")
    (tmp_path / "hollow/f 1.png").write_bytes(b"")
    found = reasons(build(write_manifest(tmp_path, "good", "twice", "hollow", "none")))
    assert "same place" in found["twice"] and "f 1.png: it is empty" in found["hollow"]
    assert "no frames" in found["none"] and len(found) == 3


def test_a_refresh_sees_a_frame_that_is_rewritten_or_added(tmp_path):
    frame = write_frames(tmp_path / "a", 2)[0]
    manifest = write_manifest(tmp_path, "a", "b")
    assert build(manifest)[0].width == 64
    write_image(frame, 32, 32)  # which leaves the folder's own time as it is
    assert build(manifest)[0].width == 32
    write_frames(tmp_path / "b", 3)
    assert rows(build(manifest)) == [("a", "a", 2), ("b", "b", 3)]


def test_the_frames_that_a_metadata_file_names_are_not_left_over(lay_out):
    data = lay_out({"b.mp4": 5, "metadata.csv": "path,text,FPS\na,x,8\nb.mp4,y,\n"})
    write_frames(data / "a", 3)
    index = build_index(data)
    assert [(row.key, row.fps) for row in index] == [("a", 8), ("b.mp4", 25)] and not index.rejected
