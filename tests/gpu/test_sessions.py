"""The reuse of a decoder, with FFmpeg's software decoders, where state that is carried over would show."""

import random

import pytest

from clipfeed._native import media
from clipfeed.media import libav
from clipfeed.media.containers import open_video
from clipfeed.media.decoders import self_check, sessions
from clipfeed.media.decoders.pyav_slices import new_context, packets_of, wanted_of
from tests.video.kinds import hevc, video

NAMES = """
    plain.mp4 baseline.mp4 deep_pyramid.mp4 slices.mp4 all_intra.mp4 open_gop.mp4 intra_refresh.mp4
    bt709_full.mp4 two_edits.mp4 changing_parameters.mp4 no_display_times.mp4 h264.ts h264.flv h264.avi
    hevc.mp4 hevc.mkv hevc_radl.mp4 vp8.webm vp9.webm
"""


@pytest.fixture
def contexts(monkeypatch):
    made = []
    monkeypatch.setattr(sessions, "_idle", [])
    monkeypatch.setattr(sessions, "_on_gpu", lambda track, gpu: made.append(track) or new_context(track))
    return made


def described(pictures):
    return [(frames, x.to_ndarray().tobytes(), x.colorspace, x.color_range == 2) for frames, x in pictures]


def test_a_used_decoder_gives_what_a_new_one_gives(made, contexts, tmp_path):
    paths = [made(name) for name in NAMES.split()]
    for i, params in enumerate(["crf=12", "cabac=0", "cqm=jvt:8x8dct=0", "ref=8:weightp=0", "sar=4/3"]):
        paths.append(video(tmp_path / f"{i}.mp4", seed=i, params=params))
    paths.append(hevc(tmp_path / "hevc.mp4", seed=1))
    draw, slices = random.Random(0), 0
    for _ in range(300):
        with open_video(draw.choice(paths)) as opened:
            for part in media.plan_slices(
                opened.track, opened.reader, draw.sample(range(opened.info.num_frames), 2)
            ):
                session = sessions.Session.idle(opened.track, part, 0) or sessions.Session(
                    opened.track, part, 0
                )
                pictures = session.decode(opened.track.coding, packets_of(opened.reader, part))
                new = libav.configure(new_context(opened.track), strict=False)
                want = wanted_of(libav.decode(new, packets_of(opened.reader, part)), part)
                assert described(wanted_of(pictures, part)) == described(want)
                session.keep()
                slices += 1
    assert len(contexts) < slices / 10


def test_the_self_check_has_b_pictures_and_drops_a_lead_in():
    with open_video(self_check.sample()) as opened:
        parts = media.plan_slices(opened.track, opened.reader, self_check.FRAMES)
    assert len(parts) == 2
    for part in parts:
        assert part.display_indices != sorted(part.display_indices)
        assert len(part.wanted) < len(part.packets) <= part.packets[-1] - part.packets[0]
