"""Other codecs and other kinds of sample, in CPU time on one core."""

import random
import time
from functools import partial

import av
import pytest
import torch

from benchmarks.peers import resize, torchcodec
from benchmarks.test_clips import ours, windows
from benchmarks.test_loader import SIZE
from benchmarks.test_training import transcoded
from clipfeed import Dataset, VideoLoader, probe

pytestmark = pytest.mark.usefixtures("one_core")
CODECS = {  # each encoder's own structure of frames, at a quick preset
    "av1": ("mp4", "libsvtav1", {"preset": "10"}, "yuv420p"),
    "vp9": ("webm", "libvpx-vp9", {"cpu-used": "5", "crf": "32", "b": "0"}, "yuv420p"),
    "hevc10": ("mp4", "libx265", {"preset": "veryfast", "x265-params": "log-level=none"}, "yuv420p10le"),
}
SINGLE = {"batch_size": 16, "frames": 1, "fit": "stretch", "num_workers": 0}


@pytest.fixture
def sd(videos):
    return min(videos.values(), key=lambda paths: probe(paths[0]).height)


def through_a_loader(loader, folder):
    """Its first epoch, and the file and frames of each clip in that."""

    def run():
        loader.set_epoch(0)
        return list(loader)

    pairs = [pair for x in run() for pair in zip(x["key"], x["frame_indices"].tolist(), strict=True)]
    return run, [(folder / key, frames) for key, frames in pairs]


@pytest.mark.parametrize("name", CODECS)
def test_a_window(race, sd, tmp_path, name):
    suffix, codec, options, pix_fmt = CODECS[name]
    paths = [transcoded(x, tmp_path / f"{x.stem}.{suffix}", codec, None, options, pix_fmt) for x in sd[:4]]
    jobs = [(*job, SIZE) for job in windows(paths, 17, 1, 4)]
    assert all((torchcodec(*job).float() - ours(*job)).abs().mean() < 1.5 for job in jobs[::4])
    readers = {"clipfeed": ours, "torchcodec": torchcodec}
    race(
        {x: [partial(read, *job) for job in jobs] for x, read in readers.items()}, 5, clock=time.process_time
    )


def test_single_frames_of_a_long_av1_file(race, sd, tmp_path):
    """As robots' datasets are stored. The peer keeps its decoder."""
    from torchcodec.decoders import VideoDecoder

    path = transcoded(
        sd[0], tmp_path / "a.mp4", "libsvtav1", None, {"preset": "12", "g": "2", "crf": "30"}, frames=3000
    )
    frames = random.Random(0).sample(range(3000), 160)
    rows = [{"path": str(path), "text": "x", "a": frame, "b": frame + 1} for frame in frames]
    loader = VideoLoader(Dataset(rows, segments=("a", "b"), segment_unit="frames"), sizes=[SIZE], **SINGLE)
    run, clips = through_a_loader(loader, tmp_path)
    decoder = VideoDecoder(path, seek_mode="approximate", num_ffmpeg_threads=1)

    def peer():
        return [resize(decoder.get_frames_at(shown).data, SIZE) for _, shown in clips]

    assert (torch.cat([x["video"][:, 0] for x in run()]).int() - torch.cat(peer())).abs().max() <= 1
    race({"clipfeed": run, "torchcodec": peer}, clock=time.process_time)


def test_sixteen_frames_spread_over_each_video(race, paths):
    jobs = [(x, [probe(x).num_frames * (2 * i + 1) // 32 for i in range(16)], SIZE) for x in paths]
    readers = {"clipfeed": ours, "decoder=pyav": partial(ours, decoder="pyav"), "torchcodec": torchcodec}
    race(
        {x: [partial(read, *job) for job in jobs] for x, read in readers.items()}, 3, clock=time.process_time
    )


def test_photos(race, videos, tmp_path):
    """1080p JPEG to 512x512, against libjpeg-turbo in torchvision."""
    from torchvision.io import decode_jpeg, read_file, write_jpeg

    for i, path in enumerate(max(videos.values(), key=lambda paths: probe(paths[0]).height)):
        with av.open(str(path)) as container:
            for number, frame in zip(range(80), container.decode(video=0), strict=False):
                if number % 10 == 0:
                    picture = frame.to_ndarray(
                        width=1920, height=1080, format="rgb24", interpolation="LANCZOS"
                    )
                    write_jpeg(
                        torch.from_numpy(picture).permute(2, 0, 1), str(tmp_path / f"{i}-{number}.jpg"), 90
                    )
    run, clips = through_a_loader(VideoLoader(tmp_path, sizes=[(512, 512)], **SINGLE), tmp_path)

    def peer():
        return [resize(decode_jpeg(read_file(str(path)))[None], (512, 512)) for path, _ in clips]

    assert (torch.cat([x["video"][:, 0] for x in run()]).float() - torch.cat(peer())).abs().mean() < 1.5
    race({"clipfeed": run, "torchvision": peer}, clock=time.process_time)


@pytest.mark.parametrize("size", [SIZE, (832, 480)], ids=str)
def test_what_mapping_hdr_costs(race, videos, tmp_path, size):
    """Below 1, the plain pixels are quicker."""
    _, codec, options, pix_fmt = CODECS["hevc10"]
    tags = {"x265-params": "log-level=none:colorprim=bt2020:transfer=arib-std-b67:colormatrix=bt2020nc"}
    tallest = max(videos.values(), key=lambda paths: probe(paths[0]).height)
    path = transcoded(tallest[0], tmp_path / "a.mp4", codec, None, options | tags, pix_fmt, frames=60)
    assert probe(path).hdr
    jobs = [(*job, size) for job in windows([path], 17, 1, 3)]
    readers = {"mapped": ours, "as_coded": partial(ours, as_coded=True)}
    race(
        {x: [partial(read, *job) for job in jobs] for x, read in readers.items()}, 5, clock=time.process_time
    )
