"""The pixel kernel against torch, on 17 RGB pictures and one core."""

import numpy as np
import pytest
import torch

from benchmarks.peers import resize
from clipfeed.video.framing import Framing
from clipfeed.video.image import Image
from clipfeed.video.info import Display, Orientation
from clipfeed.video.writer import ClipWriter

SIZES = {"360p": (640, 360), "720p": (1280, 720), "1080p": (1920, 1080)}


@pytest.mark.parametrize("size", [(256, 256), (640, 384)], ids=["256x256", "640x384"])
@pytest.mark.parametrize("source", SIZES)
def test_resize(race, one_core, source, size):
    width, height = SIZES[source]
    pictures = np.random.default_rng(0).integers(0, 256, (17, height, width, 3), np.uint8)
    clip = torch.from_numpy(pictures).permute(0, 3, 1, 2)

    def kernel():
        out = torch.empty(17, 3, size[1], size[0], dtype=torch.uint8)
        canvas = ClipWriter(Display(width, height, 1, Orientation(), 2), range(17), out, Framing("stretch"))
        for frame, picture in enumerate(pictures):
            canvas.write([frame], Image(width, height, [(picture, 3 * width)]))
        return out

    assert (kernel().int() - resize(clip, size)).abs().max() <= 1
    reading = pictures.reshape(-1).view(np.uint64).max
    race({"kernel": kernel, "torch": lambda: resize(clip, size), "only reading": reading}, rounds=41)
