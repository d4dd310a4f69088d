"""Pictures come out as their maker saw them: colours, fields, transparency and depth."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms, ImageFile

from clipfeed import LatentCache, VideoError, VideoLoader, probe, read_clip
from tests.media import decode_all, pictures, write_video
from tests.pictures import (
    BT2020,
    P3,
    STRIPES,
    colour_profile,
    hlg,
    in_gamut,
    pq,
    srgb_light,
    striped,
    stripes_of,
    write_heic,
    write_planes,
    yuv420,
)
from tests.video.boxes import set_matrix
from tests.video.test_frames import LEVELS, distance

X265 = {"x265-params": "log-level=none:lossless=1"}
CODECS = {
    "a.mp4": ("libx265", X265, 10),
    "a.hevc": ("libx265", X265, 10),
    "a.mkv": ("ffv1", None, 10),
    "a.mov": ("libx264", {"crf": "1"}, 8),
}


def write_hdr(path, transfer, colours=STRIPES, white=203):
    nits = white * in_gamut(srgb_light(colours), BT2020)
    codec, options, bits = CODECS[path.name]
    planes = yuv420(striped({16: pq, 18: hlg}[transfer](nits), height=64), bits)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer, "color_range": 1}
    return write_planes(path, [planes] * 3, "yuv420p10le" if bits > 8 else "yuv420p", codec, options, **tags)


def loaded(path, size=(64, 48), **options):
    return next(iter(VideoLoader(path, sizes=[size], frames=1, start="head", fit="stretch", **options)))[
        "video"
    ][0]


@pytest.mark.parametrize("transfer", [16, 18])
@pytest.mark.parametrize("name", CODECS)
def test_hdr_is_mapped_to_sdr(tmp_path, name, transfer):
    path = write_hdr(tmp_path / name, transfer)
    for clip in (
        read_clip(path, [0]),
        read_clip(path, [1], width=32, height=20, fit="stretch"),
        loaded(path),
    ):
        white, *colours = stripes_of(clip)
        assert abs(white - 241).max() <= 2 and abs(colours - STRIPES[1:]).max() <= (
            3 if name != "a.mov" else 12
        )
    assert distance(read_clip(path, range(3), as_coded=True), decode_all(path)).max() <= LEVELS


def test_highlights_keep_their_order_and_hue(tmp_path):
    colours = np.array([[255, 255, 255], [255, 128, 0], [180, 180, 180], [20, 20, 20]])
    white, orange, grey, dark = stripes_of(read_clip(write_hdr(tmp_path / "a.mp4", 16, colours, 1000), [0]))
    assert 255 >= white[0] > grey[0] > 241 and abs(dark - 52).max() <= 2
    assert orange[1] / orange[0] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(("primaries", "gamut"), [(9, BT2020), (12, P3)])
def test_a_wide_gamut_is_converted(tmp_path, primaries, gamut):
    planes = yuv420(striped(in_gamut((STRIPES / 255) ** 2.4, gamut) ** (1 / 2.4)), 10)
    path = write_planes(tmp_path / "a.mkv", [planes], "yuv420p10le", colorspace=9, color_primaries=primaries)
    assert abs(stripes_of(read_clip(path, [0])) - STRIPES).max() <= 3


def test_decord_is_refused_what_it_would_leave_wrong(tmp_path):
    path = write_hdr(tmp_path / "a.mov", 18)
    with pytest.raises(VideoError, match="decord cannot read it exactly"):
        read_clip(path, [0], decoder="decord")


@pytest.mark.parametrize("suffix", [".mp4", ".h264"])
@pytest.mark.parametrize(("size", "is_hd"), [((1280, 16), True), ((64, 48), False)])
def test_untagged_chooses_the_matrix_of_hd(tmp_path, size, is_hd, suffix):
    planes = yuv420(striped(STRIPES / 255, *size), 8, 0.2126, 0.0722)
    path = write_planes(tmp_path / f"a{suffix}", [planes] * 2, "yuv420p", "libx264", {"crf": "1"})
    assert abs(stripes_of(read_clip(path, [0])) - STRIPES).max() > 12
    for clip in (read_clip(path, [0], untagged="bt709"), loaded(path, untagged="bt709")):
        assert (abs(stripes_of(clip) - STRIPES).max() <= 4) == is_hd


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt", "options"),
    [
        ("a.mp4", "libx264", "yuv420p", {"x264-params": "tff=1", "crf": "5"}),
        ("a.h264", "libx264", "yuv420p", {"x264-params": "tff=1", "crf": "5"}),
        ("a.ts", "mpeg2video", "yuv420p", {"flags": "+ildct+ilme", "qmax": "2"}),
        ("a.mov", "prores_ks", "yuv422p10le", {"flags": "+ildct"}),
    ],
)
def test_fields_are_joined_and_frames_keep_their_numbers(tmp_path, name, codec, pix_fmt, options):
    """A bar moves eight pixels with each field."""
    scale, kind = (4, "<u2") if "10" in pix_fmt else (1, "u1")
    frames = []
    for number in range(6):
        luma = np.full((64, 128), 40 * scale, kind)
        for field in (0, 1):
            luma[field::2, 16 * number + 8 * field :][:, :16] = 200 * scale
        frames.append([luma, *[np.full((64 if scale > 1 else 32, 64), 128 * scale, kind)] * 2])
    path = write_planes(tmp_path / name, frames, pix_fmt, codec, options)
    clip, coded = (read_clip(path, range(6), as_coded=x)[:, 0].float() for x in (False, True))
    assert (coded[:, ::2] - coded[:, 1::2]).abs().mean() > 15 and (
        clip[:, ::2] - clip[:, 1::2]
    ).abs().mean() < 1
    assert [int((frame[30] > 128).int().argmax()) // 16 for frame in clip] == list(range(6))


def test_a_still_scene_loses_nothing_to_deinterlacing(tmp_path):
    luma = np.add.outer(np.arange(64) * 2, np.arange(64) // 8 * 9).astype("u1") + 20
    planes = [luma, *[np.full((32, 32), 128, "u1")] * 2]
    path = write_planes(
        tmp_path / "a.mp4", [planes] * 2, "yuv420p", "libx264", {"x264-params": "tff=1", "crf": "1"}
    )
    assert distance(read_clip(path, [1]), read_clip(path, [1], as_coded=True)).max() <= 2


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tiff", ".avif"])
def test_a_photos_profile_is_applied(tmp_path, suffix):
    stored = (255 * in_gamut(srgb_light(STRIPES), P3) ** (1 / 2.2)).round().astype("u1")
    Image.fromarray(striped(stored)).save(
        path := tmp_path / f"a{suffix}", icc_profile=colour_profile(P3), quality=100
    )
    for clip in (read_clip(path, [0]), read_clip(path, [0], width=64, height=48), loaded(path)):
        assert abs(stripes_of(clip) - STRIPES).max() <= 8
    assert abs(stripes_of(read_clip(path, [0], width=64, height=48, as_coded=True)) - stored).max() <= 3


@pytest.mark.parametrize(
    "profile",
    [ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), colour_profile(P3)[:150]],
    ids=["sRGB", "cut"],
)
def test_a_profile_of_srgb_or_a_broken_one_changes_nothing(tmp_path, profile):
    Image.fromarray(next(pictures(1, 64, 48))).save(path := tmp_path / "a.jpg", icc_profile=profile)
    assert torch.equal(loaded(path), read_clip(path, [0])) and torch.equal(
        loaded(path), loaded(path, as_coded=True)
    )


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tiff", "a.apng", "a.mkv"])
def test_what_is_transparent_lies_on_white(tmp_path, name):
    rgba, path = striped(np.array([[9, 9, 200, alpha] for alpha in (0, 64, 128, 255)], "u1")), tmp_path / name
    if name == "a.mkv":
        write_planes(path, [[rgba[..., [2, 1, 0, 3]]]] * 2, "bgra")
    else:
        more = (
            {"save_all": True, "append_images": [Image.fromarray(rgba[:, ::-1])]} if name == "a.apng" else {}
        )
        Image.fromarray(rgba).save(path, lossless=True, exact=True, **more)
    assert stripes_of(read_clip(path, [0])).tolist() == [
        [255] * 3,
        [193, 193, 241],
        [132, 132, 227],
        [9, 9, 200],
    ]
    assert stripes_of(read_clip(path, [0], as_coded=True)).tolist() == [[9, 9, 200]] * 4


DEPTHS = np.arange(64 * 64, dtype="<u2").reshape(64, 64)
DEEP = {
    "grey.png": lambda path: Image.fromarray(DEPTHS * 16).save(path),
    "grey.tiff": lambda path: Image.fromarray(DEPTHS * 16).save(path),
    "colour.png": lambda path: write_planes(
        path, [[np.stack([DEPTHS * 16] * 3, -1).astype(">u2")]], "rgb48be", "png"
    ),
    "a.mkv": lambda path: write_planes(path, [[DEPTHS * 16]] * 2, "gray16le"),
    "twelve.mkv": lambda path: write_planes(
        path, [[DEPTHS, *[np.full((32, 32), 2048, "<u2")] * 2]] * 2, "yuv420p12le", color_range=2
    ),
}


@pytest.mark.parametrize("name", DEEP)
def test_floats_keep_the_depth(tmp_path, name):
    DEEP[name](path := tmp_path / name)
    want = torch.from_numpy(DEPTHS.astype(float)) * (1 / 4095 if "twelve" in name else 16 / 65535)
    for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
        clip = read_clip(path, [0], dtype=dtype)
        torch.testing.assert_close(
            clip, (2 * want - 1).expand(1, 3, 64, 64).to(dtype), atol=1e-6, rtol=torch.finfo(dtype).eps
        )
    scaled = read_clip(path, [0], dtype=torch.float32, normalize=(0.25, 0.5))[0, 1]
    torch.testing.assert_close(scaled, (want.float() - 0.25) / 0.5)
    assert len(loaded(path, (64, 64), dtype=torch.float32, frame_cache=tmp_path / "frames").unique()) == 4096


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos", "area"])
@pytest.mark.parametrize("matrix", [(1, 0, 0, 1), (0, 1, -1, 0), (-1, 0, 0, 1)])
def test_deep_pictures_are_framed_as_others(tmp_path, isa, interpolation, matrix):
    path = set_matrix(write_video(tmp_path / "a.mp4", 2, 70, 46, pix_fmt="yuv444p10le"), *matrix)
    for size in ({"width": 21, "height": 30}, {"width": 100, "height": 51}):
        options = {"flip": True, "interpolation": interpolation, **size}
        deep = read_clip(path, [1], dtype=torch.float32, normalize=(0, 1), **options) * 255
        assert (deep - read_clip(path, [1], **options)).abs().mean() < 1


def test_a_heic_of_tiles(tmp_path):
    path = write_heic(tmp_path / "a.heic", [np.broadcast_to(colour, (64, 64, 3)) for colour in STRIPES], 4)
    assert (probe(path).width, probe(path).height) == (256, 64)
    assert abs(stripes_of(loaded(path)) - STRIPES).max() <= 4


def test_an_animated_webp(tmp_path):
    frames = [Image.fromarray(picture) for picture in pictures(4, 64, 48)]
    frames[0].save(
        path := tmp_path / "a.webp",
        save_all=True,
        append_images=frames[1:],
        duration=[40, 80, 0, 40],
        lossless=True,
    )
    info = probe(path)
    assert info.times.tolist() == pytest.approx([0, 0.04, 0.12, 0.22]) and info.duration == pytest.approx(
        0.26
    )
    assert np.array_equal(read_clip(path, [3, 1]).permute(0, 2, 3, 1), [frames[3], frames[1]])


@pytest.mark.parametrize(
    "options", [{"compression": "jpeg", "quality": 100}, {"compression": "tiff_lzw"}], ids=str
)
def test_tiffs_that_ffmpeg_would_leave_blank(tmp_path, options):
    Image.fromarray(striped(STRIPES.astype("u1"))).save(tmp_path / "a.tif", **options)
    assert abs(stripes_of(read_clip(tmp_path / "a.tif", [0])) - STRIPES).max() <= 3


def test_a_cut_image_is_refused_whatever_the_trainer_has_set(tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    Image.fromarray(next(pictures(1, 64, 48))).save(path := tmp_path / "a.png")
    with pytest.raises(VideoError, match="truncated"):
        read_clip(path.read_bytes()[:-100], [0])


@pytest.mark.parametrize("kept", ["frame_cache", "proxies"])
def test_renditions_follow_the_look(tmp_path, kept):
    path = write_hdr(tmp_path / "a.mp4", 18)
    for as_coded in (True, False, True):
        got = loaded(path, as_coded=as_coded, **{kept: tmp_path / "kept"})
        assert abs(stripes_of(got) - stripes_of(loaded(path, as_coded=as_coded))).max() <= 4


def test_only_latents_whose_pixels_change_are_encoded_again(tmp_path):
    """With `as_coded`, their keys are those of earlier releases."""
    (data := tmp_path / "data").mkdir()
    (
        write_hdr(data / "a.mp4", 18),
        write_video(data / "plain.mp4", 3),
        write_video(data / "fields.mp4", 3, height=64, params="tff=1"),
    )

    def cache(**options):
        return LatentCache(tmp_path / "cache", VideoLoader(data, sizes=[(8, 8)], frames=3, **options))

    assert cache(as_coded=True).encode_clips(lambda batch: {"z": batch["video"]}, encoder="same") == 3
    assert [cache(**options).missing()[0] for options in ({}, {"as_coded": True, "untagged": "bt709"})] == [
        2,
        0,
    ]
