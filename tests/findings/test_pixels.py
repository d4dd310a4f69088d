"""Findings from decoding."""

import numpy as np
import pytest
import torch
from PIL import Image

from clipfeed import Dataset, VideoLoader
from tests.findings.cases import BAR, DETECTORS, cases, found, plan, write_pictures
from tests.media import spoil, write_video

WINDOWS = ["--sizes", "32x24", "--frames", "1,9"]


def footage(seed, frames=24):
    """A slow pan over smooth noise."""
    noise = np.random.default_rng(seed).integers(60, 255, (8, 12 + frames // 12, 3), np.uint8)
    scene = np.asarray(Image.fromarray(noise).resize((12 * noise.shape[1], 96), Image.Resampling.BICUBIC))
    return np.stack([scene[:, i : i + 128] for i in range(frames)])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, shot = tmp_path_factory.mktemp("cases"), footage(0)
    every = cases(shot, shot[:, ::-1], footage(1))
    for name, (pictures, _) in every.items():
        write_pictures(folder / f"{name}.mp4", pictures)
    return folder, {f"{name}.mp4": finding for name, (_, finding) in every.items()}


@pytest.mark.parametrize("decode", [48, "all"])
def test_each_fault_is_found_and_nothing_that_only_looks_like_one(made, decode):
    folder, truth = made
    findings = found(folder, *WINDOWS, "--decode", decode)
    for name in DETECTORS:
        assert findings[name] == sorted(key for key, its in truth.items() if its == name)


def test_a_sample_is_bounded_and_goes_where_the_bits_are_few(made, tmp_path):
    for i in range(20):
        write_pictures(tmp_path / f"{i}.mp4", footage(i))
    (tmp_path / "still.mp4").write_bytes((made[0] / "still.mp4").read_bytes())
    summary = plan(tmp_path, *WINDOWS, "--decode", 2)
    (static,) = (x for x in summary["findings"] if x["name"] == "static")
    assert (summary["decoded"], static["of"], static["keys"]) == (2, 2, ["still.mp4"])
    assert "static" not in found(tmp_path, *WINDOWS, "--decode", 0)


def test_a_cut_counts_only_where_a_window_can_hold_it(tmp_path):
    pictures = np.concatenate([footage(0, 512), footage(1, 30)])  # at the end of a chunk
    path = write_pictures(tmp_path / "a.mp4", pictures)
    (cut,) = (x for x in plan(path, *WINDOWS, "--decode", "all")["findings"] if x["name"] == "cut")
    assert cut["worst"][0]["detail"].startswith("at frame 512, in 1% of the windows")
    (tmp_path / "shots.csv").write_text("path,start,end\na.mp4,0,512\na.mp4,512,542\n")
    in_shots = [tmp_path / "shots.csv", "--segments", "start,end", "--segment-unit", "frames"]
    for arguments in ([path, "--start", "head"], [path, "--frames", "1"], in_shots):
        buckets = WINDOWS[:2] if "--frames" in arguments else WINDOWS
        assert "cut" not in found(*arguments, *buckets, "--decode", "all")


def test_a_damaged_video_is_a_finding(tmp_path):
    spoil(write_video(tmp_path / "a.mp4"))
    assert found(tmp_path, *WINDOWS, "--html", tmp_path / "page.html")["damaged"] == ["a.mp4"]


def test_the_bars_that_were_found_are_cropped(made, tmp_path):
    saved = tmp_path / "findings.csv"
    plan(made[0], *WINDOWS, "--save-findings", saved)
    dataset = Dataset(made[0], findings=saved, where="found_bars == true", crop="found_box")
    boxes = {"letterbox.mp4": [0, BAR, 128, 96], "pillarbox.mp4": [BAR, 0, 128, 96]}
    (batch,) = VideoLoader(dataset, sizes=[(128, 96)], frames=1, columns=["crop"])
    assert (
        boxes.items()
        <= dict(zip(batch["key"], batch["crop"].round(decimals=3).tolist(), strict=True)).items()
    )
    assert torch.all(batch["video"].amax(2) > 20)
    assert "bars" not in found(made[0], *WINDOWS, "--findings", saved, "--crop", "found_box")


def test_bars_inside_a_box_narrow_it(made, tmp_path):
    (tmp_path / "m.csv").write_text(
        f"path,box\n{made[0]}/letterbox.mp4,8 4 100 140\n{made[0]}/plain.mp4,1 2 30 40\n"
    )
    plan(tmp_path / "m.csv", *WINDOWS, "--crop", "box", "--save-findings", tmp_path / "f.csv")
    boxes = [row.found_box for row in Dataset(tmp_path / "m.csv", findings=tmp_path / "f.csv")]
    assert boxes == [f"8 {BAR} 100 96", "1 2 30 40"]
