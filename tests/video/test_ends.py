"""Videos that start or end in an unusual way, and are whole all the same."""

import struct

import pytest
import torch

from clipfeed import probe, read_clip
from tests.media import decode_all, remux, write_video
from tests.video.boxes import patch


@pytest.mark.parametrize("late", [0, 2.5], ids=["in time", "stamped late"])
@pytest.mark.parametrize("cut", [1, 2, 6])
def test_hevc_whose_first_keyframe_is_unlisted_and_cut(tmp_path, late, cut):
    whole = write_video(
        tmp_path / "whole.mp4", 48, codec="libx265", params="keyint=12:min-keyint=12:bframes=4"
    )

    def from_the_second_keyframe(packets):
        packets = packets[[i for i, packet in enumerate(packets) if packet.is_keyframe][1] :]
        start = packets[0].pts + cut * 512
        for packet in packets:
            packet.pts, packet.dts = packet.pts - start, packet.dts - start
        packets[0].pts += int(late * 512)
        return packets

    path = remux(whole, tmp_path / "a.mp4", edit=from_the_second_keyframe)
    patch(path, b"stss", lambda body: struct.pack(">II", 0, len(body) // 4 - 3) + body[12:])
    want = decode_all(path)
    assert probe(path).num_frames == len(want) >= 36 - cut
    assert torch.equal(read_clip(path, range(len(want)), decoder="pyav"), want)
    assert torch.equal(read_clip(path, [1], decoder="pyav"), want[1:2])


@pytest.fixture
def gif(tmp_path):
    return write_video(tmp_path / "a.gif", 6, codec="gif", pix_fmt="rgb8")


@pytest.mark.parametrize(
    "ending", [b"", bytes(1), bytes(500), b"\r\n", b"!\xfe\2hi\0", b";" + b"x" * 500], ids=len
)
def test_a_whole_gif_needs_no_trailer(gif, ending):
    want = read_clip(gif, range(6))
    gif.write_bytes(gif.read_bytes()[:-1] + ending)
    info = probe(gif)
    assert (info.num_frames, info.truncated) == (6, False)
    assert torch.equal(read_clip(gif, range(6)), want)


@pytest.mark.parametrize("filling", [b"", bytes(2000), b"\0;x"], ids=len)
def test_a_cut_gif_is_truncated(gif, filling):
    data = gif.read_bytes()
    control = data.rindex(b"\0!\xf9\4") + 1
    for end in (control + 3, control + 12, len(data) - 300, len(data) - 30):
        gif.write_bytes(data[:end] + filling)
        assert probe(gif).truncated, end
