"""`read_clip`'s options."""

import io
from fractions import Fraction

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from clipfeed import read_clip
from clipfeed._native.clip import Job
from clipfeed.media.clip import PixelOptions, decode_into, job_decoders
from clipfeed.media.containers import open_video
from clipfeed.media.framing import Framing
from clipfeed.media.writer import ClipWriter
from tests.media import write_video


@pytest.fixture
def path(made):
    return made("plain.mp4")


def resized(clip, width, height):
    return F.interpolate(clip, (height, width), mode="bilinear", antialias=True)


def within_a_level(a, b):
    return a.shape == b.shape and (a.int() - b.int()).abs().max() <= 1


def test_sources_and_frame_sequences(path):
    want = read_clip(path, range(40))[[7, 2, 7, 39]]
    with path.open("rb") as file:
        for source in (
            str(path),
            path.read_bytes(),
            bytearray(path.read_bytes()),
            io.BytesIO(path.read_bytes()),
            file,
        ):
            assert torch.equal(read_clip(source, [7, 2, 7, 39]), want)
        assert not file.closed
    for frames in ((7, 2, 7, 39), np.array([7, 2, 7, 39]), torch.tensor([7, 2, 7, 39]), iter([7, 2, 7, 39])):
        assert torch.equal(read_clip(path, frames), want)
    assert read_clip(path, []).shape == (0, 3, 48, 64)


@pytest.mark.parametrize("name", ["plain.mp4", "quarter_turn.mp4", "half_turn.mov", "10bit.mp4"])
@pytest.mark.parametrize("flip", [False, True])
def test_crop_covers_then_centres_and_stretch_keeps_all(made, name, flip):
    whole = read_clip(made(name), [3])
    wide = whole.shape[3] > whole.shape[2]
    cropped = resized(whole, 28, 21)[..., 3:24] if wide else resized(whole, 21, 28)[..., 3:24, :]
    for fit, want in (("crop", cropped), ("stretch", resized(whole, 21, 21))):
        clip = read_clip(made(name), [3], width=21, height=21, fit=fit, flip=flip)
        assert within_a_level(clip, want.flip(3) if flip else want)


def test_wide_pixels_count_in_a_crop(tmp_path):
    path = write_video(tmp_path / "a.mp4", 1, sample_aspect_ratio=Fraction(3, 2))
    whole = read_clip(path, [0])
    assert whole.shape == (1, 3, 48, 64)
    assert within_a_level(read_clip(path, [0], width=48, height=48), resized(whole, 96, 48)[..., 24:72])
    assert read_clip(path, [0], height=24).shape == read_clip(path, [0], width=48).shape == (1, 3, 24, 48)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_layouts_and_floats(path, dtype):
    levels = read_clip(path, [1, 5], width=24, height=16)
    clip = read_clip(path, [1, 5], width=24, height=16, layout="CTHW", dtype=dtype)
    assert clip.is_contiguous()
    torch.testing.assert_close(clip, (levels.transpose(0, 1).double() / 127.5 - 1).to(dtype))


@pytest.mark.parametrize("interpolation", ["bicubic", "lanczos", "area"])
def test_interpolation_and_normalize(path, interpolation):
    size = {"width": 40, "height": 24, "interpolation": interpolation}
    levels = read_clip(path, [1, 5], **size)
    assert not torch.equal(levels, read_clip(path, [1, 5], width=40, height=24))
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    for source in (path, path.read_bytes()):  # by a native job, and by Python
        clip = read_clip(source, [1, 5], dtype=torch.float32, normalize=(mean, std), **size)
        torch.testing.assert_close(clip, (levels / 255 - mean) / std)
    assert torch.equal(read_clip(path, [1, 5], dtype=torch.float32, normalize=(0, 1), **size), levels / 255)


@pytest.mark.parametrize("decoder", ["decord", "pyav"])
def test_a_native_job_writes_a_mask(path, decoder):
    form, framing = (
        PixelOptions(dtype=torch.float32, normalize=(0.5, 0.1), decoder=decoder),
        Framing(zoom=0.5),
    )
    native, by_python = torch.empty(2, *form.shape(20, 12, 2, channels=1))
    job = Job(job_decoders(form, True), str(path), None, [([1, 5], framing.native())])
    job.write_to([native.numpy()], form.levels(mask=True))
    assert job.run()
    with open_video(path) as video:
        decode_into(video, [ClipWriter(video.display, [1, 5], by_python, framing)], form)
    assert torch.equal(native, by_python)
    assert 0 <= native.min() < native.max() <= 1


def test_out_is_filled_whatever_its_strides(path):
    batch = torch.zeros(2, 3, 16, 24, 3)
    slot = batch[1].permute(0, 3, 1, 2)
    assert read_clip(path, [4, 4, 9], out=slot) is slot
    assert torch.equal(slot, read_clip(path, [4, 4, 9], width=24, height=16, dtype=torch.float32))
    assert not batch[0].any()


@pytest.mark.parametrize(
    "options,message",
    [
        ({"fit": "pad"}, "fit must be"),
        ({"layout": "THWC"}, "layout must be"),
        ({"decoder": "opencv"}, "decoder must be"),
        ({"dtype": torch.int32}, "dtype must be"),
        ({"interpolation": "nearest"}, "interpolation must be"),
        ({"normalize": (0.5, 0.5)}, "needs a floating dtype"),
        ({"normalize": (0.5, 1e-9), "dtype": torch.float16}, "cannot hold"),
        *(({"normalize": bad}, "must be .mean, std") for bad in (True, "12", (0, 0), ([1, 2], 1), (0, 1, 2))),
        ({"device": "meta"}, "device must be"),
        ({"width": 0, "height": 8}, "must be positive"),
        ({"width": 10**6, "height": 10**6}, "limit"),
        ({"strict": True, "decoder": "decord"}, "needs PyAV"),
        ({"out": torch.zeros(2, 3, 8, 8)}, "out must be"),
    ],
)
def test_bad_options_are_named(path, options, message):
    with pytest.raises(ValueError, match=message):
        read_clip(path, [0], **options)


def test_bad_frames(path):
    with pytest.raises(TypeError):
        read_clip(path, [1.5])
    for frames in ([2**70], range(10**12)):
        with pytest.raises(IndexError):
            read_clip(path, frames)
    with pytest.raises(ValueError, match="past the limit of 16 GiB"):
        read_clip(path, [0] * 1000, width=8192, height=8192)
