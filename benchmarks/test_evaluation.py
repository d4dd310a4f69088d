"""Several views of each video, and frames from all over a long one."""

import subprocess
import sys
import time
from functools import partial

import av
import torch

from benchmarks.peers import PEERS
from clipfeed import VideoLoader, probe

SIDE, VIEWS = 224, {"views": (8, 3), "frames": 16, "stride": 4, "short": "repeat"}


def three_crops(read, path, windows):
    """It decodes and resizes each frame once, however many windows have it."""
    info, (frames, places) = probe(path), windows.unique(return_inverse=True)
    size = max(SIDE, round(SIDE * info.aspect)), max(SIDE, round(SIDE / info.aspect))
    scaled = read(path, frames.tolist(), size)
    axis, spare = (3 if size[0] > SIDE else 2), max(size) - SIDE
    crops = [scaled.narrow(axis, offset, SIDE) for offset in (0, spare // 2, spare)]
    views = torch.empty(8, 3, 16, 3, SIDE, SIDE, dtype=torch.uint8)
    for window, own in enumerate(places):
        for i, crop in enumerate(crops):
            torch.index_select(crop, 0, own, out=views[window, i])
    return views.flatten(0, 1)


def test_eight_by_three_views(race, paths, one_core):
    def ours(path, **options):
        (batch,) = VideoLoader(indexes[path], sizes=[(SIDE, SIDE)], num_workers=0, **VIEWS, **options)
        return batch

    indexes = {path: VideoLoader(path).index for path in paths}
    windows = {path: ours(path)["frame_indices"][0, ::3] for path in paths}
    theirs = three_crops(PEERS["torchcodec"], paths[0], windows[paths[0]])
    assert (ours(paths[0])["video"][0].int() - theirs).abs().max() <= 1
    contenders = {"clipfeed": [partial(ours, x) for x in paths]}
    contenders["decoder=pyav"] = [partial(ours, x, decoder="pyav") for x in paths]
    for name in ("torchcodec", "plain PyAV"):
        contenders[name] = [partial(three_crops, PEERS[name], x, windows[x]) for x in paths]
    race(contenders, rounds=3, clock=time.process_time)


MEMORY = """
import re, sys, clipfeed

options = dict(sampling="even", fps=2, frames=range(4, 121), max_pixels=448 * 448, num_workers=0)
assert next(iter(clipfeed.VideoLoader(sys.argv[1], **options)))["video"].shape[1] == 120
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def looped(source, path, seconds):
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        own = old.streams.video[0]
        stream, packets = new.add_stream_from_template(own), [x for x in old.demux(own) if x.size]
        for turn in range(int(seconds / (own.duration * own.time_base)) + 1):
            for packet in packets:
                copy, shift = av.Packet(bytes(packet)), turn * own.duration
                copy.pts, copy.dts, copy.is_keyframe = (
                    packet.pts + shift,
                    packet.dts + shift,
                    packet.is_keyframe,
                )
                copy.time_base, copy.stream = own.time_base, stream
                new.mux(copy)
    return path


def test_memory_for_an_hour_and_for_a_minute(benchmark, report, videos, tmp_path):
    """Each gives 120 frames."""
    source = next(iter(videos.values()))[0]

    def peak(seconds):
        path = looped(source, tmp_path / f"{seconds}.mp4", seconds)
        return int(subprocess.check_output([sys.executable, "-W", "ignore", "-c", MEMORY, path])) / 1024

    minute, hour = benchmark.pedantic(lambda: (peak(60), peak(3600)), rounds=1)
    report("a minute", minute, "MB")
    report("an hour", hour, "MB")
