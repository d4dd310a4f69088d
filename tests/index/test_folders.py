import json
import os
import shutil
import sys

import pytest

from clipfeed import ClipfeedError, StorageError, build_index
from tests.index.common import build, rows
from tests.index.seams import open_media
from tests.media import write_image

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs symbolic links and pipes")


def test_videos_images_and_their_captions(lay_out):
    data = lay_out(
        {
            "a.mp4": 5,
            "a.txt": "\ufeffa café\r\n",
            "deep/er/B.MP4": 7,
            "deep/er/B.JSON": json.dumps({"Caption": "007", "Score": 2.5, "width": 1}),
            "clip.2.mp4": 5,
            "clip.txt": "not its caption",
            "d.mp4": 5,
            "d.mp4.txt": "whole name".encode("utf-16"),
            "d.json": '{"text": "the .txt wins"}',
            "._a.mp4": b"resource fork",
            ".hidden/e.mp4": 5,
            "__MACOSX/f.mp4": 5,
            "model.pt": b"not a sample",
        }
    )
    write_image(data / "still.png", 40, 20)
    index = build_index(data)
    assert rows(index) == [
        ("a.mp4", "a café", 5),
        ("clip.2.mp4", "", 5),
        ("d.mp4", "whole name", 5),
        ("deep/er/B.MP4", "007", 7),
        ("still.png", "", 1),
    ]
    assert index.rejected == [] and index.columns == ["score", "manifest_width"]
    video, image = index[3], index[-1]
    assert (video.width, video.height, video.fps, video.score, video["Score"]) == (64, 48, 25, 2.5, 2.5)
    assert (video.duration, video.aspect) == pytest.approx((7 / 25, 4 / 3))
    assert (image.width, image.height, image.fps, image.score) == (40, 20, 0, None)


def test_bad_files_are_rejected_with_their_reasons(lay_out, clip):
    whole = clip(30).read_bytes()
    bad = {"cut.mp4": whole[: len(whole) * 3 // 4], "empty.mp4": b"", "page.mp4": b"<html>404</html>"}
    data = lay_out({"good.mp4": 5, "talk.mp4": 5, "talk.json": '{"text": ', **bad})
    with pytest.warns(UserWarning, match="4 of 5 samples were left out"):
        index = build_index(data)
    reasons = dict(index.rejected)
    assert [row.key for row in index] == ["good.mp4"] and list(reasons) == [*bad, "talk.mp4"]
    assert all(name in reasons[name] for name in bad)
    assert "talk.json, line 1" in reasons["talk.mp4"]


@posix_only
def test_links_are_samples_and_pipes_do_not_block(lay_out):
    data = lay_out({"a.mp4": 5, "a.txt": "target", "link.txt": "link"})
    (data / "link.mp4").symlink_to("a.mp4")
    (data / "gone.mp4").symlink_to("nowhere.mp4")
    (data / "loop.mp4").symlink_to("loop.mp4")
    os.mkfifo(data / "pipe.mp4")
    index = build(data)
    assert rows(index) == [("a.mp4", "target", 5), ("link.mp4", "link", 5)]
    kinds = [(key, reason.partition(":")[0]) for key, reason in index.rejected]
    assert kinds == [("gone.mp4", "missing"), ("loop.mp4", "unreadable"), ("pipe.mp4", "unreadable")]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8(lay_out, clip):
    index = build_index(lay_out({os.fsdecode(b"caf\xe9.mp4"): 5, "e\u0301.mp4": 5}))
    assert [row.key for row in index] == ["caf\\udce9.mp4", "é.mp4"]
    with open_media(index, 0) as source:
        assert source.read(0, source.size) == clip(5).read_bytes()


def test_metadata_files_list_the_samples_of_their_folders(lay_out):
    data = lay_out(
        {
            "train/METADATA.CSV": "file_name,text\nv/a.mp4,one\n",
            "train/v/a.mp4": 5,
            "train/v/forgotten.mp4": 5,
            "test/metadata.jsonl": '{"file_name": "a.mp4", "text": "two"}',
            "test/a.mp4": 7,
            "loose.mp4": 5,
        }
    )
    index = build(data)
    assert rows(index) == [("test/a.mp4", "two", 7), ("train/v/a.mp4", "one", 5), ("loose.mp4", "", 5)]
    [(key, reason)] = index.rejected
    assert key == "train/v/forgotten.mp4" and "not listed in" in reason


def test_two_metadata_files_are_ambiguous(lay_out):
    data = lay_out({"a.mp4": 5, "metadata.csv": "path\na.mp4", "metadata.json": '[{"path": "a.mp4"}]'})
    with pytest.raises(ClipfeedError, match=r"metadata\.csv and .*metadata\.json"):
        build_index(data)


def test_a_metadata_json_that_describes_the_dataset_is_passed_over(lay_out):
    data = lay_out({"a.mp4": 5, "metadata.json": '{"license": "MIT"}'})
    with pytest.warns(UserWarning, match="not used"):
        assert rows(build_index(data)) == [("a.mp4", "", 5)]


@pytest.mark.parametrize(
    ("videos", "prompts", "texts"),
    [
        ("v/a.mp4\nv/b.mp4", "one, two\u2028three\nNA\n", ["one, two\u2028three", "NA"]),
        ("\ufeffv\\a.mp4\r\n\r\nv\\b.mp4\r\n", "one\r\ntwo\r\n\r\n", ["one", "two"]),
        ("v/a.mp4\nv/b.mp4\n", "\ntwo\n", ["", "two"]),
    ],
)
def test_videos_beside_prompts(lay_out, videos, prompts, texts):
    data = lay_out({"v/a.mp4": 5, "v/b.mp4": 7, "videos.txt": videos, "prompt.txt": prompts})
    for source in (data, data / "videos.txt"):
        assert rows(build_index(source)) == [("v/a.mp4", texts[0], 5), ("v/b.mp4", texts[1], 7)]


@pytest.mark.parametrize("prompts", ["one\n", "one\ntwo\nthree\n"])
def test_prompts_that_cannot_be_paired(lay_out, prompts):
    data = lay_out({"a.mp4": 5, "videos.txt": "a.mp4\na.mp4\n", "prompt.txt": prompts})
    with pytest.raises(ClipfeedError, match=r"2 videos .* [13] prompts; line [23]"):
        build_index(data)


def test_files_globs_and_lists(lay_out):
    data = lay_out({"x/a.mp4": 5, "x/a.txt": "x", "y/a.mp4": 7, "y/a.txt": "y", "[z]/a.mp4": 5})
    assert rows(build_index(data / "x/a.mp4")) == rows(build_index(data / "x/*")) == [("a.mp4", "x", 5)]
    assert rows(build_index(data / "[xy]/*.mp4")) == [("x/a.mp4", "x", 5), ("y/a.mp4", "y", 7)]
    assert rows(build_index(data / "[z]")) == [("a.mp4", "", 5)]
    both = [("a.mp4", "x", 5), ("a.mp4#2", "y", 7)]
    assert rows(build_index([data / "x", str(data / "y")])) == both
    assert rows(build_index([build_index(data / "x"), build_index(data / "y").path])) == both


def test_the_fingerprint_follows_the_data_and_not_its_place(lay_out, tmp_path):
    data = lay_out({"a.mp4": 5, "a.txt": "one", "b.mp4": 7})
    copy = shutil.copytree(data, tmp_path / "else" / "where", copy_function=shutil.copyfile)
    seen = {build_index(data).fingerprint, build_index(copy).fingerprint}
    assert len(seen) == 1
    for count, change in enumerate([{"a.txt": "two"}, {"b.mp4": 5}, {"c.mp4": 5}], 2):
        seen.add(build_index(lay_out(change)).fingerprint)
        assert len(seen) == count


def test_sources_that_hold_nothing(lay_out, tmp_path):
    with pytest.raises(ClipfeedError, match=r"no videos.* among its 1 files"):
        build_index(lay_out({"notes.txt": "x"}))
    with pytest.raises(StorageError, match="typo"):
        build_index(tmp_path / "typo")
    with pytest.raises(ClipfeedError, match="no file matches"):
        build_index(tmp_path / "*.tar")
    for empty in ("", []):
        with pytest.raises(ValueError, match="empty"):
            build_index(empty)
    with pytest.raises(TypeError, match="int"):
        build_index(3)
