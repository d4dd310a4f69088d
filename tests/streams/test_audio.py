"""The sound in a loader's batches. tests/video/test_sound.py tries the codecs and the clocks."""

import numpy as np
import pytest
import torch

from clipfeed import Audio, Dataset, VideoLoader, probe
from tests.index.common import build
from tests.index.test_partners import packed
from tests.index.test_upgrade import downgrade
from tests.media import write_image, write_video
from tests.servers import serve_http
from tests.sounds import decode_sound, lag, repeat, stretch, write_sound
from tests.streams import seams
from tests.streams.common import STREAMS, clips_of, loader_of, same
from tests.video.test_sound import set_edits

RATE = 8000
pytestmark = pytest.mark.filterwarnings("ignore:.*caption")


def assert_from_first_frame(clip, path, sound, samples, channels=1):
    whole, offset = decode_sound(sound, RATE, channels)
    start = probe(path).times[clip["frame_indices"][0]] - offset
    assert (
        np.abs(clip["audio"][:, :samples].numpy() - stretch(whole, round(start * RATE), samples)).max() < 1e-5
    )
    assert clip["has_audio"] and not clip["audio"][:, samples:].any()


@pytest.mark.parametrize(
    ("options", "seconds"), [({}, 0.2), ({"fps": 15}, 1 / 3), ({"stride": 3}, 0.6)], ids=str
)
def test_sound_starts_at_the_first_frame(data, options, seconds):
    for clip in clips_of(
        loader_of(data, audio=Audio(RATE, channels=2), clips_per_video=3, start="head", **options)
    ):
        assert clip["audio"].shape == (2, round(seconds * RATE)) and clip["audio"].dtype == torch.float32
        if clip["key"] == "3.mp4":
            assert not clip["has_audio"] and not clip["audio"].any()
        else:
            assert_from_first_frame(clip, data / clip["key"], data / clip["key"], round(seconds * RATE), 2)


def test_even_sampling_has_the_sound_of_its_range(data):
    (data / "m.csv").write_text("path,text,a,b\n0.mp4,x,0.4,1.6\n")
    (clip,) = clips_of(
        loader_of(data / "m.csv", None, {"segments": ("a", "b")}, sampling="even", start="head", batch_size=1)
    )
    assert clip["audio"].shape == (1, 9600)
    assert_from_first_frame(clip, data / "0.mp4", data / "0.mp4", 9600)


def test_clips_of_different_rates_are_padded(tmp_path):
    write_sound(tmp_path / "fast.mp4", seconds=1)
    write_video(tmp_path / "slow.mp4", 10, fps=10)
    (batch,) = loader_of(tmp_path, None, shuffle=False, start="head")
    assert batch["audio"].shape == (2, 1, RATE // 2) and batch["has_audio"].tolist() == [True, False]
    assert_from_first_frame(clips_of([batch])[0], tmp_path / "fast.mp4", tmp_path / "fast.mp4", RATE // 5)


def test_variable_rates_and_edit_lists(tmp_path):
    ticks = [tick for tick in range(75) if tick % 7 < 3]
    write_sound(tmp_path / "varied.mkv", "libopus", 48000, "mono", 3, ticks=ticks)
    edited = write_sound(tmp_path / "edited.mp4", layout="mono", seconds=4, video="libvpx-vp9")
    set_edits(edited, 0, (1000, 0), (1000, -1), (1000, 12800 * 2))
    for clip in clips_of(loader_of(tmp_path, None, frames=3, clips_per_video=6, start="head")):
        first = int(clip["frame_indices"][0])
        time = (ticks[first] if clip["key"] == "varied.mkv" else first + 25 * (first >= 25)) / 25
        assert abs(lag(clip["audio"][0, :300].numpy(), time, RATE)) <= 0.001


@pytest.mark.parametrize(
    ("kind", "remote"), [("folder", False), ("folder", True), ("tar", True), ("zip", False)]
)
def test_separate_files(tmp_path, kind, remote):
    (data := tmp_path / "data").mkdir()
    for name in ("a", "b", "lacks"):
        write_video(data / f"{name}.mp4")
    write_image(data / "still.png")
    sounds = {
        "a": write_sound(data / "a.wav", "pcm_s16le", seconds=2, video=None),
        "b": write_sound(data / "b.mp3", "libmp3lame", seconds=0.6, video=None),
    }
    source, _ = packed(data, kind)
    with serve_http(tmp_path) as server, pytest.warns(UserWarning, match=r"lacks\.\*"):
        loader = loader_of(
            f"{server.url}/{source.name}" if remote else source,
            None,
            frames=[1, 5],
            fps=25,
            clips_per_video=2,
            audio=Audio(RATE, source="{stem}.*"),
        )
        clips = clips_of(loader)
    assert len(loader.left_out) == 1 and len({clip["key"] for clip in clips}) == 3
    for clip in clips:
        if (name := clip["key"].rpartition("/")[2]) == "still.png":
            assert clip["audio"].shape == (1, 320) and not clip["has_audio"] and not clip["audio"].any()
        else:
            assert_from_first_frame(clip, data / name, sounds[name[0]], 1600)


def test_stills_need_no_column_of_sounds(data):
    write_sound(data / "a.wav", "pcm_s16le", seconds=2, video=None)
    (data / "m.csv").write_text("path,text,sound\n3.mp4,x,a.wav\n")
    datasets = [Dataset(data / "m.csv"), Dataset(data / "0.look.png", frames=1)]
    clips = clips_of(
        VideoLoader(datasets, sizes=[(8, 8)], frames=5, batch_size=1, audio=Audio(RATE, source="sound"))
    )
    assert sorted((clip["audio"].shape[1], bool(clip["has_audio"])) for clip in clips) == [
        (0, False),
        (1600, True),
    ]


def test_where_keeps_the_videos_with_sound(data):
    assert [row.key for row in Dataset(data, streams=STREAMS, where="has_audio == true")] == [
        "0.mp4",
        "1.mp4",
        "2.mkv",
    ]
    assert [row.key for row in Dataset(data, streams=STREAMS, where=lambda row: not row.has_audio)] == [
        "3.mp4"
    ]


def test_sound_needs_no_python(tmp_path, monkeypatch):
    write_sound(tmp_path / "a.mp4", seconds=1)
    seams.forbid_sound_in_python(monkeypatch)
    assert next(iter(loader_of(tmp_path, None)))["audio"].any()


def test_an_index_of_the_first_release_gives_the_same_sound(data):
    (data / "m.csv").write_text("path,text\n0.mp4,a\n2.mkv,b\n3.mp4,c\n")
    want = list(loader_of(data / "m.csv", None))
    with pytest.warns(UserWarning, match="earlier release"):
        assert same(loader_of(downgrade(build(data / "m.csv")), None), want)


def test_damaged_sound_makes_a_bad_sample(tmp_path):
    def damage(packets):
        for packet in packets:
            packet.update(b"\x21" * packet.size)
        return packets

    write_sound(tmp_path / "bad.mp4", seconds=1, edit=damage)
    write_sound(tmp_path / "good.mp4", seconds=1)
    with pytest.warns(UserWarning, match="bad.mp4: its sound is damaged"):
        clips = clips_of(loader_of(tmp_path, None, start="head"))
    for clip in clips:
        assert_from_first_frame(clip, tmp_path / clip["key"], tmp_path / "good.mp4", 1600)
    assert not next(iter(loader_of(tmp_path, None, audio=None)))["repeat"].any()


def test_remote_sound_costs_no_more_than_its_window(tmp_path):
    path = repeat(write_sound(tmp_path / "short.mov", seconds=2), tmp_path / "a.mp4", 100)
    with serve_http(tmp_path) as server:
        loader = loader_of(
            f"{server.url}/a.mp4", None, frames=50, batch_size=1, start="center", num_workers=0
        )
        server.reset_counts()
        (batch,) = loader
    assert batch["audio"].any() and len(server.requests) <= 3 and server.bytes_sent < path.stat().st_size / 10


def test_mistakes(data):
    for make, cause in [(lambda: Audio(16), "sample_rate"), (lambda: Audio(RATE, channels=9), "channels")]:
        with pytest.raises(ValueError, match=cause):
            make()
    with pytest.raises(TypeError, match=r"Audio\(16_000\)"):
        loader_of(data, audio=True)
    with pytest.raises(ValueError, match="'wave' is neither"):
        loader_of(data, audio=Audio(RATE, source="wave"))


def test_a_row_that_names_no_file_has_its_videos_track(tmp_path):
    for name in "ab":
        write_sound(tmp_path / f"{name}.mp4", seconds=1)
    write_video(tmp_path / "c.mp4")
    voice = write_sound(tmp_path / "voice.aiff", "pcm_s16be", 8000, "mono", 1, video=None)
    (tmp_path / "m.csv").write_text("path,text,audio\nb.mp4,x,\na.mp4,x,voice.aiff\nc.mp4,x,\n")
    with serve_http(tmp_path) as server:
        for manifest in (tmp_path / "m.csv", f"{server.url}/m.csv"):
            loader = loader_of(
                manifest, None, audio=Audio(RATE, source="audio"), shuffle=False, start="head", batch_size=3
            )
            own, named, silent = clips_of(loader)
            assert_from_first_frame(own, tmp_path / "b.mp4", tmp_path / "b.mp4", RATE // 5)
            assert_from_first_frame(named, tmp_path / "a.mp4", voice, RATE // 5)
            assert not silent["has_audio"]
