"""Sound files with something rare in them give the right pictures, or an error that says what it is."""

import struct
import subprocess
import sys
import zlib
from contextlib import suppress

import av
import pytest
import torch

from clipfeed import VideoError, probe, read_clip
from tests.media import decode_all, remux, write_video
from tests.video.boxes import set_matrix
from tests.video.kinds import av1, hevc, repacked, video


def test_a_png_with_a_colour_profile_does_not_crash(made, tmp_path):
    body = b"iCCP" + b"name\0\0" + zlib.compress(bytes(200))
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    for name in ("deep.png", "animation.apng"):
        data = made(name).read_bytes()
        (tmp_path / name).write_bytes(data[:33] + chunk + data[33:])
    code = """import clipfeed, gc, pathlib, sys
for path in sys.argv[1:] * 10: clipfeed.probe(pathlib.Path(path).read_bytes()); gc.collect()"""
    assert subprocess.run([sys.executable, "-c", code, *tmp_path.iterdir()]).returncode == 0
    assert torch.equal(read_clip(tmp_path / "deep.png", [0]), read_clip(made("deep.png"), [0]))


@pytest.mark.parametrize(
    "old,new",
    [
        (struct.pack("<HHI", 273, 4, 1), struct.pack("<HHI", 324, 4, 1)),
        (struct.pack("<HHIH", 259, 3, 1, 32773), struct.pack("<HHIH", 259, 3, 1, 7)),
    ],
    ids=["tiles", "jpeg"],
)
def test_a_tiff_with_the_wrong_tags_is_right_or_refused(tmp_path, old, new):
    path = write_video(tmp_path / "a.tif", 1, 16, 16, codec="tiff", pix_fmt="rgb24", format="image2pipe")
    with suppress(VideoError):
        assert torch.equal(read_clip(path.read_bytes().replace(old, new), [0]), read_clip(path, [0]))


@pytest.mark.parametrize("poster", [{}, {"codec": "mjpeg", "pix_fmt": "yuvj420p"}], ids=["h264", "jpeg"])
@pytest.mark.parametrize(
    "name,muxer",
    [("a.mp4", None), ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}), ("a.mkv", None), ("a.nut", None)],
)
def test_a_poster_track_is_not_the_video(tmp_path, made, name, muxer, poster):
    paths = [write_video(tmp_path / "poster.mp4", 1, 32, 32, **poster), made("baseline.mp4")]
    with (
        av.open(str(paths[0])) as first,
        av.open(str(paths[1])) as second,
        av.open(str(tmp_path / name), "w", options=muxer) as out,
    ):
        streams = {old: out.add_stream_from_template(old.streams.video[0]) for old in (first, second)}
        for old, stream in streams.items():
            for packet in old.demux():
                if packet.size:
                    packet.stream = stream
                    out.mux(packet)
    assert probe(tmp_path / name).num_frames == 40
    assert torch.equal(read_clip(tmp_path / name, [0, 30]), read_clip(paths[1], [0, 30]))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".h264"])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le"])
def test_a_crop_on_the_left_is_applied_in_full(tmp_path, suffix, pix_fmt):
    whole = video(tmp_path / "whole.mp4", frames=3, pix_fmt=pix_fmt)
    path = video(tmp_path / f"a{suffix}", frames=3, pix_fmt=pix_fmt, params="crop-rect=10,4,6,0")
    assert (probe(path).width, probe(path).height) == (48, 44)
    difference = read_clip(path, range(3)).int() - read_clip(whole, range(3))[..., 4:, 10:-6]
    assert difference.abs().float().mean() < 0.5


def with_message(source, path, kind, payload):
    with av.open(str(source)) as container:
        header = b"\x06" if container.streams.video[0].codec_context.name == "h264" else b"\x4e\x01"
    unit = header + bytes([kind, len(payload)]) + payload + b"\x80"
    framed = struct.pack(">I", len(unit)) + unit
    return remux(source, path, edit=lambda packets: [repacked(p, framed + bytes(p)) for p in packets])


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("name", ["baseline.mp4", "hevc.mp4"])
def test_orientation_in_the_stream_mirrors_and_then_turns(made, tmp_path, name, suffix):
    stored = read_clip(made(name), [0, 13])
    for flips, axes in enumerate([[], [2], [3], [2, 3]]):
        for turns in range(4):
            payload = (flips << 21 | turns << 19 | 0b01001).to_bytes(3, "big")
            path = with_message(made(name), tmp_path / f"{flips}{turns}{suffix}", 47, payload)
            assert torch.equal(read_clip(path, [0, 13]), stored.flip(axes).rot90(turns, (2, 3))), path.name


def test_the_containers_orientation_wins(made, tmp_path):
    path = set_matrix(with_message(made("baseline.mp4"), tmp_path / "a.mp4", 47, b"\x08\0\x09"), -1, 0, 0, -1)
    for each in (path, remux(path, tmp_path / "a.mkv")):
        assert torch.equal(read_clip(each, [0]), read_clip(made("baseline.mp4"), [0]).flip(2, 3))


@pytest.mark.parametrize("name", ["baseline.mp4", "hevc.mp4"])
def test_hlg_may_be_given_in_a_message(made, tmp_path, name):
    assert probe(with_message(made(name), tmp_path / "a.mp4", 147, b"\x12")).hdr


def test_an_animated_avif_is_a_video(tmp_path):
    path = av1(tmp_path / "a.avif", frames=8)
    assert probe(path).num_frames == 8
    want = decode_all(av1(tmp_path / "a.mp4", frames=8))
    assert (read_clip(path, range(8)).int() - want).abs().max() <= 3


@pytest.mark.parametrize("make", [video, hevc], ids=["h264", "hevc"])
@pytest.mark.parametrize("name,matrix", [("bt2020c", 10), ("ictcp", 14)])
def test_a_rare_matrix_is_not_called_damage(tmp_path, make, name, matrix):
    with pytest.raises(VideoError, match=f"unsupported.*matrix {matrix}"):
        read_clip(make(tmp_path / "a.mp4", frames=2, params=f"colormatrix={name}"), [0])


def test_a_lost_transport_packet_is_no_join(tmp_path):
    data = hevc(tmp_path / "a.ts", frames=6, width=320, height=240, gop=1, params="qp=10").read_bytes()
    with av.open(str(tmp_path / "a.ts")) as container:
        start = list(container.demux(video=0))[3].pos
    end = max(at for at in range(0, start, 188) if data[at + 1 : at + 3] == b"\1\0")
    for lost in (end, end - 188):
        with pytest.raises(VideoError, match="damaged"):
            read_clip(data[:lost] + data[lost + 188 :], [2])
