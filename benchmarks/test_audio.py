"""The sound of a five-second window, as a share of the time that its video clip takes."""

from functools import partial

import numpy as np
import pytest

from clipfeed import read_clip
from clipfeed.media.audio import read_sound
from clipfeed.media.containers import open_video
from clipfeed.storage.opening import open_source
from tests.media import write_video
from tests.sounds import repeat, write_sound

FRAMES, FPS, RATE = 81, 16, 16000
SIZES = {"720p": ((1280, 720), (832, 480)), "sd": ((640, 360), (640, 352))}
CODECS = {"mp4": "aac", "mkv": "libopus"}


@pytest.fixture(scope="module", params=SIZES)
def pictures(request, tmp_path_factory):
    """Ten seconds of video, and the size of its clips."""
    stored, size = SIZES[request.param]
    path = tmp_path_factory.mktemp("pictures") / "a.mp4"
    return write_video(path, 250, *stored, gop=125, options={"preset": "veryfast", "crf": "30"}), size


def sound_of(path, sound, start):
    out = np.empty((1, round(FRAMES / FPS * RATE)), "f4")
    with open_source(path) as source:
        read_sound(source, sound, [start], [out], RATE)
    return out


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("seconds", [20, 3620], ids=["short", "an_hour_in"])
def test_sound_beside_its_clip(race, report, one_core, tmp_path, pictures, suffix, seconds):
    video, size = pictures
    short = write_sound(tmp_path / f"short.{suffix}", CODECS[suffix], seconds=5, video=None)
    path = repeat(short, tmp_path / f"a.{suffix}", seconds // 10, video=video)
    with open_video(path) as opened:
        sound, times = opened.sound, opened.info.times
    starts = [seconds - 19 + 1.24 * i for i in range(4)]
    clips = [times.searchsorted(start + np.arange(FRAMES) / FPS).tolist() for start in starts]
    assert sound_of(path, sound, starts[0]).std() > 0.1
    taken = race(
        {
            "sound": [partial(sound_of, path, sound, start) for start in starts],
            "clip": [partial(read_clip, path, clip, width=size[0], height=size[1]) for clip in clips],
        },
        rounds=3,
    )
    report("sound adds", 100 * taken["sound"] / taken["clip"], "%")
    path.unlink()
