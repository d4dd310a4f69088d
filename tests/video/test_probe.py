from fractions import Fraction
from pathlib import Path

import av
import pytest

from clipfeed import build_index, probe
from tests.media import remux, write_video
from tests.video.kinds import KINDS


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


def test_the_last_frame_keeps_a_changed_rate(made):
    assert probe(made("variable_rate.mp4")).duration == pytest.approx(4)


def test_keyframes_are_numbered_after_the_cut(made):
    assert probe(made("trimmed.mp4")).keyframes == [24 - 15]


@pytest.mark.parametrize(
    "name,codec", [("a.mp4", "libx264"), ("a.mp4", "libx265"), ("a.ts", "libx264"), ("a.mkv", "libx264")]
)
def test_pixel_aspect_and_hdr(tmp_path, name, codec):
    options = {"sample_aspect_ratio": Fraction(3, 2), "colorspace": 9, "color_primaries": 9, "color_trc": 18}
    info = probe(write_video(tmp_path / name, 3, 64, 64, codec=codec, **options))
    assert (info.width, info.height, info.aspect, info.hdr) == (64, 64, 1.5, True)


def lasting(ticks):
    def edit(packets):
        max(packets, key=lambda packet: packet.pts).duration *= ticks
        return packets

    return edit


@pytest.mark.parametrize("params", ["bframes=0", "bframes=3"])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv"])
def test_a_pause_before_the_last_frame_counts_once(tmp_path, suffix, params):
    options = {"use_editlist": "0"} if suffix == ".mp4" else None
    path = write_video(tmp_path / f"a{suffix}", 21, ticks=[*range(20), 99], params=params, muxer=options)
    assert probe(path).duration == pytest.approx(4)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_held_last_frame_counts(tmp_path, suffix):
    if suffix == ".mkv" and av.__version__.startswith("17."):
        pytest.skip("this muxer does not write the last frame's duration")
    source = write_video(tmp_path / "source.mp4", 10, params="bframes=0")
    assert probe(remux(source, tmp_path / f"a{suffix}", edit=lasting(41))).duration == pytest.approx(2)


@pytest.mark.parametrize("codec,pix_fmt,delay", [("gif", "rgb8", "300"), ("apng", "rgb24", "3")])
def test_an_animations_last_delay_counts(tmp_path, codec, pix_fmt, delay):
    options = {"codec": codec, "pix_fmt": pix_fmt, "muxer": {"final_delay": delay}}
    assert probe(write_video(tmp_path / f"a.{codec}", 10, fps=10, **options)).duration == pytest.approx(3.9)


@pytest.mark.parametrize("suffix,duration", [(".ts", 1.6), (".mpg", 1.6), (".mkv", 1001.6)])
def test_a_clock_jump_is_closed_in_mpegs_streams(tmp_path, suffix, duration):
    ticks = [*range(20), *range(25020, 25040)]
    options = {"codec": "mpeg2video", "width": 320, "height": 240, "qmax": 2}
    info = probe(write_video(tmp_path / f"a{suffix}", 40, ticks=ticks, **options))
    assert (info.duration, info.times[-1]) == pytest.approx((duration, duration - 0.04))


@pytest.mark.filterwarnings("ignore:.*were left out")
def test_every_kind_has_a_suffix_that_is_looked_for(tmp_path):
    names = {f"{suffix[1:]}{suffix}" for suffix in (Path(name).suffix for name in KINDS)}
    for name in names:
        (tmp_path / name).touch()
    assert {key for key, _ in build_index(tmp_path).rejected} == names
