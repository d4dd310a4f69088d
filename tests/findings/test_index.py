"""Findings from the index alone, and what the plan says of windows that never change."""

import csv
import re
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from clipfeed import ClipfeedError, Dataset, VideoLoader
from clipfeed.cli import main
from tests.findings.cases import found, plan
from tests.media import pictures, write_video
from tests.robots import write_episodes

FLAGS = ["--sizes", "48x32", "--frames", "9", "--fps", "20"]
EXPECTED = {
    "leak": ["train/b.mp4"],
    "duplicate": ["train/a copy.mp4"],
    "no_caption": ["train/slow.mp4"],
    "same_caption": ["train/<i>tall.mp4", "train/tiny.mp4"],
    "heavy_crop": ["train/<i>tall.mp4", "train/square.mp4"],
    "upscaled": ["train/tiny.mp4"],
    "repeated_frames": ["train/slow.mp4"],
    "hdr": ["train/hlg.mp4"],
    "interlaced": ["train/fields.mp4"],
    "untagged": ["train/hd.mp4"],
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("findings") / "data"
    (folder / "val").mkdir(parents=True), (folder / "train").mkdir()
    videos = {
        "a": {},
        "b": {},
        "<i>tall": {"width": 64, "height": 128},
        "square": {"width": 64, "height": 64},
        "tiny": {"width": 24, "height": 16},
        "slow": {"fps": 10},
        "hlg": {"color_trc": 18, "color_primaries": 9, "colorspace": 9},
        "fields": {"params": "tff=1"},
        "hd": {"width": 1280, "height": 720, "options": {"preset": "ultrafast"}},
    }
    for seed, (name, options) in enumerate(videos.items()):
        path = write_video(folder / f"train/{name}.mp4", 14, seed=seed, **options)
        caption = {"slow": "", "tiny": "<script>", "<i>tall": "<script>"}.get(name, f"about {name}")
        path.with_suffix(".txt").write_text(caption)
    (folder / "train/a.mp4").rename(folder / "train/a copy.mp4")
    shutil.copy(folder / "train/a copy.mp4", folder / "train/a 1.mp4")
    (folder / "train/a.txt").rename(folder / "train/a copy.txt")
    (folder / "train/a 1.txt").write_text("the first")
    shutil.copy(folder / "train/b.mp4", folder / "val/other.mp4")
    return folder


@pytest.fixture
def saved(data, tmp_path):
    plan(data, *FLAGS, "--save-findings", tmp_path / "findings.csv")
    return tmp_path / "findings.csv"


def test_each_is_found_without_decoding(data):
    assert found(data, *FLAGS, "--decode", 0) == EXPECTED
    assert "untagged" not in found(data, *FLAGS, "--decode", 0, "--untagged", "bt709")


def test_the_worst_come_first_with_what_is_wrong(data):
    worst = {x["name"]: [(y["key"], y["detail"]) for y in x["worst"]] for x in plan(data, *FLAGS)["findings"]}
    assert worst["heavy_crop"] == [
        ("train/<i>tall.mp4", "64x128 to 48x32 loses 67%"),
        ("train/square.mp4", "64x64 to 48x32 loses 33%"),
    ]
    assert worst["leak"] == [("train/b.mp4", "the same as val/other.mp4")]
    assert worst["repeated_frames"] == [("train/slow.mp4", "at 10 fps, 50% are repeats")]


def test_the_text_and_the_page_open_with_them(data, tmp_path):
    result = CliRunner().invoke(main, ["plan", str(data), *FLAGS, "--html", str(tmp_path / "plan.html")])
    assert result.stdout.startswith("Also in the validation data: 1 of 10")
    findings, rest = (tmp_path / "plan.html").read_text("utf-8").split("<h2>The first epoch")
    assert findings.count("<img") == sum(map(len, EXPECTED.values()))
    assert "&lt;i&gt;tall" in findings and "&lt;script&gt;" in findings
    assert not re.search("<script|<i>", findings + rest)


def test_validation_data_may_lie_elsewhere(data):
    assert "leak" not in found(data / "train", *FLAGS)
    assert found(data / "train", *FLAGS, "--validation", data / "val")["leak"] == ["b.mp4"]


def test_copies_are_found_across_datasets(data, tmp_path):
    tables = "".join(f"[[datasets]]\nsource = '{data / name}'\n" for name in ("train", "val"))
    (tmp_path / "mix.toml").write_text(tables)
    assert found(tmp_path / "mix.toml", *FLAGS)["duplicate"] == ["a copy.mp4", "other.mp4"]


def test_rows_of_one_file_are_copies_only_if_nothing_tells_them_apart(data, tmp_path):
    rows = [("x", 0, 0.3), ("y", 0, 0.3), ("x", 0.2, 0.5), ("x", 0, 0.3)]
    lines = "".join(f"{data}/train/b.mp4,{text},{start},{end}\n" for text, start, end in rows)
    (tmp_path / "m.csv").write_text("path,text,start,end\n" + lines)
    findings = found(tmp_path / "m.csv", "--frames", 3, "--sizes", "32x24", "--segments", "start,end")
    assert list(findings) == ["duplicate"] and len(findings["duplicate"]) == 1


def test_uncompressed_files_that_the_index_cannot_tell_apart(tmp_path):
    shown = np.stack(list(pictures(20, 128, 96)))
    for name, level in (("a", 0), ("b", 9), ("c", 0)):
        shown[10, 40, 40] = level
        write_video(tmp_path / f"{name}.avi", 20, 128, 96, codec="rawvideo", pix_fmt="bgr24", shown=shown)
    assert len({x.blob.content for x in Dataset(tmp_path).index._table}) == 1
    assert found(tmp_path)["duplicate"] == ["c.avi"]


def test_episodes_of_one_file_are_no_copies(tmp_path):
    write_episodes(tmp_path)
    assert not found(tmp_path, "--frames", 1).keys() & {"duplicate", "same_caption"}


@pytest.mark.filterwarnings("ignore:.*held out")
def test_where_takes_them(data, saved):
    every = {row.key for row in Dataset(data)}
    for name, keys in EXPECTED.items():
        assert [row.key for row in Dataset(data, findings=saved, where=f"found_{name} == true")] == keys
    clean = Dataset(data, findings=saved, where=lambda row: not row.found_upscaled)
    batches = list(VideoLoader(clean, sizes=[(8, 8)], columns=["found_hdr"]))
    assert {key for batch in batches for key in batch["key"]} == every - {"train/tiny.mp4"}
    assert sum(flag for batch in batches for flag in batch["found_hdr"]) == 1


@pytest.mark.filterwarnings("ignore:.*held out")
def test_what_was_sought_in_a_sample_is_no_filter(data, tmp_path):
    plan(data, *FLAGS, "--decode", 2, "--save-findings", tmp_path / "f.csv")
    with pytest.raises(ValueError, match="no column 'found_static'"):
        Dataset(data, findings=tmp_path / "f.csv", where="found_static == false")


@pytest.mark.filterwarnings("ignore:.*held out")
def test_a_file_that_is_new_or_changed_does_not_pass_for_clean(data, saved, tmp_path):
    moved = shutil.copytree(data, tmp_path / "moved")
    write_video(moved / "train/hd.mp4", seed=20), write_video(moved / "train/new.mp4", seed=21)
    with pytest.warns(UserWarning, match="2 of 11 samples were left out.*save the findings again"):
        dataset = Dataset(moved, findings=saved, where="found_black == false")
    assert len(dataset) == 9
    with pytest.raises(ClipfeedError, match=r"findings\.csv: it has no row for any file of val"):
        Dataset(data / "val", findings=saved)


@pytest.mark.filterwarnings("ignore:.*held out")
def test_a_spreadsheet_may_have_saved_the_file(data, saved):
    rows = list(csv.reader(saved.read_text().replace("true", "TRUE").replace("false", "FALSE").splitlines()))
    with saved.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([[x.title() for x in rows[0]], *rows[:0:-1], []])
    assert [row.key for row in Dataset(data, findings=saved, where="found_hdr == true")] == EXPECTED["hdr"]
    saved.write_text(saved.read_text("utf-8").replace("TRUE", "perhaps"), "utf-8")
    with pytest.raises(ClipfeedError, match=r"findings\.csv: found_leak must be true or false.*perhaps"):
        Dataset(data, findings=saved)


@pytest.mark.parametrize(
    "flags, same, frozen",
    [
        ([], 1, ["windows"]),
        (["--start", "head"], 3, []),
        (["--start", "center", "--random-crop", "--random-flip"], 3, ["crops", "flips"]),
        (["--start", "keyframe"], 2, ["windows"]),
        (["--views", "2,3"], 3, []),
    ],
)
def test_windows_that_never_change(tmp_path, flags, same, frozen):
    for name, frames, gop in (("exact", 9, 4), ("one keyframe", 20, 15), ("many", 20, 4)):
        write_video(tmp_path / f"{name}.mp4", frames, gop=gop)
    summary = plan(tmp_path, "--frames", 9, *flags, "--html", tmp_path / "plan.html")
    assert (summary["one_possible_start"], summary["frozen_by_cache"]) == (same, frozen)
    text = CliRunner().invoke(main, ["plan", str(tmp_path), "--frames", "9", "--decode", "0", *flags]).stdout
    assert ("at least 1 videos" in text) == ("keyframe" in flags) and ("variants=1" in text) == bool(frozen)
