"""Partners and sound are stored with their clips, and are part of their keys."""

import shutil

import pytest

from clipfeed import Audio, Dataset, Stream
from tests.cache.encoders import RANDOM, cache_of, check_against, fill, loader_of
from tests.media import write_video
from tests.sounds import write_sound

STREAMS = {"control": "{stem}.control.mp4"}


@pytest.fixture
def paired(data):
    for i in range(6):
        write_video(data / f"{i}.control.mp4", 12, seed=10 + i)
        write_sound(data / f"{i}.wav", "pcm_s16le", 8000 + i, "mono", 1, video=None)
    return data


def refill(folder, data, streams=STREAMS, **options):
    """How many clips it took to have what the loader gives."""
    dataset = Dataset(data, streams=streams)
    cache = cache_of(folder, dataset, **RANDOM | options)
    count = fill(cache)[0]
    check_against(cache, loader_of(dataset, **RANDOM | options))
    return count


def test_a_new_partner_has_its_clip_encoded_again(paired, folder, tmp_path):
    audio = Audio(8000, source="{stem}.wav")
    assert refill(folder, paired, audio=audio) == 6
    assert refill(folder, shutil.copytree(paired, tmp_path / "moved"), audio=audio) == 0
    write_video(paired / "2.control.mp4", 12, seed=99)
    assert refill(folder, paired, audio=audio) == 1
    write_sound(paired / "4.wav", "pcm_s16le", 9000, "mono", 1, video=None)
    assert refill(folder, paired, audio=audio) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"streams": {"depth": STREAMS["control"]}},
        {"streams": {"control": Stream(STREAMS["control"], kind="mask")}},
        {"audio": None},
        {"audio": Audio(4000)},
        {"audio": Audio(8000, channels=2)},
        {"audio": Audio(8000, source="{stem}.wav")},
    ],
)
def test_no_stream_gets_anothers_entries(paired, folder, change):
    refill(folder, paired, audio=Audio(8000))
    assert refill(folder, paired, **{"audio": Audio(8000)} | change) == 6


def test_sound_of_unequal_lengths_is_padded_as_in_the_loader(tmp_path, folder):
    (data := tmp_path / "rates").mkdir()
    for i in range(4):
        write_video(data / f"{i}.mp4", 12, fps=[10, 25][i % 2], seed=i)
        write_sound(data / f"{i}.wav", "pcm_s16le", 8000 + i, "mono", 2, video=None)
    audio = Audio(1000, source="{stem}.wav")
    assert refill(folder, data, {}, audio=audio, batch_size=4) == 4
    assert refill(folder, data, {}, audio=audio, batch_size=1) == 0


@pytest.mark.parametrize("suffix", [".mov", ".mkv"])
def test_one_picture_with_two_sounds_of_one_size(tmp_path, folder, suffix):
    (data := tmp_path / "dubbed").mkdir()

    def silence(packets):
        for packet in packets[len(packets) // 8 :]:
            packet.update(bytes(packet.size))
        return packets

    for name, edit in {f"loud{suffix}": None, f"quiet{suffix}": silence}.items():
        write_sound(data / name, "pcm_s16le", 8000, "mono", 4, edit=edit)
    assert len({path.stat().st_size for path in data.iterdir()}) == 1
    assert (
        refill(folder, data, {}, audio=Audio(8000), start="center", random_crop=False, random_flip=False) == 2
    )
