"""Mixtures at scale, tiles against one decode, and ranges against cut files."""

import json
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pytest
import torch

from clipfeed import Dataset, VideoLoader, build_index, probe, read_clip
from clipfeed.index.stored import VERSION, write_table
from clipfeed.index.table import IndexTable
from clipfeed.records.arrow import BATCH_ROWS, batch_of, columns_of

MIX = """
import json, re, sys, time
from clipfeed import Dataset, VideoLoader

start = time.perf_counter()
datasets = [Dataset(sys.argv[1], refresh=False, where="score >= 2", weight=1 + i) for i in range(20)]
sizes = [(640, 384), (384, 640), (512, 512), (320, 192), (192, 320), (256, 256)]
ranks = {"rank": 0, "world_size": 512}
loader = VideoLoader(datasets, sizes=sizes, frames=[1, 17, 33, 49], fps=16, max_tokens=40_000, **ranks)
assert len(loader)
seconds = time.perf_counter() - start
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(json.dumps([seconds, int(peak) / 1024, sum(map(len, datasets))]))
"""
SIZE = {"sizes": [(256, 256)], "frames": 17, "num_workers": 0}


def test_a_mixture_of_ten_million_rows(benchmark, report, videos, tmp_path):
    """Twenty datasets each map a made-up index, of whose 625,000 rows the filter keeps 500,000."""
    one = build_index([{"path": str(next(iter(videos.values()))[0]), "text": "x", "score": 0.5}])._table
    kinds = np.array([(1920, 1080), (1280, 720), (596, 336), (720, 1280), (640, 480), (1024, 1024)])
    sizes = np.diff([*range(0, 625_000, BATCH_ROWS), 625_000]).tolist()

    def batch(number):
        rng, count = np.random.default_rng(number), sizes[number]
        width, height = kinds[rng.choice(6, count, p=[0.3, 0.3, 0.2, 0.1, 0.07, 0.03])].T
        frames = np.where(rng.random(count) < 0.2, 1, rng.lognormal(4.5, 0.9, count) + 2).astype(int)
        own = {"width": width, "height": height, "aspect": width / height, "num_frames": frames}
        own |= {"duration": frames / 30, "extra.score": rng.uniform(0, 10, count)}
        return batch_of(
            columns_of(one.batch(0).take(np.zeros(count, int))) | {x: pa.array(y) for x, y in own.items()}
        )

    with (path := tmp_path / "a.arrow").open("wb") as file:
        write_table(IndexTable(batch, sizes, one.about | {"samples": 625_000}, VERSION), file)
    runs, command = [], [sys.executable, "-W", "ignore", "-c", MIX, path]
    benchmark.pedantic(lambda: runs.append(json.loads(subprocess.check_output(command))), rounds=3)
    for name, unit, value in zip(
        ("time", "peak memory", "samples"), ("s", "MB", ""), np.median(runs, 0), strict=True
    ):
        report(name, value, unit)


@pytest.mark.usefixtures("one_core")
def test_tiles(race, paths):
    loader = VideoLoader(paths[:8], start="tile", **SIZE)
    lengths = {path: probe(path).num_frames // 17 * 17 for path in paths[:8]}

    def decode_once():
        for path, length in lengths.items():
            read_clip(path, range(length), width=256, height=256)

    race({"decoding each video once": decode_once, "start=tile": lambda: sum(1 for _ in loader)}, rounds=3)


@pytest.mark.usefixtures("one_core")
def test_a_range_of_a_long_video(race, paths, tmp_path):
    """The long video is an hour of the short one, over and over."""
    short, info = paths[0], probe(paths[0])
    copies = int(3600 / info.duration)
    with av.open(str(short)) as old, av.open(str(tmp_path / "hour.mp4"), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        packets = [(bytes(x), x.pts, x.dts, x.is_keyframe) for x in old.demux(video=0) if x.size]
        tick = old.streams.video[0].time_base
        for copy in range(copies):
            shift = copy * round(Fraction(info.duration) / tick)
            for data, pts, dts, key in packets:
                packet = av.Packet(data)
                packet.pts, packet.dts, packet.is_keyframe = pts + shift, dts + shift, key
                packet.stream, packet.time_base = stream, tick
                new.mux(packet)

    def loader(path, firsts):
        rows = [{"path": str(path), "text": "x", "a": x, "b": x + info.num_frames} for x in firsts]
        return VideoLoader(Dataset(rows, segments=("a", "b"), segment_unit="frames"), start="center", **SIZE)

    cut, ranges = (
        loader(short, [0] * 12),
        loader(tmp_path / "hour.mp4", np.arange(12) * (copies // 12) * info.num_frames),
    )
    assert torch.equal(next(iter(cut))["video"], next(iter(ranges))["video"])
    race({"cut files": lambda: list(cut), "ranges": lambda: list(ranges)}, rounds=5)
