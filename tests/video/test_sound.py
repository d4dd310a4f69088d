"""Windows of sound against a whole decode, and against the signal that was encoded."""

import struct
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

from clipfeed import VideoError
from clipfeed.media.audio import describe_sound, read_sound
from clipfeed.media.containers import open_video
from clipfeed.storage.opening import open_source
from tests.media import write_image, write_video
from tests.sounds import chirp, decode_sound, lag, repeat, stretch, write_sound, write_tones
from tests.video.boxes import patch

RATE = 16000
FRAGMENTS = {"movflags": "frag_keyframe+delay_moov+default_base_moof"}


def windows(path, starts, seconds=1, rate=RATE, channels=1, alone=False):
    with open_source(path) as source:
        if alone:
            sound, _ = describe_sound(source)
        else:
            with open_video(source) as video:
                sound = video.sound
        outs = np.full((len(starts), channels, round(seconds * rate)), np.nan, "f4")
        read_sound(source, sound, starts, list(outs), rate)
    return outs


def assert_like_whole(path, starts, rate=RATE, channels=1, alone=False, tolerance=1e-5, original=None):
    whole, offset = decode_sound(original or path, rate, channels)
    for start, got in zip(starts, windows(path, starts, 1, rate, channels, alone), strict=True):
        want = stretch(whole, round((start - offset) * rate), rate)
        assert np.abs(got - want).max() <= tolerance, start


WITH_VIDEO = [
    ("mp4", "aac", 44100, {}),
    ("mp4", "aac", 8000, {"delay": 0.4}),
    ("mp4", "aac", 48000, {"muxer": FRAGMENTS}),
    ("mp4", "aac", 48000, {"muxer": {"movflags": "delay_moov+separate_moof", "frag_duration": "100000"}}),
    ("mp4", "libopus", 48000, {}),
    ("mp4", "libmp3lame", 44100, {}),
    ("mp4", "flac", 48000, {}),
    ("mov", "pcm_s16le", 22050, {"delay": -0.32}),
    ("mov", "pcm_s24be", 96000, {"muxer": FRAGMENTS}),
    ("mov", "pcm_u8", 8000, {"layout": "mono"}),
    ("mov", "aac", 44100, {"video": "mjpeg", "delay": 0.2}),
    ("mkv", "aac", 44100, {}),
    ("mkv", "flac", 48000, {"delay": 0.2}),
    ("mkv", "libmp3lame", 48000, {"bit_rate": 32000}),
    ("mkv", "pcm_f32le", 44100, {"delay": -1}),
    ("webm", "libopus", 48000, {"video": "libvpx"}),
    ("webm", "vorbis", 44100, {"video": "libvpx"}),
    ("avi", "libmp3lame", 44100, {"video": "mjpeg"}),
    ("avi", "pcm_s16le", 44100, {"video": "mpeg4"}),
    ("ts", "aac", 44100, {"delay": 0.2}),
    ("ts", "libmp3lame", 48000, {}),
    ("ts", "libopus", 48000, {}),
    ("flv", "aac", 44100, {}),
    ("flv", "libmp3lame", 22050, {"delay": -0.4}),
    ("mpg", "mp2", 44100, {"video": "mpeg2video"}),
]
TOLERANCES = {"libopus": 1e-3, "mp2": 1e-4}  # MP2's decoder carries its rounding errors on, in 16 bits
STARTS = [5.32, 0, -0.48, 0.04, 1.6, 3.48, 6.4, -2, 30]


@pytest.mark.parametrize(("suffix", "codec", "rate", "options"), WITH_VIDEO)
def test_a_window_is_a_stretch_of_the_whole(tmp_path, suffix, codec, rate, options):
    path = write_sound(tmp_path / f"a.{suffix}", codec, rate, **options)
    assert_like_whole(path, STARTS, tolerance=TOLERANCES.get(codec, 1e-5))


ALONE = [
    ("wav", "pcm_s16le", 44100), ("flac", "flac", 44100), ("mp3", "libmp3lame", 44100), ("m4a", "aac", 44100),
    ("aac", "aac", 44100), ("ogg", "vorbis", 44100), ("opus", "libopus", 48000), ("mka", "libopus", 48000),
    ("oga", "flac", 8000), ("wav", "pcm_s24le", 44101), ("mp2", "mp2", 48000),
    ("aiff", "pcm_s16be", 44100), ("caf", "pcm_s16le", 44100), ("caf", "alac", 44100),
    ("au", "pcm_mulaw", 8000), ("wv", "wavpack", 44100), ("tta", "tta", 44100), ("voc", "pcm_s16le", 22050),
    ("sox", "pcm_s32le", 16000), ("latm", "aac", 48000), ("w64", "pcm_f32le", 48000),
]  # fmt: skip


@pytest.mark.parametrize(("suffix", "codec", "rate"), ALONE)
def test_a_file_of_its_own(tmp_path, suffix, codec, rate):
    path = write_sound(tmp_path / f"a.{suffix}", codec, rate, video=None)
    starts = STARTS if suffix == "m4a" else [*STARTS, 7.5]  # FFmpeg leaves AAC's last padding in
    assert_like_whole(path, starts, alone=True, tolerance=TOLERANCES.get(codec, 1e-5))
    with open_source(path) as source:
        assert describe_sound(source)[1] == pytest.approx(8, abs=0.05)


@pytest.mark.parametrize(("suffix", "codec", "rate"), [("ac3", "ac3", 44100), ("eac3", "eac3", 48000)])
def test_a_file_whose_decoder_makes_up_noise(tmp_path, suffix, codec, rate):
    path = write_sound(tmp_path / f"a.{suffix}", codec, rate, "mono", video=None)
    assert_like_whole(path, [*STARTS, 7.5], alone=True, tolerance=0.01)


@pytest.mark.parametrize("size", [0, 0x7FFFF024, 0x7FFFFFFF, 0x80000024, 0xFFFFFFFF], ids=hex)
def test_a_wav_that_was_written_to_a_pipe(tmp_path, size):
    whole = write_sound(tmp_path / "whole.wav", "pcm_s16le", video=None)
    data = bytearray(whole.read_bytes())
    struct.pack_into("<I", data, 4, size)
    struct.pack_into("<I", data, data.index(b"data") + 4, size if size in (0, 0xFFFFFFFF) else size - 36)
    (path := tmp_path / "a.wav").write_bytes(data)
    assert_like_whole(path, [0, 3.48, 7.5], alone=True, original=whole)


TAILS = {
    "zeros": bytes(3000),
    "ones": b"\xff" * 3000,
    "text": b"LYRICSBEGIN" + b"la " * 99 + b"LYRICS200",
    "tag": b"TAG" + bytes(125),
    "cover": b"APETAGEX" + np.random.default_rng(0).bytes(60_000),
}


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "libmp3lame"), ("aac", "aac"), ("ac3", "ac3")])
@pytest.mark.parametrize("seconds", [1, 5])
def test_bytes_after_the_last_frame(tmp_path, suffix, codec, tail, seconds):
    whole = write_sound(tmp_path / f"whole.{suffix}", codec, seconds=seconds, video=None)
    (path := tmp_path / f"a.{suffix}").write_bytes(whole.read_bytes() + TAILS[tail])
    got, want = (windows(x, [0, seconds - 0.5], alone=True) for x in (path, whole))
    assert want[1].any() and np.array_equal(got[..., : RATE // 2], want[..., : RATE // 2])
    assert not got[1, :, RATE * 6 // 10 :].any()


@pytest.mark.parametrize(
    ("suffix", "muxer"), [("mkv", {"default_mode": "passthrough"}), ("mp4", None), ("mov", FRAGMENTS)]
)
@pytest.mark.parametrize(("default", "pitch"), [((), 300), ((2,), 900), ((1, 2), 600)])
def test_the_default_track_is_heard(tmp_path, suffix, muxer, default, pitch):
    path = write_tones(tmp_path / f"a.{suffix}", [300, 600, 900], default=default, muxer=muxer)
    assert np.abs(np.fft.rfft(windows(path, [0.5])[0, 0])).argmax() == pitch


@pytest.mark.parametrize("layout", ["mono", "stereo", "5.1", "7.1"])
@pytest.mark.parametrize("channels", [1, 2])
def test_a_mix_keeps_the_level(tmp_path, layout, channels):
    path = write_tones(tmp_path / "a.mkv", [440], "flac", layout)
    assert windows(path, [0.5], channels=channels)[0].max(1) == pytest.approx([0.9] * channels, abs=0.001)


def dts_frame(noise):
    """Eight blocks of 32 samples at 48 kHz, of one channel with one band. PyAV has no encoder for it."""
    header = [(0x7FFE8001, 32), (1, 1), (31, 5), (0, 1), (7, 7), (511, 14), (0, 6), (13, 4), (15, 5), (0, 9)]
    header += [(0, 1), (0, 2), (0, 2), (7, 4), (0, 2), (0, 3), (0, 6)]
    coding = [(0, 4), (0, 3), (0, 5), (1, 5), (0, 3), (0, 2), (5, 3), (6, 3), (2**24 - 1, 24)]
    bands = [(0, 2), (0, 3), (0, 2), (11, 5), (0, 5), (45, 6)]
    samples = [(int(x), 8) for x in noise.integers(0, 256, 8)]
    bits = "".join(f"{value:0{size}b}" for value, size in [*header, *coding, *bands, *samples, (0xFFFF, 16)])
    size = -(-len(bits) // 8)
    return int(bits.ljust(8 * size, "0"), 2).to_bytes(size, "big") + noise.bytes(512 - size)


def test_dts_in_a_transport_stream(tmp_path):
    """Its type is not one that FFmpeg knows, so only its packets tell."""
    noise = np.random.default_rng(0)
    (bare := tmp_path / "a.dts").write_bytes(b"".join(dts_frame(noise) for _ in range(1500)))
    video = write_video(tmp_path / "a.mp4", 200)
    path = repeat(bare, tmp_path / "a.ts", 1, {"pes_payload_size": "0"}, video)
    assert windows(path, [1]).any()
    assert_like_whole(path, [0, 1.6, 5.32])
    assert_like_whole(bare, [0, 1.6, 5.32], alone=True)


def test_adpcm_does_not_drift(tmp_path):
    path = write_sound(tmp_path / "a.wav", "adpcm_ms", 44100, "mono", video=None)
    assert_like_whole(path, STARTS, alone=True)


def test_an_mp3_without_a_header(tmp_path):
    path = write_sound(tmp_path / "a.mp3", "libmp3lame", seconds=4, video=None, muxer={"write_xing": "0"})
    assert_like_whole(path, [0, 2.6], alone=True)


@pytest.mark.parametrize("suffix", ["m4a", "mka", "mp4"])
def test_time_0_of_a_separate_file(tmp_path, suffix):
    is_video = suffix == "mp4"
    path = write_sound(
        tmp_path / f"a.{suffix}",
        "flac" if suffix == "mka" else "alac",
        layout="mono",
        seconds=3,
        delay=0.4,
        video="libx264" * is_video,
    )
    assert lag(windows(path, [1], alone=True)[0, 0], 1 - 0.4 * is_video, RATE) == 0


@pytest.mark.parametrize("layout", ["mono", "stereo", "5.1"])
@pytest.mark.parametrize(("channels", "rate"), [(1, 48000), (2, 44100), (6, 96000)])
def test_channels_and_rates(tmp_path, layout, channels, rate):
    path = write_sound(tmp_path / "a.mkv", "flac", 48000, layout, seconds=4)
    assert_like_whole(path, [0, 2.52, 3.4], rate, channels)


@pytest.mark.parametrize("delay", [0, 1.2, -1.2])
@pytest.mark.parametrize(
    ("suffix", "codec"), [("mp4", "aac"), ("webm", "libopus"), ("mkv", "libmp3lame"), ("ts", "aac")]
)
def test_sound_is_on_the_clock_of_the_frames(tmp_path, suffix, codec, delay):
    ticks = [tick for tick in range(125) if tick % 7 < 3]
    video = "libvpx" if suffix == "webm" else "libx264"
    path = write_sound(
        tmp_path / f"a.{suffix}", codec, 48000, "mono", 5, delay=delay, video=video, ticks=ticks
    )
    with open_video(path) as opened:
        start = opened.info.times[26]
    early, got, late = windows(path, [delay - 1.1, start, delay + 5.1])[:, 0]
    assert abs(lag(got, ticks[26] / 25 - delay, RATE)) <= 0.001
    assert not early.any() and not late.any()


def test_sound_goes_on_from_the_tables_into_fragments(tmp_path):
    """The muxer leaves a gap after the first packet, which a plain decode would close."""
    path = write_sound(tmp_path / "a.mp4", layout="mono", seconds=3, muxer={"movflags": "frag_keyframe"})
    assert [
        lag(got, start, RATE) for start, got in zip((0, 1.5), windows(path, [0, 1.5])[:, 0], strict=True)
    ] == [0, 0]


def set_edits(path, old_begin, *edits):
    """Of the track whose edit starts at `old_begin`. Each is milliseconds and the first tick, or -1."""
    data = path.read_bytes()
    (timescale,) = struct.unpack_from(">I", data, data.index(b"mvhd") + 16)
    entries = (struct.pack(">IiI", length * timescale // 1000, first, 1 << 16) for length, first in edits)
    new = struct.pack(">II", 0, len(edits)) + b"".join(entries)
    patch(path, b"elst", lambda body: new if int.from_bytes(body[12:16], "big") == old_begin else body)


def test_the_videos_edit_list_takes_the_sound_along(tmp_path):
    path = write_sound(tmp_path / "a.mp4", layout="mono", video="libvpx-vp9")
    # Two stretches, each after a pause, whose first frames come 20 ms after their starts.
    set_edits(path, 0, (1000, -1), (2000, 12800 * 3 - 256), (1000, -1), (2000, 12800 - 256))
    got = windows(path, [1.5])[0, 0]
    assert [lag(got[: RATE // 2], 2.52, RATE), lag(got[RATE // 2 :], 4.02, RATE)] == [0, 0]


@pytest.mark.parametrize("video", ["libvpx-vp9", "mpeg4"], ids=["parsed", "demuxed"])
def test_the_sounds_own_edit_list(tmp_path, video):
    path = write_sound(tmp_path / "a.mp4", layout="mono", seconds=6, video=video)
    set_edits(path, 1024, (250, -1), (500, 1024 + 5 * 48000), (250, -1), (500, 1024 + 48000))
    times = np.arange(2 * RATE) / RATE
    first, second = (times >= 0.25) & (times < 0.75), (times >= 1) & (times < 1.5)
    got = windows(path, [0], 2)[0, 0]
    assert not got[~(first | second)].any()
    assert np.abs(got - chirp(times + 4.75) * first - chirp(times) * second).mean() < 0.002


def test_an_edit_of_no_length_is_not_heard_and_countless_edits_are_refused(tmp_path):
    path = write_sound(tmp_path / "a.mp4", layout="mono", seconds=2, video="mpeg4")
    plain, data = windows(path, [0.5]), path.read_bytes()
    set_edits(path, 1024, (0, 1024), (2000, 1024))
    assert np.array_equal(windows(path, [0.5]), plain)
    path.write_bytes(data)
    set_edits(path, 1024, *[(1, 1024)] * 2000)
    with pytest.raises(VideoError, match="limit of 256 edits"):
        windows(path, [0.5])


def test_apples_tag_for_the_encoders_delay(tmp_path):
    path = write_sound(tmp_path / "a.m4a", layout="mono", seconds=2, video=None, muxer={"use_editlist": "0"})
    patch(path, b"udta", lambda body: body + b"\0\0\0\x2c----iTunSMPB 00000000 00000400 00000000")
    assert lag(windows(path, [0.5], alone=True)[0, 0], 0.5, RATE) == 0


def shifted(move):
    """Moves each packet by the seconds that `move` gives for its number and time."""

    def edit(packets):
        for number, packet in enumerate(packets):
            shift = round(Fraction(move(number, packet.pts * packet.time_base)) / packet.time_base)
            packet.pts = packet.dts = packet.pts + shift
        return packets

    return edit


@pytest.mark.parametrize(
    ("suffix", "codec", "rate"), [("mp4", "aac", 22050), ("mkv", "flac", 48000), ("flv", "aac", 22050)]
)
@pytest.mark.parametrize("kind", ["random", "alternating", "slow"])
def test_wobble_means_contiguous_samples(tmp_path, suffix, codec, rate, kind):
    random = np.random.default_rng(0)
    move = {
        "random": lambda number, time: random.uniform(-0.02, 0.02) * (number > 2),
        "alternating": lambda number, time: 0.02 * (-1) ** number * (number > 2),
        "slow": lambda number, time: 0.02 * np.sin(5 * float(time)) * (number > 2),
    }[kind]
    steady = write_sound(tmp_path / f"steady.{suffix}", codec, rate, "mono")
    path = write_sound(tmp_path / f"a.{suffix}", codec, rate, "mono", edit=shifted(move))
    assert_like_whole(path, [0, 1.6, 3.48, 5.32], original=steady)


@pytest.mark.parametrize("gap", [0.012, 0.3, 3])
@pytest.mark.parametrize(
    ("suffix", "muxer"), [("mkv", None), ("mp4", None), ("mp4", FRAGMENTS), ("flv", None)]
)
def test_a_gap_is_silent_and_what_follows_is_in_time(tmp_path, suffix, muxer, gap):
    edit = shifted(lambda number, time: gap * (time > 2.04))
    path = write_sound(tmp_path / f"a.{suffix}", layout="mono", seconds=5, edit=edit, muxer=muxer)
    across = windows(path, [1.048], gap + 2)[0, 0]
    assert abs(lag(across[:RATE], 1.048, RATE)) <= 0.001
    assert not across[RATE + 48 : -RATE - 48].any()
    assert abs(lag(across[-RATE:], 2.048, RATE)) <= 0.001
    assert abs(lag(windows(path, [3.5 + gap])[0, 0], 3.5, RATE)) <= 0.001


def test_rate_and_layout_may_change(tmp_path):
    parts = [
        write_sound(tmp_path / f"{rate}.ts", "aac", rate, layout, 3, muxer={"output_ts_offset": str(offset)})
        for rate, layout, offset in [(48000, "mono", 1), (32000, "stereo", 4.2)]
    ]
    (path := tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    got = windows(path, [2], 3, channels=2)[0, 0]
    assert abs(lag(got[:RATE], 2, RATE)) <= 0.001
    assert np.abs(got[-RATE:] - chirp(0.8 + np.arange(RATE) / RATE)).max() < 0.05


def test_a_jump_of_the_clock_is_closed_for_the_sound_too(tmp_path):
    parts = [
        write_sound(tmp_path / f"{at}.ts", layout="mono", seconds=3, muxer={"output_ts_offset": str(at)})
        for at in (1, 100)
    ]
    (path := tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert [lag(got, 1, RATE) for got in windows(path, [1, 4])[:, 0]] == [0, 0]


def joined(folder, offsets, suffix="ts", codec="aac", mute=(), **options):
    """Recordings of three seconds, whose clocks start at the `offsets`."""
    data = b""
    for number, offset in enumerate(offsets):
        muxer, edit = {"output_ts_offset": str(offset)}, (lambda _: []) if number in mute else None
        part = folder / f"{number}.{suffix}"
        data += write_sound(part, codec, 48000, "mono", 3, muxer=muxer, edit=edit, **options).read_bytes()
    (path := folder / f"a.{suffix}").write_bytes(data)
    return path


@pytest.mark.parametrize(
    "offsets", [(1, 1, 1), (1, 3.92, 6.84), (1, 3.6, 5), (30, 2, 500), (900, 1, 1), (1, 4, 1)], ids=str
)
@pytest.mark.parametrize(
    ("suffix", "codec", "options"),
    [("ts", "aac", {}), ("ts", "mp2", {"delay": -0.4}), ("mpg", "mp2", {"video": "mpeg2video"})],
)
def test_sound_stays_with_its_picture_across_joins(tmp_path, offsets, suffix, codec, options):
    path = joined(tmp_path, offsets, suffix, codec, **options)
    with open_video(path) as video:
        times = video.info.times
    assert len(times) == 225
    alone = windows(tmp_path / f"0.{suffix}", [0.2, 2], 0.5)[:, 0]
    for first in (0, 75, 150):
        for got, want, at in zip(
            windows(path, times[[first + 5, first + 50]], 0.5)[:, 0], alone, (0.2, 2), strict=True
        ):
            at -= options.get("delay", 0)
            assert got.any() and lag(got, at, RATE) == pytest.approx(lag(want, at, RATE), abs=0.001)


def test_a_window_across_a_restart(tmp_path):
    got = windows(joined(tmp_path, (1, 1)), [2.5])[0, 0]
    assert [lag(got[: RATE // 2], 2.5, RATE), lag(got[RATE // 2 :], 0, RATE)] == [0, 0]


@pytest.mark.parametrize("mute", [1, 2])
def test_a_joined_recording_without_sound_is_silent(tmp_path, mute):
    got = windows(joined(tmp_path, (1, 1, 1), mute=[mute]), [1, 4, 7])[:, 0]
    assert [x.any() for x in got] == [part != mute for part in range(3)]


def test_sound_that_outlasts_its_recording_gives_way_to_the_next(tmp_path):
    parts = [
        write_sound(
            tmp_path / f"{at}.ts",
            layout="mono",
            seconds=4,
            ticks=range(75),
            muxer={"output_ts_offset": str(at)},
        )
        for at in (1, 4)
    ]
    (path := tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    got = windows(path, [2, 3, 5])[:, 0]
    assert [lag(x, at, RATE) for x, at in zip(got, (2, 0, 2), strict=True)] == [0, 0, 0]


def test_no_track_is_silence(tmp_path):
    for path in (
        write_video(tmp_path / "a.mp4"),
        write_video(tmp_path / "a.mkv"),
        write_image(tmp_path / "a.png"),
    ):
        with open_video(path) as video:
            assert video.sound == b""
        assert not windows(path, [0]).any()


def test_threads_fill_views_of_a_batch(tmp_path):
    path = write_sound(tmp_path / "a.mp4", seconds=4)
    starts, batch = [0, 0.5, 1, 2.5], np.full((4, 2, 2 * RATE + 9), 7, "f4")
    with open_source(path) as source, open_video(source) as video, ThreadPoolExecutor(4) as pool:
        views = batch[:, :, : 2 * RATE : 2]
        list(
            pool.map(lambda start, out: read_sound(source, video.sound, [start], [out], RATE), starts, views)
        )
    assert np.array_equal(views, windows(path, starts, channels=2))
    assert (batch[:, :, 1::2] == 7).all() and (batch[:, :, 2 * RATE :] == 7).all()
