"""Native code takes the usual case and Python the rest. No result may depend on which of them read a clip."""

import random
import zlib

import pytest
import torch

from clipfeed import VideoError, VideoLoader, build_index, probe, read_clip
from clipfeed._native.clip import DIGESTED_BYTES, digest
from clipfeed.loader.clips import ClipReader
from clipfeed.media import clip
from clipfeed.media.decoders import libavcodec
from clipfeed.storage.source import MemorySource
from tests.video.kinds import KINDS

knows_libav = pytest.mark.skipif(not libavcodec.native_library(), reason="native code knows another FFmpeg")
USUAL = ["plain.mp4", "fragments.mp4", "hevc.mp4", "av1.mp4", "mpeg4.mp4", "h264.mkv", "vp9.webm", "h264.flv"]


def in_python(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clip, "native_decoders", lambda *_: None)
        return read_clip(*arguments, **options)


@pytest.mark.parametrize("name", KINDS)
def test_the_loader_and_read_clip_give_pythons_pixels(made, name):
    path, length = made(name), min(5, probe(made(name)).num_frames)
    size = {"width": 24, "height": 40}
    loader = VideoLoader(path, sizes=[(24, 40)], frames=length, clips_per_video=3, num_workers=0)
    for batch in loader:
        frames = batch["frame_indices"][0].tolist()
        want = in_python(path, frames, **size)
        assert torch.equal(batch["video"][0], want) and torch.equal(read_clip(path, frames, **size), want)


@knows_libav
@pytest.mark.parametrize("options", [{}, {"decoder": "pyav"}, {"strict": True}], ids=str)
@pytest.mark.parametrize("name", USUAL)
def test_usual_videos_need_no_python(made, name, options, monkeypatch):
    index = build_index(made(name))
    monkeypatch.delattr(ClipReader, "decode")
    monkeypatch.delattr(clip, "decode")
    loader = VideoLoader(index, sizes=[(8, 8)], frames=9, fps=10, **options)
    (batch,) = loader
    by_decord = not options and name in ("plain.mp4", "fragments.mp4")
    assert loader.stats.decoders == {"decord" if by_decord else "pyav"}
    if name.endswith(".mp4"):
        monkeypatch.delattr(clip, "open_video")
    frames = batch["frame_indices"][0]
    assert torch.equal(read_clip(made(name), frames, width=8, height=8, **options), batch["video"][0])


@pytest.mark.parametrize("name", ["plain.mp4", "hevc.mp4", "mpeg4.mp4", "vp9.webm"])
def test_damage_gets_pythons_verdict(made, name):
    def outcome(read, data):
        try:
            return read(data, range(14, 23), decoder="pyav").sum((1, 2, 3)).tolist()
        except (VideoError, IndexError) as error:
            return str(error)

    whole, rng, refused = made(name).read_bytes(), random.Random(name), 0
    for _ in range(100):
        data, at = bytearray(whole), rng.randrange(len(whole) // 4, len(whole) // 2)
        data[at : at + 16] = rng.randbytes(16)
        verdict = outcome(in_python, bytes(data))
        assert outcome(read_clip, bytes(data)) == verdict
        refused += isinstance(verdict, str)
    assert refused


@pytest.mark.parametrize("size", [0, 1, 7, 8, 9, 4099, DIGESTED_BYTES + 5])
def test_the_digest_is_the_crc_of_the_headers_end(size):
    data = random.Random(size).randbytes(size + 10)
    assert digest(MemorySource(data), 3, size) == zlib.crc32(data[3 : 3 + size][-DIGESTED_BYTES:])
