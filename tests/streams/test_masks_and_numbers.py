"""Masks that keep their shape elsewhere than in their brightness, and partners that are paired by number."""

import numpy as np
import pytest
import torch
from PIL import Image

from clipfeed import Dataset, Stream, VideoLoader
from tests.media import pictures, write_video
from tests.pictures import write_planes

BOX = np.zeros((48, 64), bool)
BOX[12:36, 16:48] = True
COLOURS = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 128, 255, 255, 255]


def paletted(ids, palette, **info):
    image = Image.fromarray(ids.astype("u1"))
    image.putpalette(palette)
    image.info |= info
    return image


def with_alpha(grey, alpha):
    return Image.fromarray(np.dstack(np.broadcast_arrays(grey, grey, grey, alpha, BOX)[:4]).astype("u1"))


MASKS = {
    "alpha": (with_alpha(0, BOX * 255), BOX * 255),
    "opaque": (with_alpha(BOX * 255, 255), BOX * 255),
    "faint": (with_alpha(BOX * 255, 128), BOX * 255),
    "empty": (with_alpha(255, 0), BOX * 0),
    "ids": (paletted(BOX * (1 + np.arange(64) // 32), COLOURS), BOX * (1 + np.arange(64) // 32)),
    "a grey object": (paletted(BOX * 3, COLOURS), BOX * 3),
    "black and white": (paletted(BOX * 4, COLOURS), BOX * 255),
    "greys": (paletted(BOX * 1, [200] * 3 + [7] * 3), np.where(BOX, 7, 200)),
    "clear entry": (paletted(BOX * 1, [0] * 6, transparency=0), BOX * 255),
}


def batches(video, partner, kind="aligned", **options):
    clips = Dataset(
        [{"path": str(video), "text": "a", "x": str(partner)}], streams={"x": Stream("x", kind=kind)}
    )
    return VideoLoader(clips, sizes=[(64, 48)], **{"frames": 5, "start": "tile", "shuffle": False} | options)


@pytest.mark.parametrize("kept", [None, "frame_cache", "proxies"])
@pytest.mark.parametrize("name", MASKS)
def test_a_masks_shape(tmp_path, name, kept):
    image, want = MASKS[name]
    image.save(tmp_path / "mask.png")
    options = {kept: tmp_path / "kept"} if kept else {}
    (batch,) = batches(write_video(tmp_path / "a.mp4", 5), tmp_path / "mask.png", "mask", **options)
    assert np.array_equal(batch["x"][0, 4, 0], want)


def test_a_video_of_alpha(tmp_path):
    frames = [[np.array(with_alpha(90, np.roll(BOX, i, 1) * 255))] for i in range(5)]
    (batch,) = batches(
        write_video(tmp_path / "a.mp4", 5), write_planes(tmp_path / "m.mkv", frames, "bgra"), "mask"
    )
    assert np.array_equal(batch["x"][0, :, 0], [np.roll(BOX, i, 1) * 255 for i in range(5)])


@pytest.mark.parametrize("kind", ["aligned", "mask"])
def test_depth_stays_exact_beside_proxies(tmp_path, kind):
    Image.fromarray(np.arange(3072, dtype="u2").reshape(48, 64)).save(tmp_path / "d.png")
    (batch,) = batches(
        write_video(tmp_path / "a.mp4", 5), tmp_path / "d.png", kind, dtype=torch.float32, proxies=tmp_path
    )
    assert len(batch["x"].unique()) == 3072


def folder_of(path, numbers):
    path.mkdir()
    for number, picture in zip(numbers, pictures(len(numbers), 64, 48), strict=True):
        Image.fromarray(picture).save(path / f"take2_{number:03}.png")
    return path


@pytest.mark.parametrize("options", [{}, {"fps": 10, "start": "random"}, {"frame_cache": True}], ids=str)
@pytest.mark.parametrize(
    "timing", [{"fps": 8}, {"fps": 60}, {"ticks": [i + i * i // 9 for i in range(20)]}, "folder"], ids=str
)
def test_a_partner_with_as_many_frames_is_paired_by_number(tmp_path, timing, options):
    video = write_video(tmp_path / "a.mp4", 20, fps=30)
    if timing == "folder":
        partner = folder_of(tmp_path / "frames", range(0, 100, 5))
    else:
        partner = write_video(tmp_path / "b.mp4", 20, **timing)
    options = options | ({"frame_cache": tmp_path / "kept"} if "frame_cache" in options else {})
    whole = next(iter(VideoLoader([{"path": str(partner), "text": "a"}], sizes=[(64, 48)], frames=20)))[
        "video"
    ][0]
    for _ in range(2):
        found = list(batches(video, partner, **options))
        assert all(torch.equal(batch["x"], whole[batch["frame_indices"]]) for batch in found)
        assert "fps" in options or sum(len(batch["key"]) for batch in found) == 4


def test_numbered_pictures_with_gaps_leave_their_sample_out(tmp_path):
    video = write_video(tmp_path / "a.mp4", 20)
    folders = (
        folder_of(tmp_path / "gaps", [*range(8), *range(14, 20)]),
        folder_of(tmp_path / "short", range(1, 15)),
    )
    rows = [{"path": str(video), "text": folder.name, "x": str(folder)} for folder in folders]
    with pytest.warns(UserWarning, match="gaps: the numbers of its frames have gaps"):
        assert [row.text for row in Dataset(rows, streams={"x": "x"})] == ["short"]
