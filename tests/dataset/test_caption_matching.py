"""Captions find their videos, lists of them are drawn from, and scores may be missing."""

import json
import shutil

import pytest

from clipfeed import Dataset, VideoLoader, build_index
from tests.index.common import write_tar
from tests.media import write_video


@pytest.fixture
def lay_out(tmp_path, monkeypatch):
    """None stands for a video."""
    monkeypatch.setenv("CLIPFEED_CACHE_DIR", str(tmp_path / "cache"))
    video, data = write_video(tmp_path / "video.mp4", frames=5), tmp_path / "data"
    data.mkdir()

    def write(files):
        for name, text in files.items():
            shutil.copy(video, data / name) if text is None else (data / name).write_text(text, "utf-8")
        if len(list(data.iterdir())) < len(files):
            pytest.skip("this file system takes two of these names for one")
        return data

    return write


def texts(source, **options):
    return [row.text for row in build_index(source, **options)]


def everywhere(data):
    return (
        data,
        data / "*.mp4",
        write_tar(data.parent / "s.tar", [(x.name, x) for x in sorted(data.iterdir())]),
    )


@pytest.mark.parametrize(
    ("video", "caption"), [("caf\xe9", "cafe\u0301"), ("e\u0301", "\xc9"), ("Clip.1", "clip.1")]
)
def test_another_spelling(lay_out, video, caption):
    data = lay_out({f"{video}.mp4": None, f"{caption}.txt": "one", f"{video}.json": '{"score": 1}'})
    assert [texts(x) for x in everywhere(data)] == [["one"]] * 3
    (data / f"{caption}.txt").unlink()
    assert texts(lay_out({"captions.json": json.dumps({caption: "two"})})) == ["two"]
    listed = lay_out({"list.csv": f"path,text\n{caption}.MP4,three\n"}) / "list.csv"
    assert texts(listed) == texts(listed, root=data.parent / "s.tar") == ["three"]


def test_no_video_takes_the_caption_or_the_file_of_another(lay_out):
    data = lay_out({"A.mp4": None, "a.mp4": None, "a.txt": "one"})
    assert [texts(x) for x in everywhere(data)] == [["", "one"]] * 3 and texts(data / "A.mp4") == [""]
    (data / "A.mp4").unlink()
    with pytest.warns(UserWarning, match="missing"):
        assert texts(lay_out({"list.csv": "path,text\nA.mp4,two\na.mp4,one\n"}) / "list.csv") == ["one"]


def test_two_spellings_are_warned_of(lay_out):
    with pytest.warns(UserWarning, match="AB or ab is not used"):
        assert texts(lay_out({"Ab.mp4": None, "ab.txt": "one", "AB.txt": "two"})) == [""]


@pytest.mark.parametrize(
    "other", ['[{"box": 1}, {"box": 2}]', '{"n": 1}\n{"n": 2}', "[[1, 2], [3, 4]]", "[1, 2]"]
)
@pytest.mark.parametrize(
    "caption", [{"a.txt": "one"}, {"a.caption": "one"}, {"captions.json": '{"a": "one"}'}]
)
@pytest.mark.filterwarnings("error")
def test_json_about_something_else(lay_out, other, caption):
    data, _, archive = everywhere(lay_out({"a.mp4": None, "a.json": other} | caption))
    assert texts(data) == texts(archive) == ["one"]


def test_damaged_json_beside_a_caption_is_warned_of(lay_out):
    with pytest.warns(UserWarning, match=r"a\.json.*not valid JSON"):
        assert texts(lay_out({"a.mp4": None, "a.txt": "one", "a.json": '{"score":'})) == ["one"]


@pytest.mark.parametrize("column", ["text", "caption"])
@pytest.mark.parametrize(
    "files",
    [
        {"metadata.jsonl": '{"path": "a.mp4", "text": ["one", "two"]}'},
        {"metadata.jsonl": '{"path": "a.mp4", "prompt": ["one", "two"]}'},
        {"a.json": '["one", "two"]'},
        {"captions.json": '{"a.mp4": ["one", "two"]}'},
        {"captions.jsonl": '{"id": "a", "caption": "one"}\n{"id": "a", "caption": "two"}'},
    ],
)
def test_a_list_is_drawn_from(lay_out, files, column):
    clips = Dataset(lay_out({"a.mp4": None} | files), captions=column, repeats=20)
    assert {x for batch in VideoLoader(clips, sizes=[(64, 48)], frames=1) for x in batch["text"]} == {
        "one",
        "two",
    }


def test_a_list_named_text_goes_with_ranges(lay_out):
    row = {"path": "a.mp4", "text": ["one", "two"], "times": [[0, 2], [2, 5]]}
    data = lay_out({"a.mp4": None, "metadata.jsonl": json.dumps(row)})
    assert [x.text for x in Dataset(data, segments="times", segment_unit="frames")] == ["one", "two"]


@pytest.mark.parametrize("missing", ["n/a", "inf", "-Infinity", "NaN", "", "NULL"])
def test_a_missing_score(lay_out, missing):
    scores = {"a": 7, "b": missing, "c": 2.5}
    files = {f"{x}.mp4": None for x in scores} | {
        "m.csv": "path,text,score\n" + "".join(f"{x}.mp4,{x},{n}\n" for x, n in scores.items()),
        "m.jsonl": "\n".join(
            json.dumps({"path": f"{x}.mp4", "text": x, "score": n}) for x, n in scores.items()
        ),
    }
    data = lay_out(files | {f"{x}.json": json.dumps({"text": x, "score": n}) for x, n in scores.items()})
    for source in (data / "m.csv", data / "m.jsonl"):
        assert [row.score for row in build_index(source)] == [7, None, 2.5]
    for source in (data / "m.csv", data / "m.jsonl", data):
        for where in ("score > 5", "score != 2.5"):
            assert [row.text for row in Dataset(source, where=where)] == ["a"]
