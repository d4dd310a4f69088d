"""The pixel kernel against torch, on 17 RGB pictures and one core."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from clipfeed._native.libav import write_picture
from clipfeed.media.framing import Framing
from clipfeed.media.info import Display, Orientation
from clipfeed.media.libav import library
from clipfeed.media.look import Look
from clipfeed.media.picture import Picture
from clipfeed.media.writer import ClipWriter

SIZES = {"360p": (640, 360), "720p": (1280, 720), "1080p": (1920, 1080)}


@pytest.mark.parametrize("size", [(256, 256), (640, 384)], ids=["256x256", "640x384"])
@pytest.mark.parametrize("source", SIZES)
def test_resize(race, one_core, source, size):
    compare(race, source, size, "bilinear")


@pytest.mark.parametrize("size", [(256, 256), (640, 384)], ids=["256x256", "640x384"])
@pytest.mark.parametrize("source", SIZES)
def test_bicubic(race, one_core, source, size):
    compare(race, source, size, "bicubic")


def compare(race, source, size, mode):
    framing = Framing("stretch", interpolation=mode)
    width, height = SIZES[source]
    pictures = np.random.default_rng(0).integers(0, 256, (17, height, width, 3), np.uint8)
    clip = torch.from_numpy(pictures).permute(0, 3, 1, 2)

    def kernel():
        out = torch.empty(17, 3, size[1], size[0], dtype=torch.uint8)
        canvas = ClipWriter(Display(width, height, 1, Orientation(), 2), range(17), out, framing)
        for frame, picture in enumerate(pictures):
            write_picture(
                library(),
                Picture(width, height, [(picture, 3 * width)]),
                Look().native(),
                [frame],
                [canvas.native],
            )
        return out

    def by_torch():  # fastest on channels-last bytes, as these are
        return F.interpolate(clip, size[::-1], mode=mode, antialias=True).contiguous()

    assert (kernel().int() - by_torch()).abs().max() <= 1
    reading = pictures.reshape(-1).view(np.uint64).max
    race({"kernel": kernel, "torch": by_torch, "only reading": reading}, rounds=41)
