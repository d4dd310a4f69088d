"""A clip reads and decodes only what it depends on."""

import io

import av
import pytest
import torch

from clipfeed import read_clip
from clipfeed._native import media
from clipfeed.media.containers import open_video
from tests.media import write_video


def plan(path, frames):
    with open_video(path) as video:
        return [part.packets for part in media.plan_slices(video.track, video.reader, frames)]


@pytest.mark.parametrize("name", ["plain.mp4", "hevc_closed.mov", "mkv_named.mp4", "vp9.webm", "mpeg4.avi"])
def test_each_stretch_starts_at_its_own_keyframe(made, name):
    first, second = plan(made(name), [1, 26])
    assert (first[0], second[0]) == (0, 24) and first[-1] < 12 and second[-1] < 36
    assert plan(made(name), [24]) == [[24]]


@pytest.mark.parametrize("name", ["plain.mp4", "hevc.mp4", "h264.mkv", "h264.ts"])
def test_unwanted_pictures_that_nothing_refers_to_are_dropped(made, name):
    (packets,) = plan(made(name), [8])
    assert len(packets) <= 0.75 * (packets[-1] + 1)


def test_a_flagged_picture_that_is_not_intra_is_no_start(made):
    assert plan(made("intra_refresh.mp4"), [38])[0][0] == 0


def test_an_open_gop_is_entered_at_its_keyframe(made):
    assert len(plan(made("open_gop.mp4"), [24])[0]) == 1


class Counting(io.BytesIO):
    bytes_read = 0

    def read(self, size=-1):
        data = super().read(size)
        self.bytes_read += len(data)
        return data


def test_a_clip_reads_a_small_share_of_a_long_video(tmp_path):
    file = Counting(
        write_video(tmp_path / "a.mp4", 1500, 128, 96, gop=25, options={"preset": "ultrafast"}).read_bytes()
    )
    read_clip(file, range(30, 47))
    assert file.bytes_read < len(file.getvalue()) / 10


@pytest.mark.parametrize("name", ["h264.mkv", "h264.ts", "vp9.webm", "mpeg4.avi", "h264.flv"])
def test_other_containers_seek(made, name, monkeypatch):
    want = read_clip(made(name), [38])
    monkeypatch.setattr("clipfeed.media.containers.packets.PacketFetcher._from_start", None)
    assert torch.equal(read_clip(made(name), [38]), want)


@pytest.mark.parametrize("name", ["h264.mkv", "vp9.webm"])
def test_a_seek_that_misses_falls_back_to_the_start(made, name, monkeypatch):
    want = read_clip(made(name), [26])
    monkeypatch.setattr("clipfeed.media.containers.packets.PacketFetcher._from_key", lambda *_: iter(()))
    assert torch.equal(read_clip(made(name), [26]), want)


@pytest.mark.parametrize(
    "name", ["plain.mp4", "open_gop.mp4", "interlaced.mp4", "444.mp4", "grey.mp4", "10bit.mp4"]
)
def test_a_written_slice_is_a_valid_file_with_one_picture_per_packet(made, name):
    with open_video(made(name)) as video:
        (part,) = media.plan_slices(video.track, video.reader, [25, 26])
        file = media.write_slice(video.track, video.reader, part)
    with av.open(io.BytesIO(file.read())) as container:
        container.streams.video[0].codec_context.options = {"err_detect": "bitstream+buffer+explode"}
        assert len(list(container.decode(video=0))) == file.pictures > len(part.packets)
