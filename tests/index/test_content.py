"""The hash of a file's content, by which latent caches know it."""

import shutil

import av
import numpy as np
import pytest

from tests.index.common import build, stored_column, write_tar
from tests.media import write_image, write_video
from tests.servers import serve_http


def contents(source):
    return stored_column(build(source), "content")


def test_it_is_the_same_wherever_the_file_lies(tmp_path):
    (data := tmp_path / "data").mkdir()
    write_video(data / "a.mp4", 40, 320, 240, options={"crf": "5"})
    write_video(data / "b.mp4", 40, muxer={"movflags": "frag_keyframe+empty_moov"})
    write_video(data / "c.mkv"), write_video(data / "d.y4m", 5, codec="rawvideo"), write_image(data / "e.png")
    expected, files = contents(data), sorted(data.iterdir())
    assert len(set(expected) - {0}) == 5
    assert contents(shutil.copytree(data, tmp_path / "moved", copy_function=shutil.copyfile)) == expected
    write_tar(tmp_path / "shard.tar", [(path.name, path) for path in files])
    with serve_http(tmp_path) as server:
        for source in (f"{server.url}/data/", f"{server.url}/shard.tar", tmp_path / "shard.tar"):
            assert contents(source) == expected


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt", "frames"),
    [("a.bmp", "bmp", "bgr24", 1), ("a.y4m", "rawvideo", "yuv420p", 9), ("a.mov", "rawvideo", "rgb24", 9)],
)
def test_files_of_one_size_that_start_and_end_alike_differ(tmp_path, name, codec, pix_fmt, frames):
    for level in (100, 200):
        pictures = np.zeros((frames, 256, 256, 3), np.uint8)
        pictures[frames // 3 : frames - frames // 3, 64:192] = level
        with av.open(tmp_path / f"{level}{name}", "w", "image2pipe" if frames == 1 else None) as container:
            stream = container.add_stream(codec, rate=25, width=256, height=256)
            stream.pix_fmt = pix_fmt
            for picture in pictures:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
            container.mux(stream.encode())
    one, other = (path.read_bytes() for path in tmp_path.glob(f"*{name}"))
    assert len(one) == len(other) and one[: 16 << 10] == other[: 16 << 10]
    assert len(set(contents(tmp_path))) == 2


def test_it_is_pinned(tmp_path):
    """Another value would have every cached clip encoded again."""
    frames = b"".join(b"FRAME\n" + bytes([i]) * (64 * 48 * 3 // 2) for i in range(9))
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W64 H48 F25:1 Ip A1:1 C420jpeg\n" + frames)
    assert contents(tmp_path) == [-6380289049972403901]
