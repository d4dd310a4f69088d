"""The pixel kernel, on noise, against torch and FFmpeg."""

from dataclasses import replace

import av
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clipfeed._native import cpu, pixels
from clipfeed._native.libav import write_picture
from clipfeed.media.framing import Framing
from clipfeed.media.info import Display, Orientation
from clipfeed.media.libav import library
from clipfeed.media.look import Look
from clipfeed.media.picture import Picture, picture_of
from clipfeed.media.writer import ClipWriter
from tests.video.test_frames import LEVELS

sides = st.integers(1, 150)
orientations = st.builds(Orientation, st.booleans(), st.booleans(), st.booleans())
framings = st.builds(
    Framing,
    st.sampled_from(["crop", "stretch"]),
    st.booleans(),
    st.none() | st.just((0.99, 0.2)),
    st.sampled_from(["bilinear", "bicubic", "lanczos", "area", "nearest"]),
    st.sampled_from([1.0, 0.9, 0.3]),
)


def noise(width, height):
    return np.random.default_rng(width * height).integers(0, 256, (height, width, 3), np.uint8)


def draw(picture, width, height, framing=None, orientation=None, dtype=torch.uint8, channels=3):
    if isinstance(picture, np.ndarray):
        picture = Picture(picture.shape[1], picture.shape[0], [(picture, picture.strides[0])])
    size = picture[:2] if isinstance(picture, Picture) else picture.shape[:1:-1]
    out = torch.empty(1, channels, height, width, dtype=dtype)
    display = Display(*size, 1, orientation or Orientation(), 2)
    writer = ClipWriter(display, [0], out, framing or Framing("stretch"))
    if isinstance(picture, Picture):
        write_picture(library(), picture, Look().native(), [0], [writer.native])
    else:
        writer.write([0], picture)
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


def upright(picture, turn):
    planes = torch.from_numpy(picture).permute((2, 1, 0) if turn.transposed else (2, 0, 1))
    return planes.flip([2] * turn.mirror_x + [1] * turn.mirror_y)[None]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 700), sides, st.integers(2, 300), sides, orientations, st.booleans())
def test_bicubic_is_torchs(isa, source_width, source_height, width, height, turn, hard_edges):
    picture = noise(source_width, source_height)
    picture = picture // 128 * 255 if hard_edges else picture
    want = F.interpolate(upright(picture, turn), (height, width), mode="bicubic", antialias=True)
    assert torch.equal(draw(picture, width, height, Framing("stretch", interpolation="bicubic"), turn), want)


def by_definition(planes, size, interpolation):
    """Resizes the last axis, in doubles."""
    source = planes.shape[-1]
    if interpolation == "area":
        return F.interpolate(planes[0].repeat_interleave(size, -1), size, mode="area")[None]  # not rounded
    if interpolation == "nearest":
        return planes[..., (2 * torch.arange(size) + 1) * source // (2 * size)]
    pixel, output = (torch.arange(count).double() + 0.5 for count in (source, size))
    at = (pixel[:, None] - output * source / size) / max(source / size, 1)
    weights = at.sinc() * (at / 3).sinc() * (at.abs() < 3)
    return (planes @ (weights / weights.sum(0))).round().clamp(0, 255)


@pytest.mark.parametrize("interpolation", ["lanczos", "area", "nearest"])
@settings(max_examples=40)
@given(sides, sides, sides, sides, orientations)
def test_other_filters_follow_their_definitions(
    interpolation, source_width, source_height, width, height, turn
):
    picture = noise(source_width, source_height)
    across = by_definition(upright(picture, turn).double(), width, interpolation)
    want = by_definition(across.mT, height, interpolation).mT
    error = (draw(picture, width, height, Framing("stretch", interpolation=interpolation), turn) - want).abs()
    # Where the first pass rounds two neighbours the other way, Lanczos magnifies it.
    assert error.max() <= {"lanczos": 2, "area": 1, "nearest": 0}[interpolation]
    assert (error > 1).sum() <= error.numel() / 1000


@given(st.integers(20, 400), st.integers(10, 75), sides, sides, framings, orientations)
def test_a_crop_is_part_of_the_scaled_picture(source_width, source_height, width, height, framing, turn):
    picture = picture_of(yuv_noise(source_width, 2 * source_height))
    across, down = framing.spans(Display(*picture[:2], 1, turn, 2), width, height)
    whole = draw(
        picture, across.scaled, down.scaled, Framing("stretch", interpolation=framing.interpolation), turn
    )
    want = whole.narrow(2, down.offset, height).narrow(3, across.offset, width).flip([3] * framing.flip)
    assert torch.equal(draw(picture, width, height, framing, turn), want)


def test_zoom_is_a_share_of_the_area():
    display = Display(1600, 900, 1, Orientation(), 2)
    assert Framing(zoom=0.25).spans(display, 90, 90) == ((320, 115, 90), (180, 45, 90))
    assert Framing("stretch", anchor=(0, 0.999), zoom=0.25).spans(display, 90, 90) == (
        (180, 0, 90),
        (180, 90, 90),
    )
    for zoom in (0, 1.1, float("nan")):
        with pytest.raises(ValueError, match="zoom must be"):
            Framing(zoom=zoom).native()


@given(sides, sides, st.sampled_from([1, 4 / 3, 10 / 11]), sides, sides, framings, orientations)
def test_a_partner_shows_the_same_region(
    source_width, source_height, pixel_aspect, width, height, framing, turn
):
    video, partner = (
        Display(source_width, source_height, pixel_aspect, turn, 2),
        Display(854, 480, 1, Orientation(), 2),
    )
    assert replace(framing, aspect=video.aspect).spans(partner, width, height) == framing.spans(
        video, width, height
    )


@given(sides, sides, sides, sides, framings, orientations)
def test_a_mask_is_the_luma_of_the_nearest_pixel(source_width, source_height, width, height, framing, turn):
    for picture in (
        noise(source_width, source_height),
        picture_of(yuv_noise(source_width, 2 * source_height)),
    ):
        rgb = draw(picture, width, height, replace(framing, interpolation="nearest"), turn)
        luma = (rgb * torch.tensor([0.299, 0.587, 0.114])[:, None, None]).sum(1, keepdim=True)
        assert (draw(picture, width, height, framing, turn, channels=1) - luma).abs().max() < 0.51


@pytest.mark.parametrize(
    "format", ["gray", "gray16le", "monob", "rgb24", "rgba", "yuv420p", "yuv444p", "yuv420p10le", "pal8"]
)
@pytest.mark.parametrize("height", [16, 17])
def test_masks_are_black_and_white(format, height):
    white = noise(32, height)[..., 0] // 128
    if format == "pal8":
        palette = np.full((256, 4), 255, np.uint8)
        palette[0, 1:] = 0
        frame = av.VideoFrame.from_ndarray((white, palette), "pal8")
    else:
        frame = av.VideoFrame.from_ndarray(np.dstack([255 * white] * 3), "rgb24").reformat(format=format)
    for dtype, top in ((torch.uint8, 255), (torch.bfloat16, 1)):
        mask = draw(picture_of(frame, mask=True), 32, height, dtype=dtype, channels=1)
        assert mask[0, 0].tolist() == (top * white).tolist()


@given(sides, sides, sides, sides, framings, orientations)
def test_every_instruction_set_gives_the_same_bytes(
    source_width, source_height, width, height, framing, orientation
):
    for picture in (
        noise(source_width, source_height),
        picture_of(yuv_noise(source_width, 2 * source_height)),
    ):
        results = []
        for isa in cpu.supported_isas():
            cpu.set_active_isa(isa)
            results.append(draw(picture, width, height, framing, orientation))
        assert all(torch.equal(result, results[0]) for result in results)


@pytest.mark.parametrize("format", ["yuv420p", "yuv422p"])
@pytest.mark.parametrize("matrix", [1, 2, 6, 9])
@pytest.mark.parametrize("color_range", [1, 2])
def test_colour_is_converted_as_ffmpeg_does(isa, format, matrix, color_range):
    frame = yuv_noise(150, 64, format, matrix, color_range)
    image = picture_of(frame)
    assert image.format == format
    want = torch.from_numpy(frame.to_ndarray(format="rgb24")).permute(2, 0, 1)
    assert (draw(image, 150, 64)[0].int() - want).abs().max() <= LEVELS


def test_buffers_that_do_not_fit_are_refused():
    def writer(*shape):
        display, framing = pixels.Display(8, 8, 1, Orientation()), Framing().native()
        return pixels.Writer(display, framing, [0], np.empty(shape, np.uint8), None)

    for plane in ((bytes(8 * 24 - 1), 24), (bytes(999), 23)):
        with pytest.raises(ValueError, match="do not fit"):
            write_picture(library(), Picture(8, 8, [plane]), Look().native(), [0], [writer(1, 3, 4, 4)])
    for shape in ((1, 2, 4, 4), (2, 3, 4, 4)):
        with pytest.raises(ValueError, match="do not fit"):
            writer(*shape)
