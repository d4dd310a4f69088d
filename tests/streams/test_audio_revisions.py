"""Which samples' sound differs from release 0c6b288's, so that a latent cache encodes them again."""

import pytest

from clipfeed import Audio, Dataset, VideoLoader
from clipfeed.media.containers import open_video
from clipfeed.media.containers.sound import Sound
from clipfeed.streams.audio import AudioReader
from tests.media import write_video
from tests.sounds import write_sound, write_tones
from tests.video.boxes import patch
from tests.video.test_sound import joined

pytestmark = pytest.mark.filterwarnings("ignore:.*caption")


def revised(source, audio, monkeypatch):
    made, original = [], AudioReader.__init__
    monkeypatch.setattr(AudioReader, "__init__", lambda *args: made.append(args) or original(*args))
    VideoLoader(Dataset(source), sizes=[(16, 16)], frames=5, audio=audio)
    reader, view, *_ = made[-1]
    return {key for key, revision in zip(view.keys(), reader.revisions(view), strict=True) if revision}


@pytest.mark.parametrize(
    ("channels", "mixed"),
    [(1, {"stereo.mkv", "six.mp4"}), (2, {"mono.mp4", "lossless.mp4", "six.mp4", "first.mkv"}), (6, set())],
)
def test_only_changed_sound_is_revised(tmp_path, monkeypatch, channels, mixed):
    (data := tmp_path / "data").mkdir()
    write_video(data / "mute.mp4")
    write_tones(data / "mono.mp4", [300])
    write_tones(data / "lossless.mp4", [300], "alac")
    write_tones(data / "stereo.mkv", [300], layout="stereo")
    write_tones(data / "six.mp4", [300], layout="5.1")
    write_tones(data / "first.mkv", [300, 600], default=[0])
    for name in ("second.mkv", "second.mp4"):
        write_tones(data / name, [300, 600], default=[1])
    joined(tmp_path, (1, 1)).rename(data / "joined.ts")
    always = {"second.mkv", "second.mp4", "joined.ts"}
    assert revised(data, Audio(8000, channels=channels), monkeypatch) == mixed | always


def test_a_partner_is_revised_by_its_own_sound(tmp_path, monkeypatch):
    for layout in ("mono", "stereo"):
        write_tones(tmp_path / f"{layout}.mp4", [300], layout=layout)
        write_tones(tmp_path / f"own_{layout}.mp4", [300], layout=layout)
        write_sound(tmp_path / f"{layout}.wav", "pcm_s16le", layout=layout, seconds=2, video=None)
    rows = "own_mono.mp4,\nown_stereo.mp4,\nmono.mp4,stereo.wav\nstereo.mp4,mono.wav\n"
    (tmp_path / "m.csv").write_text(f"path,audio\n{rows}")
    assert revised(tmp_path / "m.csv", Audio(8000, source="audio"), monkeypatch) == {
        "own_stereo.mp4",
        "mono.mp4",
    }


@pytest.mark.parametrize(("layout", "channels"), [("mono", 1), ("stereo", 2), ("5.1", 6)])
@pytest.mark.parametrize("codec", ["aac", "ac3", "eac3"])
@pytest.mark.parametrize("suffix", ["mp4", "mov"])
def test_an_mp4s_channels_are_those_of_its_codec(tmp_path, suffix, codec, layout, channels):
    path = write_tones(tmp_path / f"a.{suffix}", [300], codec, layout)
    tags = (b"mp4a", b"ac-3", b"ec-3")
    patch(path, b"stsd", lambda body: body[:32] + b"\0\2" + body[34:] if body[12:16] in tags else body)
    with open_video(path) as video:
        assert Sound.unpack(video.sound).where.channels == channels
