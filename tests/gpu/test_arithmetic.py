"""What a GPU computes, computed on the CPU and compared with the kernel and the standards."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from clipfeed._native import pixels
from clipfeed._native.libav import write_picture
from clipfeed.media.device_pixels import to_rgb
from clipfeed.media.framing import Framing
from clipfeed.media.info import Display, Orientation
from clipfeed.media.libav import library
from clipfeed.media.look import Look
from clipfeed.media.picture import Picture, matrix_of, picture_of
from clipfeed.media.writer import DTYPES, ClipWriter, levels_of
from tests.video.test_pixels import draw, framings, noise, orientations, sides, yuv_noise

CORNERS = torch.tensor(list(itertools.product((0.0, 1.0), repeat=3)))  # of the cube of colours
LUMA_SHARES = {1: (0.2126, 0.0722), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}


@pytest.mark.parametrize("matrix", LUMA_SHARES)
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("bits", [8, 10])
def test_saturated_colours_come_back(matrix, full_range, bits):
    (of_red, of_blue), (red, green, blue) = LUMA_SHARES[matrix], CORNERS.T
    y = of_red * red + (1 - of_red - of_blue) * green + of_blue * blue
    uv = torch.stack([(blue - y) / (2 - 2 * of_blue), (red - y) / (2 - 2 * of_red)], -1)
    planes = (255 * y, 128 + 255 * uv) if full_range else (16 + 219 * y, 128 + 224 * uv)
    codes = [(plane * 2 ** (bits - 8)).round().clamp(0, 2**bits - 1).int() for plane in planes]
    luma, chroma = (code.byte() if bits == 8 else (code << 6).short() for code in codes)
    rgb = to_rgb(
        luma[:, None, None].repeat(1, 2, 2), chroma[:, None, None], pixels.yuv_matrix(matrix, full_range)
    )
    assert (rgb - 255 * CORNERS[..., None, None]).abs().max() <= 3  # FFmpeg's fixed point rounds down


@pytest.mark.parametrize("matrix", [1, 2, 9])
@pytest.mark.parametrize("color_range", [1, 2])
def test_colours_are_the_kernels_even_outside_the_gamut(matrix, color_range):
    frame = yuv_noise(128, 96, matrix=matrix, color_range=color_range)
    y, u, v = (
        torch.from_numpy(np.frombuffer(x, "u1").reshape(x.height, -1)[:, : x.width].copy())
        for x in frame.planes
    )
    got = to_rgb(y[None], torch.stack([u, v], -1)[None], matrix_of(frame))
    assert torch.equal(got, draw(picture_of(frame), 128, 96))


@settings(max_examples=150)
@given(sides, sides, sides, sides, framings, orientations, st.sampled_from([1, 3, 3]), st.booleans())
def test_framing_is_the_kernels(
    source_width, source_height, width, height, framing, turn, channels, saturated
):
    picture = noise(source_width, source_height)
    picture = picture // 128 * 255 if saturated else picture
    native, by_torch = (
        draw(form, width, height, framing, turn, channels=channels).int()
        for form in (picture, torch.from_numpy(picture).permute(2, 0, 1)[None])
    )
    # The kernel's bilinear filter rounds once, and the others after each pass.
    assert (native - by_torch).abs().max() <= (framing.interpolation == "bilinear" and channels == 3)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels", [1, 3])
def test_slots_types_and_normalization_whatever_the_trainer_has_set(dtype, channels):
    pictures, shown = [noise(40, 30) + np.uint8(i) for i in range(3)], [4, 7, 8]
    levels = levels_of(dtype, ((0.4, 0.5, 0.6), (0.2, 0.3, 0.1)), channels == 1)
    clips = torch.zeros(2, channels, 6, 12, 16, dtype=dtype).transpose(1, 2)
    display, framing = Display(40, 30, 4 / 3, Orientation(), 2), Framing(interpolation="lanczos", zoom=0.8)
    native, by_torch = (ClipWriter(display, [8, 4, 4, 5, 4, 4], out, framing, levels) for out in clips)
    for frame, picture in zip(shown, pictures, strict=True):
        write_picture(library(), Picture(40, 30, [(picture, 120)]), Look().native(), [frame], [native.native])
    with torch.autocast("cpu"):
        by_torch.write(shown, torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2))
    assert torch.equal(*clips) and clips[1, 5].any() and not clips[1, 3].any()
