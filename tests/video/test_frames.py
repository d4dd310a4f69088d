"""Frame i is the i-th picture of a full FFmpeg decode, turned upright."""

import platform
import random
import struct
import zlib

import av
import numpy as np
import pytest
import torch
from PIL import Image

from clipfeed import VideoError, probe, read_clip
from clipfeed.media.containers import open_video
from clipfeed.media.containers.base import SlicedVideo
from clipfeed.media.decoders import cpu
from tests.media import decode_all, remux, write_image, write_video
from tests.video.boxes import set_matrix
from tests.video.kinds import H264_IN_MP4, KINDS, OTHER_H264_AND_HEVC, UNSLICED, joined
from tests.video.seams import decoders_of

# The kernel converts colour as FFmpeg does on x86; elsewhere FFmpeg rounds differently.
LEVELS = 0 if platform.machine() in ("x86_64", "AMD64") else 3


def windows(count):
    rng = random.Random(count)
    yield from (range(count), [0], [count - 1], [rng.randrange(count) for _ in range(5)])
    for start in range(1, count, 2):
        yield range(start, count, rng.choice([1, 1, 2, 3]))[: rng.choice([1, 3, 9])]


def distance(a, b):
    assert a.shape == b.shape
    return (a.int() - b.int()).abs()


def plain_frames(path):
    """Libraries differ in how they spread the colours of a lossy still."""
    if path.name in ("still.webp", "still.avif"):
        return torch.from_numpy(np.array(Image.open(path).convert("RGB"))).permute(2, 0, 1)[None]
    return decode_all(path)


@pytest.mark.parametrize("name", KINDS)
def test_every_window_matches_a_full_decode(made, name, capfd):
    path = made(name)
    want = plain_frames(path)
    capfd.readouterr()
    for turn, window in enumerate(windows(len(want))):
        strict = turn % 2 == 0 and name != "open_gop_cut.mp4"  # which refers to pictures that it lacks
        source = path.read_bytes() if turn % 3 == 0 else path
        clip = read_clip(source, window, decoder="pyav", strict=strict, as_coded=True)
        assert distance(clip, want[list(window)]).max() <= LEVELS, window
    corrected = distance(read_clip(path, range(len(want))), want).max() > LEVELS
    assert corrected == (name in ("interlaced.mp4", "hevc_hdr.mp4"))
    for outside in (len(want), -1):
        with pytest.raises(IndexError, match=name):
            read_clip(path, [0, outside])
    info = probe(path)
    assert (info.num_frames, 3, info.height, info.width) == want.shape and not info.truncated
    assert len(info.times) == len(want) and info.times[0] == 0 and (np.diff(info.times) > 0).all()
    with open_video(path) as video:
        assert isinstance(video, SlicedVideo) == (name not in UNSLICED)
        if name != "open_gop_cut.mp4":
            cpu.verify(video)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", H264_IN_MP4)
def test_decord_is_the_default_for_h264_in_mp4_and_probing_decodes_nothing(made, name, monkeypatch, capfd):
    path = made(name)
    want = decode_all(path)
    capfd.readouterr()
    monkeypatch.delattr(av, "open")
    assert probe(path).num_frames == len(want)
    for window in windows(len(want)):
        assert distance(read_clip(path, window), want[list(window)]).max() <= LEVELS, window
        assert decoders_of(path, window) == {"decord"}
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", OTHER_H264_AND_HEVC)
def test_decord_reads_other_slices_on_request(made, name):
    want = decode_all(made(name))
    for window in windows(len(want)):
        clip = read_clip(made(name), window, decoder="decord", as_coded=True)
        # Its FFmpeg converts these formats in its own way, so we ask only that each be the right picture.
        nearest = [int(distance(frame.expand_as(want), want).sum((1, 2, 3)).argmin()) for frame in clip]
        assert nearest == list(window)


@pytest.mark.parametrize("name", ["av1.mp4", "h264.avi", "hevc_radl.mp4", "animation.gif"])
def test_decord_is_refused_where_it_would_be_wrong(made, name):
    with pytest.raises(VideoError, match=f"{name}: decord cannot read it exactly"):
        read_clip(made(name), range(30), decoder="decord")


@pytest.mark.parametrize(
    "matrix,upright",
    [
        ((-1, 0, 0, 1), lambda clip: clip.flip(3)),
        ((1, 0, 0, -1), lambda clip: clip.flip(2)),
        ((0, 1, 1, 0), lambda clip: clip.transpose(2, 3)),
        ((0, -1, -1, 0), lambda clip: clip.transpose(2, 3).flip(2, 3)),
        ((0, -1, 1, 0), lambda clip: clip.rot90(1, (2, 3))),
    ],
)
def test_mirrored_and_turned_video_comes_out_upright(tmp_path, matrix, upright):
    path = write_video(tmp_path / "a.mp4", 3)
    want = upright(read_clip(path, range(3)))
    set_matrix(path, *matrix)
    assert torch.equal(read_clip(path, range(3)), want)
    assert torch.equal(read_clip(remux(path, tmp_path / "a.mkv"), range(3)), want)


def with_exif(data, suffix, orientation, marker=b""):
    exif = marker + b"II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, orientation, 0)
    if suffix == ".jpg":
        return data[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 8) + b"Exif\0\0" + exif + data[2:]
    if suffix == ".png":
        chunk = struct.pack(">I", len(exif)) + b"eXIf" + exif + struct.pack(">I", zlib.crc32(b"eXIf" + exif))
        return data[:33] + chunk + data[33:]
    extended = b"VP8X" + struct.pack("<II", 10, 8) + (63).to_bytes(3, "little") + (47).to_bytes(3, "little")
    body = b"WEBP" + extended + data[12:] + b"EXIF" + struct.pack("<I", len(exif)) + exif
    return b"RIFF" + struct.pack("<I", len(body)) + body


@pytest.mark.parametrize(
    "suffix,marker",
    [(".jpg", b""), (".png", b""), (".webp", b""), (".png", b"Exif\0\0"), (".webp", b"Exif\0\0")],
)
def test_images_follow_their_exif_orientation(tmp_path, suffix, marker):
    data = write_image(tmp_path / f"a{suffix}").read_bytes()
    stored = read_clip(data, [0])
    turned = stored.transpose(2, 3)
    uprights = [
        stored,
        stored.flip(3),
        stored.flip(2, 3),
        stored.flip(2),
        turned,
        turned.flip(3),
        turned.flip(2, 3),
        turned.flip(2),
    ]
    for orientation, want in enumerate(uprights, 1):
        image = with_exif(data, suffix, orientation, marker)
        assert torch.equal(read_clip(image, [0]), want), orientation
        assert (probe(image).height, probe(image).width, probe(image).fps) == (*want.shape[2:], 0)


def test_what_follows_a_photo_is_no_frame(tmp_path, made):
    photo = with_exif(made("still.jpg").read_bytes(), ".jpg", 1)
    preview = write_image(tmp_path / "preview.jpg", seed=1).read_bytes()
    small = write_image(tmp_path / "small.jpg", 32, 24).read_bytes()
    assert torch.equal(read_clip(made("still.jpg").read_bytes() + small, [0]), read_clip(photo, [0]))
    assert probe(made("still.jpg").read_bytes() + small).num_frames == 1
    for trailer in (preview, preview * 5, made("plain.mp4").read_bytes()):
        assert probe(photo + trailer).num_frames == 1
        assert torch.equal(read_clip(photo + trailer, [0]), read_clip(photo, [0]))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_a_new_size_is_fitted_to_the_first(tmp_path, suffix):
    path = joined(tmp_path / f"a{suffix}", width=160, height=96)
    clip = read_clip(path, range(20, 40))
    assert torch.equal(clip[:4], read_clip(tmp_path / "0.h264", range(20, 24)))
    assert torch.equal(clip[4:], read_clip(tmp_path / "1.h264", range(16), width=64, height=48))
    assert torch.equal(read_clip(path, [39]), clip[-1:])


def test_a_still_image_needs_no_choice_of_decoder(made):
    assert torch.equal(read_clip(made("still.jpg"), [0], decoder="decord"), read_clip(made("still.jpg"), [0]))


def test_cover_art_is_not_the_video(tmp_path):
    def attach(container, _):
        container.add_attachment(
            "cover.png", "image/png", write_image(tmp_path / "cover.png", 128, 128).read_bytes()
        )

    info = probe(write_video(tmp_path / "a.mkv", prepare=attach))
    assert (info.num_frames, info.width) == (30, 64)
