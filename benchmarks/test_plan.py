"""Planning ten million samples of mixed shapes for 512 ranks, and a hundred million starts."""

import json
import subprocess
import sys

import pytest

HEAD = """
import json, sys, time
import numpy as np
from clipfeed.plan.mixing import Mixture
from clipfeed.plan.planner import Planner
from clipfeed.plan.options import PlanOptions

def status(name):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(name)) / 1024
"""
PLAN = """
count, rng = 10_000_000, np.random.default_rng(0)
kinds = np.array([(1920, 1080), (1280, 720), (596, 336), (720, 1280), (640, 480), (1024, 1024)], np.int32)
width, height = kinds[rng.choice(6, count, p=[0.3, 0.3, 0.2, 0.1, 0.07, 0.03])].T.copy()
frames = np.where(rng.random(count) < 0.2, 1, rng.lognormal(4.5, 0.9, count) + 2).astype(np.int32)
shapes = dict(width=width, height=height, num_frames=frames, aspect=width / height, duration=frames / 30)
sizes = [(640, 384), (384, 640), (512, 512), (320, 192), (192, 320), (256, 256)]
options = json.loads(sys.argv[1])
settings = PlanOptions(sizes=sizes, frames=[1, 17, 33, 49], fps=16, max_tokens=40_000, **options)

open("/proc/self/clear_refs", "w").write("5")
start = time.perf_counter()
planner = Planner(shapes, settings)
epoch = Mixture([planner]).plan(0, 512, even=True)
seconds, peak = time.perf_counter() - start, status("VmHWM")
buckets, counts, _ = np.moveaxis(epoch.overview(), 2, 0)
costs = counts * np.array(planner.costs)[buckets]
print(json.dumps([seconds, peak, 100 * (costs.max(1) / costs.mean(1)).mean() - 100]))
"""
PACKS = """
count, rng = 10_000_000, np.random.default_rng(0)
kinds = np.array([(1920, 1080), (1280, 720), (596, 336), (720, 1280), (640, 480), (320, 240)], np.int32)
width, height = kinds[rng.choice(6, count, p=[0.3, 0.3, 0.2, 0.1, 0.07, 0.03])].T.copy()
frames = np.where(rng.random(count) < 0.2, 1, rng.lognormal(3.6, 0.8, count) + 2).astype(np.int32)
shapes = dict(width=width, height=height, num_frames=frames, aspect=width / height, duration=frames / 30)
shapes["extra_tokens"] = rng.integers(10, 300, count, np.int32)
lengths = range(1, 82, 4)
settings = PlanOptions(
    max_pixels=640 * 384, frames=lengths, fps=16, pack=True, max_tokens=45_056, extra_tokens="extra_tokens"
)

open("/proc/self/clear_refs", "w").write("5")
start = time.perf_counter()
epoch = Mixture([Planner(shapes, settings)]).plan(0, 512, even=True)
seconds, peak = time.perf_counter() - start, status("VmHWM")
costs, attention = np.moveaxis(epoch.loads(), 2, 0)
apart = abs(attention / attention.mean(1, keepdims=True) - 1).max(1)
shares = [costs.mean() / 45_056, apart.mean(), (apart <= 0.05).mean()]
print(json.dumps([seconds, peak, count / costs.size, *(100 * x for x in shares)]))
"""
STARTS = """
count = 250_000
frames = np.random.default_rng(0).integers(200, 602, count, np.int32)
width, height = np.full(count, 640, np.int32), np.full(count, 480, np.int32)
shapes = dict(width=width, height=height, num_frames=frames, aspect=width / height, duration=frames / 30)
settings = PlanOptions(frames=1, start="every", batch_size=64)

open("/proc/self/clear_refs", "w").write("5")
start = time.perf_counter()
epoch = Mixture([Planner(shapes, settings)]).plan(0, 8, json.loads(sys.argv[1]))
epoch.batch(epoch.steps // 2, 0)
print(json.dumps([time.perf_counter() - start, status("VmHWM"), epoch.clips]))
"""


@pytest.mark.parametrize(
    "options", [{}, {"bucket_weights": [1] * 24}, {"sync_buckets": True}], ids=["plain", "weights", "sync"]
)
def test_ten_million_samples(benchmark, report, options):
    output = benchmark.pedantic(
        lambda: subprocess.check_output([sys.executable, "-c", HEAD + PLAN, json.dumps(options)]), rounds=1
    )
    seconds, peak, imbalance = json.loads(output)
    report("planning", seconds, "s")
    report("peak memory of the process", peak, "MB")
    report("most expensive rank over the mean", imbalance, "%")


def test_ten_million_samples_in_packs(benchmark, report):
    output = benchmark.pedantic(
        lambda: subprocess.check_output([sys.executable, "-c", HEAD + PACKS]), rounds=1
    )
    units = {
        "planning": "s",
        "peak memory of the process": "MB",
        "clips in a pack": "",
        "fill": "%",
        "a step's farthest rank from the mean attention": "%",
        "steps with all ranks within 5%": "%",
    }
    for (name, unit), value in zip(units.items(), json.loads(output), strict=True):
        report(name, value, unit)


@pytest.mark.parametrize("finished", [[], [(512, 1000), (3, 100_000)]], ids=["new", "resumed"])
def test_a_hundred_million_starts(benchmark, report, finished):
    output = benchmark.pedantic(
        lambda: subprocess.check_output([sys.executable, "-c", HEAD + STARTS, json.dumps(finished)]), rounds=1
    )
    seconds, peak, starts = json.loads(output)
    assert starts >= 100_000_000
    report("planning", seconds, "s")
    report("peak memory of the process", peak, "MB")
