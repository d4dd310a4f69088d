from fractions import Fraction

import pytest

from clipfeed import probe
from tests.media import write_video


@pytest.mark.parametrize(
    "name", ["plain.mp4", "fragments.mp4", "late_start.mp4", "h264.mkv", "h264.ts", "h264.avi", "av1.mp4"]
)
def test_rate_duration_and_keyframes(made, name):
    info = probe(made(name))
    assert (info.fps, info.duration, info.aspect) == pytest.approx((25, 1.6, info.width / info.height))
    assert info.keyframes == [0, 12, 24, 36] and not info.hdr
    assert info.times == pytest.approx([i / 25 for i in range(40)])


@pytest.mark.parametrize("name", ["still.jpg", "still.avif", "still.tiff"])
def test_a_still_image_has_no_rate(made, name):
    info = probe(made(name))
    assert (info.num_frames, info.fps, info.duration) == (1, 0, 0)


def test_rounded_timestamps_keep_their_rate(tmp_path):
    assert probe(write_video(tmp_path / "a.mkv", fps=Fraction(30000, 1001))).fps == pytest.approx(
        30000 / 1001
    )


def test_times_follow_a_variable_rate(made):
    assert probe(made("variable_rate.mp4")).times == pytest.approx(
        [(i + 3 * max(0, i - 20)) / 25 for i in range(40)]
    )


def test_keyframes_are_numbered_after_the_cut(made):
    assert probe(made("trimmed.mp4")).keyframes == [24 - 15]


@pytest.mark.parametrize(
    "name,codec", [("a.mp4", "libx264"), ("a.mp4", "libx265"), ("a.ts", "libx264"), ("a.mkv", "libx264")]
)
def test_pixel_aspect_and_hdr(tmp_path, name, codec):
    options = {"sample_aspect_ratio": Fraction(3, 2), "colorspace": 9, "color_primaries": 9, "color_trc": 18}
    info = probe(write_video(tmp_path / name, 3, 64, 64, codec=codec, **options))
    assert (info.width, info.height, info.aspect, info.hdr) == (64, 64, 1.5, True)
