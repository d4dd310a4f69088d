"""The places where people keep captions."""

import json
import re
import warnings

import pytest

from clipfeed import ClipfeedError, build_index
from tests.index.common import build, write_tar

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


def test_captions_that_are_mostly_missing_are_warned_of(lay_out):
    with pytest.warns(UserWarning, match="2 of 3 samples have no caption"):
        build_index(lay_out(VIDEOS | {"c.mp4": 5, "c.txt": "three"}))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("captions.json", "[1, 2]"),
        ("captions.json", '{"a.mp4": "one",'),
        ("captions.jsonl", '{"clip": "a.mp4", "text": "one"}'),
        ("metadata.json", '{"clips": ["a", 1], "count": 2}'),
    ],
)
def test_captions_that_cannot_be_used_are_an_error(lay_out, name, content):
    with pytest.raises(ClipfeedError, match=name):
        build_index(lay_out({"a.mp4": 5, name: content}))


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        ('"meta": ' + "[" * 600 + "]" * 600, "nested past the limit"),
        ('"meta": ' + '{"a":' * 5000 + "1" + "}" * 5000, "recursion|nested"),
        (",".join(f'"{i}": 1' for i in range(10_001)), "10,000 columns"),
        ('"n": 1' + "0" * 5000, "digits"),
        ('"tag \\ud83d": "\\ud83d", "": 1, "\\u0000": {"\\udc00": NaN}, "n": 1e999, "_origin": 2', None),
    ],
    ids=["lists", "objects", "wide", "number", "strange"],
)
def test_one_odd_sidecar_costs_at_most_its_sample(lay_out, odd, reason):
    index = build(lay_out({"a.mp4": 5, "b.mp4": 5, "a.json": f'{{"caption": "x", {odd}}}'}))
    assert [(row.key, row.text) for row in index] == [("a.mp4", "x"), ("b.mp4", "")][bool(reason) :]
    assert not reason or re.search(f"a.json.*({reason})", index.rejected[0].reason)


@pytest.mark.parametrize(("encoding", "text"), [("cp1250", "łódź"), ("mac_roman", "café"), ("cp1252", "é")])
def test_no_encoding_is_guessed(lay_out, encoding, text):
    files = {"a.mp4": 5, "a.txt": text.encode(encoding), "b.mp4": 5, "b.txt": text.encode("utf-8-sig")}
    index = build(data := lay_out(files))
    assert [row.key for row in index] == ["b.mp4"] and "encoding=" in index.rejected[0].reason
    assert [row.text for row in build(data, encoding=encoding)] == [text, text]
