"""Sound from bad bytes and from afar."""

import random
from contextlib import suppress

import numpy as np
import pytest

from clipfeed import StorageError, VideoError, probe
from clipfeed.media.audio import describe_sound, read_sound
from clipfeed.media.containers import joins, open_video
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import MemorySource
from tests.media import write_video
from tests.servers import serve_http
from tests.sounds import repeat, write_sound
from tests.video.boxes import patch

FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}


def describe(path):
    with open_source(path) as source:
        return describe_sound(source)[0]


def read(place, sound, start, seconds=1, size=None):
    out = np.empty((1, 8000 * seconds), "f4")
    with open_source(place, size=size) as source:
        read_sound(source, sound, [start], [out], 8000)
    return out


def test_files_without_sound_are_refused(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.mp3").write_text("no sound here\n" * 99)
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile real.wav\n")
    write_sound(tmp_path / "real.wav", "pcm_s16le", seconds=1, video=None)
    write_video(tmp_path / "mute.mp4")
    causes = {"empty.wav": "empty", "text.mp3": "not sound", "list.m4a": "not sound", "mute.mp4": "no audio"}
    for name, cause in causes.items():
        with pytest.raises(VideoError, match=f"{name}: .*{cause}"):
            describe(tmp_path / name)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("flac", "flac"),
        ("opus", "libopus"),
        ("mka", "aac"),
        ("m4a", "aac"),
        ("mp3", "libmp3lame"),
        ("aiff", "pcm_s16be"),
        ("caf", "pcm_s16le"),
        ("w64", "pcm_s16le"),
        ("au", "pcm_s16be"),
        ("wv", "wavpack"),
        ("tta", "tta"),
    ],
)
def test_a_truncated_file_is_refused(tmp_path, suffix, codec):
    muxer = {"movflags": "faststart"} if suffix == "m4a" else None
    path = write_sound(tmp_path / f"a.{suffix}", codec, 16000, seconds=6, video=None, muxer=muxer)
    sound = describe(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(VideoError, match=f"a.{suffix}: .*truncated"):
        describe(path)
    with pytest.raises(VideoError, match=f"a.{suffix}: .*(truncated|damaged)"):
        read(path, sound, 4.5)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_damage_spoils_only_the_windows_near_it(tmp_path, suffix):
    def damage(packets):
        packets[140].update(b"\x21" * packets[140].size)  # at 3 s
        return packets

    path = write_sound(tmp_path / f"a.{suffix}", seconds=6, edit=damage)
    sound = describe(path)
    with pytest.raises(VideoError, match=f"a.{suffix}: its sound is damaged near 3 s"):
        read(path, sound, 2.5)
    assert read(path, sound, 1.9).any() and read(path, sound, 3.6).any()


def test_a_damaged_audio_header_spares_the_video(tmp_path):
    path = write_sound(tmp_path / "a.mp4", seconds=2, muxer=FRAGMENTS)
    patch(path, b"mdhd", lambda body: body.replace((48000).to_bytes(4, "big"), bytes(4)))
    assert probe(path).num_frames == 50
    with open_video(path) as video, pytest.raises(VideoError, match="no timescale"):
        read(path, video.sound, 0)


def test_sound_after_a_restart_that_no_picture_shares_is_refused(tmp_path):
    part = write_sound(tmp_path / "part.ts", seconds=3)
    later = write_sound(tmp_path / "later.ts", seconds=3, delay=-3.08)
    (path := tmp_path / "a.ts").write_bytes(part.read_bytes() + later.read_bytes())
    sound = describe(path)
    assert np.array_equal(read(path, sound, 1), read(part, describe(part), 1))
    with pytest.raises(VideoError, match="clock restarts"):
        read(path, sound, 4)


def test_sound_after_countless_joins_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(joins, "_MOST_JOINS", 1)
    part = write_sound(tmp_path / "part.ts", seconds=3)
    (path := tmp_path / "a.ts").write_bytes(part.read_bytes() * 3)
    sound = describe(path)
    assert np.array_equal(read(path, sound, 1), read(part, describe(part), 1))
    with pytest.raises(VideoError, match="clock restarts"):
        read(path, sound, 4)


def test_the_stored_bytes_keep_their_meaning(tmp_path):
    path = write_sound(tmp_path / "a.wav", "pcm_s16le", 8000, "mono", 2, video=None)
    # Version 1; no header; the last timestamp and offset; bytes a second; time 0 is at 0.5 s.
    stored = bytes.fromhex(
        "01" + "00" * 16 + "003c000000000000 0000010000000000 00007a46 01000000" + "00" * 14 + "e03f"
    )
    assert np.array_equal(read(path, stored, 0), read(path, describe(path), 0.5))
    for bad, cause in [(b"\3" + stored[1:], "later release"), (stored[:-3], "index is damaged")]:
        with pytest.raises(VideoError, match=cause):
            read(path, bad, 0)


KINDS = [
    ("mp4", "aac", None),
    ("mp4", "aac", FRAGMENTS),
    ("mov", "pcm_s16le", None),
    ("mkv", "libopus", None),
    ("ts", "aac", None),
    ("flv", "aac", None),
]


@pytest.mark.parametrize(("suffix", "codec", "muxer"), KINDS)
def test_any_bytes_give_sound_or_an_error(tmp_path, suffix, codec, muxer):
    path = write_sound(tmp_path / f"a.{suffix}", codec, 8000, "mono", 3, muxer=muxer)
    sound, data, draw = describe(path), path.read_bytes(), random.Random(0)
    header = max(data.rfind(b"trak"), 0)
    for _ in range(60):
        changed = bytearray(data)
        for _ in range(4):
            changed[draw.randrange(header, len(data))] = draw.choice([0, 1, 127, 255])
        with suppress(VideoError):
            read(MemorySource(changed), sound, draw.uniform(0, 3))


@pytest.mark.parametrize(
    ("suffix", "codec", "muxer"),
    [
        *KINDS,
        ("avi", "libmp3lame", None),
        ("mp3", "libmp3lame", None),
        ("flac", "flac", None),
        ("opus", "libopus", None),
        ("wav", "pcm_s16le", None),
    ],
)
def test_a_remote_window_costs_few_requests_and_bytes(tmp_path, suffix, codec, muxer):
    video = None if suffix in ("mp3", "flac", "opus", "wav") else "mjpeg" if suffix == "avi" else "libx264"
    path = tmp_path / f"a.{suffix}"
    if suffix == "flac":  # its frames are numbered, so they cannot be repeated
        write_sound(path, codec, 8000, "mono", 200, video=None)
    else:  # Matroska keeps no decoding times
        repeat(
            write_sound(tmp_path / f"short.{suffix.replace('mkv', 'mp4')}", codec, seconds=2, video=video),
            path,
            100,
            muxer,
        )
    sound, size = describe(path), path.stat().st_size
    assert len(sound) < 2000
    with serve_http(tmp_path) as server:
        got = read(f"{server.url}/{path.name}", sound, 150, 5, size)
        assert got.any() and np.array_equal(got, read(path, sound, 150, 5))
        assert len(server.requests) <= 6 and server.bytes_sent < size / 15 + 250_000
        server.always = "503"
        with pytest.raises(StorageError):
            read(f"{server.url}/{path.name}", sound, 150, 5, size)


def test_arrays_that_cannot_be_filled_are_refused(tmp_path):
    path = write_sound(tmp_path / "a.wav", "pcm_s16le", seconds=1, video=None)
    for out in (np.zeros((1, 9)), np.zeros((9, 9), "f4")):
        with open_source(path) as source, pytest.raises(ValueError, match="float32"):
            read_sound(source, describe(path), [0], [out], 8000)
