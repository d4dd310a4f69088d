"""The pixel kernel, on noise, against torch and FFmpeg."""

import av
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clipfeed._native import cpu, pixels
from clipfeed.video.framing import Framing
from clipfeed.video.image import Image, image_of
from clipfeed.video.info import Display, Orientation
from clipfeed.video.writer import ClipWriter
from tests.video.test_frames import LEVELS

sides = st.integers(1, 150)
orientations = st.builds(Orientation, st.booleans(), st.booleans(), st.booleans())
framings = st.builds(
    Framing, st.sampled_from(["crop", "stretch"]), st.booleans(), st.none() | st.just((0.99, 0.2))
)


def noise(width, height):
    return np.random.default_rng(width * height).integers(0, 256, (height, width, 3), np.uint8)


def draw(picture, width, height, framing=None, orientation=None, dtype=torch.uint8):
    if isinstance(picture, np.ndarray):
        picture = Image(picture.shape[1], picture.shape[0], [(picture, picture.strides[0])])
    size = picture[:2] if isinstance(picture, Image) else picture.shape[1::-1]
    out = torch.empty(1, 3, height, width, dtype=dtype)
    display = Display(*size, 1, orientation or Orientation(), 2)
    ClipWriter(display, [0], out, framing or Framing("stretch")).write([0], picture)
    return out


def yuv_noise(width, height, format="yuv420p", matrix=2, color_range=1):
    frame = av.VideoFrame(width, height, format)
    for plane in frame.planes:
        plane.update(np.random.default_rng(plane.buffer_size + width).bytes(plane.buffer_size))
    frame.colorspace, frame.color_range = matrix, color_range
    return frame


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 700), sides, st.integers(2, 150), sides)
def test_within_one_level_of_torch(isa, source_width, source_height, width, height):
    picture = noise(source_width, source_height)
    want = F.interpolate(
        torch.from_numpy(picture).permute(2, 0, 1)[None], (height, width), mode="bilinear", antialias=True
    )
    assert (draw(picture, width, height).int() - want).abs().max() <= 1


@given(sides, sides, sides, sides, framings, orientations)
def test_every_instruction_set_gives_the_same_bytes(
    source_width, source_height, width, height, framing, orientation
):
    for picture in (noise(source_width, source_height), image_of(yuv_noise(source_width, 2 * source_height))):
        results = []
        for isa in cpu.supported_isas():
            cpu.set_active_isa(isa)
            results.append(draw(picture, width, height, framing, orientation))
        assert all(torch.equal(result, results[0]) for result in results)


@given(
    st.integers(20, 99),
    st.integers(20, 99),
    st.integers(2, 99),
    sides,
    framings,
    orientations,
    st.sampled_from([torch.uint8, torch.float32]),
)
def test_the_gpus_steps_agree_with_the_kernel(
    source_width, source_height, width, height, framing, orientation, dtype
):
    picture = noise(source_width, source_height)
    native, by_torch = (
        draw(form, width, height, framing, orientation, dtype)
        for form in (picture, torch.from_numpy(picture))
    )
    assert (native.float() - by_torch.float()).abs().max() <= (1 if dtype == torch.uint8 else 1.001 / 127.5)


@pytest.mark.parametrize("format", ["yuv420p", "yuv422p"])
@pytest.mark.parametrize("matrix", [1, 2, 6, 9])
@pytest.mark.parametrize("color_range", [1, 2])
def test_colour_is_converted_as_ffmpeg_does(isa, format, matrix, color_range):
    frame = yuv_noise(150, 64, format, matrix, color_range)
    image = image_of(frame)
    assert image.matrix is not None
    want = torch.from_numpy(frame.to_ndarray(format="rgb24")).permute(2, 0, 1)
    assert (draw(image, 150, 64)[0].int() - want).abs().max() <= LEVELS


def test_buffers_that_do_not_fit_are_refused():
    def writer(*shape):
        display, framing = pixels.Display(8, 8, 1, Orientation()), Framing().native()
        return pixels.Writer(display, framing, [0], np.empty(shape, np.uint8), None)

    for plane in ((bytes(8 * 24 - 1), 24), (bytes(999), 23)):
        with pytest.raises(ValueError, match="do not fit"):
            writer(1, 3, 4, 4).write([0], 8, 8, [plane], None, 0)
    for shape in ((1, 2, 4, 4), (2, 3, 4, 4)):
        with pytest.raises(ValueError, match="do not fit"):
            writer(*shape)
