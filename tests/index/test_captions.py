"""The places where people keep captions."""

import json
import warnings

import pytest

from clipfeed import build_index
from tests.index.common import write_tar

VIDEOS = {"videos/a.mp4": 5, "videos/b.mp4": 5}
SIDECARS = [
    "metas/{}.txt",
    "captions/{}.txt",
    "videos/metas/{}.txt",
    "videos/{}.caption",
    "videos/{}.caption.txt",
]
LISTS = [
    {"videos/a.mp4": "one", "videos\\b.mp4": "two"},
    {"a": "one", "b": ["two", "other"]},
    {"a.mp4": {"Caption": "one"}, "b.mp4": {"Caption": "two"}},
    [{"file_name": "a.mp4", "caption": "one"}, {"video_id": "b", "caption": "two"}],
    {"info": "x", "annotations": [{"id": "a", "caption": "one"}, {"id": "b", "caption": "two"}]},
]


def texts(source):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return [row.text for row in build_index(source)]


@pytest.mark.parametrize("pattern", SIDECARS)
def test_a_file_for_each(lay_out, tmp_path, pattern):
    files = VIDEOS | {pattern.format("a"): "one", pattern.format("b"): "two"}
    data = lay_out(files)
    assert (
        texts(data) == texts(write_tar(tmp_path / "s.tar", [(x, data / x) for x in files])) == ["one", "two"]
    )
    if "s/{}.txt" not in pattern:
        assert texts(data / "videos/*.mp4") == ["one", "two"]


@pytest.mark.parametrize("listed", LISTS)
def test_one_file_for_all_chooses_no_samples_and_yields_to_a_sidecar(lay_out, listed):
    assert texts(lay_out(VIDEOS | {"captions.json": json.dumps(listed)})) == ["one", "two"]
    assert texts(lay_out({"videos/b.txt": "own", "videos/c.mp4": 5})) == ["one", "own", ""]


def test_lines_beside_a_list_of_videos(lay_out):
    files = {"videos.txt": "videos/a.mp4\nvideos/b.mp4\n", "captions.txt": "one\ntwo\n"}
    assert texts(lay_out(VIDEOS | files)) == ["one", "two"]


def test_captions_that_are_mostly_missing_or_unusable_are_warned_of(lay_out):
    with pytest.warns(UserWarning) as caught:
        build_index(lay_out(VIDEOS | {"c.mp4": 5, "c.txt": "three", "captions.json": "[1, 2]"}))
    unused, missing = (str(warning.message) for warning in caught)
    assert "not used" in unused and "captions.json" in unused and "2 of 3 samples have no caption" in missing
