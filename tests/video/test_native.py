"""A native job opens the usual video and Python the rest. No result may depend on which of them did."""

import random
import zlib
from fractions import Fraction

import av
import pytest
import torch

from clipfeed import VideoError, VideoLoader, build_index, probe, read_clip
from clipfeed._native import media
from clipfeed._native.clip import DIGESTED_BYTES, digest
from clipfeed.loader.clips import ClipReader
from clipfeed.media import clip
from clipfeed.media.containers import open_video
from clipfeed.storage.source import MemorySource
from tests.media import decode_all, write_image, write_video
from tests.video.kinds import KINDS, av1
from tests.video.test_frames import LEVELS, distance, with_exif

USUAL = ["plain.mp4", "fragments.mp4", "hevc.mp4", "av1.mp4", "mpeg4.mp4", "h264.mkv", "vp9.webm", "h264.flv"]
USUAL += ["hevc_hdr.mp4", "444.mp4", "av1_deep.mp4", "vp9_sited_chroma.webm", "huffyuv.avi", "prores.mov"]


def in_python(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clip, "job_decoders", lambda *_: None)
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


@pytest.mark.parametrize("options", [{}, {"decoder": "pyav"}, {"strict": True}], ids=str)
@pytest.mark.parametrize("name", USUAL)
def test_usual_videos_need_no_python(made, name, options, monkeypatch):
    index = build_index(made(name))
    monkeypatch.delattr(ClipReader, "decode")
    loader = VideoLoader(index, sizes=[(8, 8)], frames=9, fps=10, **options)
    (batch,) = loader
    by_decord = not options and name in ("plain.mp4", "fragments.mp4")
    assert loader.stats.decoders == {"decord" if by_decord else "pyav"}
    if name.endswith(".mp4"):
        monkeypatch.delattr(clip, "open_video")
    frames = batch["frame_indices"][0]
    assert torch.equal(read_clip(made(name), frames, width=8, height=8, **options), batch["video"][0])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("pix_fmt", ["yuvj420p", "yuvj444p"])
def test_a_photo_needs_no_python(tmp_path, orientation, pix_fmt, monkeypatch):
    jpeg = {"codec": "mjpeg", "format": "image2pipe", "sample_aspect_ratio": Fraction(4, 3)}
    path = write_video(tmp_path / "a.jpg", 1, pix_fmt=pix_fmt, **jpeg)
    path.write_bytes(with_exif(path.read_bytes(), ".jpg", orientation))
    index, want = build_index(path), in_python(path, [0], width=24, height=40)
    monkeypatch.delattr(av, "open")
    (batch,) = VideoLoader(index, sizes=[(24, 40)])
    assert torch.equal(batch["video"][0], want) and torch.equal(
        read_clip(path, [0], width=24, height=40), want
    )


def test_a_cut_photo_is_refused(tmp_path):
    path = write_image(tmp_path / "a.jpg", 128, 96)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(VideoError, match="none of its frames can be decoded"):
        read_clip(path, [0], width=8, height=8)


@pytest.mark.parametrize("name", ["plain.mp4", "hevc.mp4", "mpeg4.mp4", "vp9.webm", "av1.mp4"])
def test_damage_leaves_nothing_in_a_decoder_that_is_kept(made, name):
    whole, rng, refused = made(name).read_bytes(), random.Random(name), 0
    want = read_clip(whole, range(14, 23), decoder="pyav")
    for _ in range(100):
        data, at = bytearray(whole), rng.randrange(len(whole) // 4, len(whole) // 2)
        data[at : at + 16] = rng.randbytes(16)
        try:
            read_clip(bytes(data), range(14, 23), decoder="pyav")
        except (VideoError, IndexError):
            refused += 1
        assert torch.equal(read_clip(whole, range(14, 23), decoder="pyav"), want)
    assert refused


def test_a_kept_decoder_gives_what_a_new_one_gives(made):
    names, rng = (
        [name for name in KINDS if name.startswith(("vp", "av1", "hevc", "chang", "bt"))],
        random.Random(0),
    )
    whole = {name: decode_all(made(name)) for name in names}
    for name in rng.choices(names, k=400):
        frame = rng.randrange(len(whole[name]))
        assert (
            distance(
                read_clip(made(name), [frame], decoder="pyav", as_coded=True)[0], whole[name][frame]
            ).max()
            <= LEVELS
        )


def frames_decoded(path, frame):
    """The share of its slice's packets of which anything is decoded."""
    with open_video(path) as video:
        (part,) = media.plan_slices(video.track, video.reader, [frame])
        needed = media.needed_parts(video.track.coding, video.reader, part)
    return 1 if needed is None else sum(map(bool, needed)) / len(needed)


def test_frames_that_nothing_refers_to_are_skipped(made):
    """`test_frames.py` checks that their windows are right."""
    assert frames_decoded(made("av1_deep.mp4"), 39) <= 0.5
    assert frames_decoded(made("vp9_layers.webm"), 11) <= 0.6
    assert frames_decoded(made("vp9.webm"), 11) == 1  # each of its frames takes probabilities from the last


@pytest.mark.parametrize(
    "params", ["pred-struct=1", "hierarchical-levels=2", "film-grain=8", "enable-overlays=1", "scm=1"]
)
def test_av1_of_other_structures(tmp_path, params):
    path = av1(tmp_path / "a.mp4", frames=70, gop=64, options={"preset": "8", "svtav1-params": params})
    want = decode_all(path)
    for frame in range(0, 70, 3):
        assert distance(read_clip(path, [frame])[0], want[frame]).max() <= LEVELS, frame


def test_a_long_videos_tables_are_not_kept_past_a_change(tmp_path):
    for seed, gop in enumerate([50, 70]):
        path = write_video(tmp_path / "a.mp4", 2100, 16, 16, gop=gop, seed=seed)
        for frame in (2050, 1033):
            assert torch.equal(
                read_clip(path, [frame], width=16, height=16), read_clip(path.read_bytes(), [frame])
            )


@pytest.mark.parametrize("size", [0, 1, 7, 8, 9, 4099, DIGESTED_BYTES + 5])
def test_the_digest_is_the_crc_of_the_headers_end(size):
    data = random.Random(size).randbytes(size + 10)
    assert digest(MemorySource(data), 3, size) == zlib.crc32(data[3 : 3 + size][-DIGESTED_BYTES:])
