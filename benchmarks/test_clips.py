"""One random clip on one core, against every peer on the same windows."""

import random
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

from benchmarks.peers import PEERS, decode_everything
from clipfeed import probe, read_clip
from clipfeed._native import media
from clipfeed.media import libav
from clipfeed.media.containers import open_video
from clipfeed.media.decoders import decord_library, pyav_slices
from tests.media import remux, write_video

WORK = {"17x256x256": (17, 1, (256, 256)), "49x640x384": (49, 1, (640, 384)), "stride3": (17, 3, (256, 256))}


def ours(path, frames, size, **options):
    return read_clip(path, frames, width=size[0], height=size[1], fit="stretch", **options)


def windows(paths, length, stride, each):
    """Starts spread evenly over each video, which is what random ones average to."""
    for path in paths:
        spare = probe(path).num_frames - (length - 1) * stride
        for part in range(each):
            start = int((part + random.Random(f"{path.name}{part}").random()) * spare / each)
            yield path, range(start, start + length * stride, stride)


def bare_decoding(path, frames):
    """libavcodec alone, on the needed packets, which are read beforehand."""
    with open_video(path) as video:
        track = video.track
        slices = [
            list(pyav_slices.packets_of(video.reader, part))
            for part in media.plan_slices(track, video.reader, frames)
        ]

    def decode():
        for packets in slices:
            decoder = libav.configure(pyav_slices.new_context(track), strict=False)
            for packet in (*packets, None):
                decoder.decode(packet)

    return decode


@pytest.mark.parametrize("work", WORK)
def test_one_clip(race, report, one_core, paths, work):
    length, stride, size = WORK[work]
    headline = work == "17x256x256"
    jobs = list(windows(paths, length, stride, 3 if headline else 1))
    readers = {"decord": ours, "pyav": partial(ours, decoder="pyav"), **PEERS}
    for path, frames in jobs[:: len(jobs) // len(paths)]:
        want = ours(path, frames, size).int()
        for name, read in readers.items():
            errors = (read(path, frames, size) - want).abs().float()
            # One converts colours in its own way, and guesses the matrix of HD video that names none.
            is_alike = errors.mean() < 4 if name == "video-reader-rs" else errors.max() <= 1
            assert is_alike, f"{name} gives other pixels for {path}"
    contenders = {name: [partial(read, *job, size) for job in jobs] for name, read in readers.items()}
    contenders["libavcodec alone"] = [bare_decoding(*job) for job in jobs]
    seconds = race(contenders, rounds=7 if headline else 3, warm_up=False)
    best = min(seconds[name] for name in PEERS)
    report("best peer over decord", best / seconds["decord"], "x")
    report("best peer over pyav", best / seconds["pyav"], "x")
    report("pyav over libavcodec alone", seconds["pyav"] / seconds["libavcodec alone"], "x")


def test_against_decoding_everything(race, one_core, paths):
    jobs = list(windows(paths, 17, 1, 2))
    readers = {"decord": ours, "decode everything": decode_everything}
    contenders = {name: [partial(read, *job, (256, 256)) for job in jobs] for name, read in readers.items()}
    race(contenders | {"libavcodec alone": [bare_decoding(*job) for job in jobs]}, rounds=3)


def scaled_by_decord(path, frames, size):
    """The same slice, with decord's scaler in place of the pixel kernel."""
    with open_video(path) as video:
        (part,) = media.plan_slices(video.track, video.reader, frames)
        file = media.write_slice(video.track, video.reader, part)
    reader = decord_library.library().VideoReader(file, width=size[0], height=size[1], num_threads=1)
    clip = torch.from_dlpack(
        reader.get_batch(
            [file.first_display_index + display_index for display_index in part.wanted]
        ).to_dlpack()
    )
    return clip.permute(0, 3, 1, 2).contiguous()


def test_scaling_in_the_decoder(race, report, one_core, paths):
    jobs = [(*job, (256, 256)) for job in windows(paths, 17, 1, 2)]
    errors = torch.stack([(scaled_by_decord(*job).float() - ours(*job)).abs() for job in jobs])
    readers = {"decord": ours, "pyav": partial(ours, decoder="pyav"), "decord's scaler": scaled_by_decord}
    race({name: [partial(read, *job) for job in jobs] for name, read in readers.items()}, rounds=3)
    report("mean error", errors.mean().item(), "levels")
    report("largest error", errors.max().item(), "levels")


READ_ON_DEMAND = """
import sys, clipfeed, torch
from benchmarks.test_clips import Path, ours, windows
torch.set_num_threads(1)
jobs = list(windows(list(map(Path, sys.argv[2:])), 17, 1, 3))
ours(*jobs[0], (256, 256), decoder=sys.argv[1])
print(flush=True)
while True:
    for job in jobs:
        ours(*job, (256, 256), decoder=sys.argv[1])
"""


@pytest.mark.parametrize("decoder", ["decord", "pyav"])
def test_time_holding_the_gil(benchmark, report, paths, decoder, tmp_path):
    """py-spy looks at a reading process from outside, and keeps the samples in which the GIL is held."""
    rate, seconds = 500, 12
    with subprocess.Popen(
        [sys.executable, "-c", READ_ON_DEMAND, decoder, *paths], stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        spy = [Path(sys.executable).with_name("py-spy"), "record", "--gil", "--nonblocking", "--format=raw"]
        spy += [
            f"--rate={rate}",
            f"--duration={seconds}",
            f"--pid={child.pid}",
            f"--output={tmp_path / 'stacks'}",
        ]
        try:
            output = benchmark.pedantic(lambda: subprocess.check_output(spy, text=True), rounds=1)
        finally:
            child.kill()
    held = sum(
        map(int, re.search(r"Samples: (\d+) Errors: (\d+)", output).groups())
    )  # a torn read was held too
    report("GIL held", 100 * held / (rate * seconds), "%")


PEAK_OF_ONE_CLIP = """
import sys, clipfeed
def status(name):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(name))
clipfeed.read_clip(sys.argv[1], [0])
open("/proc/self/clear_refs", "w").write("5")
before, middle = status("VmRSS"), clipfeed.probe(sys.argv[2]).num_frames // 2
clipfeed.read_clip(sys.argv[2], range(middle, middle + 17), width=256, height=256)
print(status("VmHWM") - before)
"""


def test_memory_as_the_video_grows(benchmark, report, tmp_path):
    short = write_video(tmp_path / "short.mp4", 100, 320, 180, gop=50)

    def repeated(times):
        def loop(packets):
            originals = [(bytes(packet), packet.pts, packet.dts, packet) for packet in packets]
            for turn in range(times):
                for data, pts, dts, old in originals:
                    new, shift = type(old)(data), turn * 100 * old.duration
                    new.pts, new.dts, new.time_base, new.is_keyframe = (
                        pts + shift,
                        dts + shift,
                        old.time_base,
                        old.is_keyframe,
                    )
                    yield new

        return remux(short, tmp_path / f"{times}.mp4", edit=loop)

    def peak_mb(path):
        return int(subprocess.check_output([sys.executable, "-c", PEAK_OF_ONE_CLIP, short, path])) / 1024

    long = repeated(1000)
    report("100 frames", peak_mb(short), "MB")
    report(
        f"100,000 frames, {long.stat().st_size >> 20} MB",
        benchmark.pedantic(lambda: peak_mb(long), rounds=1),
        "MB",
    )
