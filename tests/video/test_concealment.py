"""Damage that a decoder would conceal is refused alike by both, whatever other threads are reading."""

import random
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import av
import pytest
import torch

from clipfeed import VideoError, read_clip
from clipfeed.media.decoders import cpu, decord_library
from tests.video.seams import decoders_of


def outcome(data, frames, **options):
    try:
        return zlib.crc32(read_clip(data, frames, **options).numpy())
    except VideoError:
        return None


def damaged_windows(path, count):
    whole, rng = path.read_bytes(), random.Random(path.name)
    for _ in range(count):
        at, size = rng.randrange(1000, whole.index(b"moov") - 70), rng.choice([1, 8, 64])
        start = rng.randrange(30)
        yield whole[:at] + rng.randbytes(size) + whole[at + size :], range(start, start + 9)


def cut_picture(path, index):
    """The end of that packet is zeroed, so that its last macroblocks are missing."""
    with av.open(str(path)) as container:
        packet = bytes(list(container.demux(video=0))[index])
    return path.read_bytes().replace(packet, packet[: len(packet) // 2].ljust(len(packet), b"\0"))


@pytest.mark.parametrize("name", ["plain.mp4", "open_gop.mp4", "baseline.mp4"])
def test_the_default_decoder_refuses_what_pyav_refuses(made, name, capfd):
    jobs = list(damaged_windows(made(name), 100))
    capfd.readouterr()
    want = [outcome(*job, decoder="pyav") is None for job in jobs]
    assert [outcome(*job) is None for job in jobs] == want and sum(want) > 10
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("decoder", ["auto", "decord", "pyav"])
def test_damage_in_a_reference_is_refused_until_the_next_keyframe(made, decoder):
    data = cut_picture(made("baseline.mp4"), 13)
    for frame in (13, 20):
        with pytest.raises(VideoError, match="damaged"):
            read_clip(data, [frame], decoder=decoder)
    assert torch.equal(read_clip(data, [12, 24], decoder=decoder), read_clip(made("baseline.mp4"), [12, 24]))


def test_damage_on_one_thread_casts_no_doubt_on_another(made):
    def used(data):
        with suppress(VideoError):
            return decoders_of(data, range(20))

    clean, damaged = made("open_gop_cut.mp4").read_bytes(), cut_picture(made("baseline.mp4"), 13)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(used, [clean, damaged] * 60)) == [{"decord"}, None] * 60


def test_a_decord_that_cannot_report_damage_is_not_the_default(made, monkeypatch):
    monkeypatch.setattr(decord_library, "reports_damage", lambda: False)
    monkeypatch.setattr(cpu, "native_decoders", cpu.native_decoders.__wrapped__)
    assert decoders_of(made("plain.mp4"), [3]) == {"pyav"}


def python(code, *paths):
    result = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def test_other_users_of_decord_keep_their_log(made, tmp_path):
    (tmp_path / "a.mp4").write_bytes(cut_picture(made("baseline.mp4"), 13))
    code = """import sys, clipfeed
clipfeed.read_clip(sys.argv[1], [0])
import decord
decord.logging.set_level(decord.logging.INFO)
decord.VideoReader(sys.argv[1], num_threads=1)[14]"""
    assert "concealing" in python(code, tmp_path / "a.mp4").stderr


def test_pyav_judges_every_slice_of_a_decord_whose_log_is_not_ours(made, tmp_path):
    (tmp_path / "a.mp4").write_bytes(cut_picture(made("baseline.mp4"), 13))
    code = """import sys, clipfeed
from clipfeed.media.decoders import decord_library
decord_library._private_avutil = lambda: None
print(len(clipfeed.read_clip(sys.argv[1], [0], decoder="decord")))
try: clipfeed.read_clip(sys.argv[1], [14], decoder="decord")
except clipfeed.VideoError: print("refused")"""
    assert python(code, tmp_path / "a.mp4").stdout.split() == ["1", "refused"]
