"""The loader beside a trainer that works: steps that run Python, and short epochs."""

import itertools
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial

import av
import pytest
import torch
from torch.utils.data import DataLoader

from benchmarks.peers import PEERS
from benchmarks.test_loader import BATCH, FASTEST_PEERS, FRAMES, SIZE, RandomClips, linked
from clipfeed import VideoLoader, probe
from tests.media import leave_real_time

OPTIONS = {"sizes": [SIZE], "frames": FRAMES, "fit": "stretch", "batch_size": BATCH, "num_workers": 1}


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def windows_of(folder, **options):
    loader = VideoLoader(
        folder, **OPTIONS | options | {"sizes": [(8, 8)], "decoder": "pyav", "num_workers": 2}
    )
    clips = [
        (key, x.tolist())
        for batch in loader
        for key, x in zip(batch["key"], batch["frame_indices"], strict=True)
    ]
    return [(folder / key, x if "fps" in options else range(x[0], x[-1] + 1)) for key, x in clips]


def our_pass(loader, step=lambda: None):
    """Always the first epoch, from a standing start, as for the peers."""
    for _ in itertools.islice(loader, len(loader)):
        step()
    loader.set_epoch(0)


def peer(name, windows, workers=1, size=SIZE, batch=BATCH):
    dataset = RandomClips(windows, PEERS[name], size)
    batches = DataLoader(
        dataset, batch, num_workers=workers, persistent_workers=True, multiprocessing_context="fork"
    )

    def run(step=lambda: None):
        for _ in batches:
            step()

    return run


def transcoded(path, target, codec, height=None, options=None, pix_fmt="yuv420p", frames=None):
    """With `frames`, the video is cut or repeated to that length."""

    def pictures():
        with av.open(str(path)) as again:
            yield from again.decode(video=0)
        if frames:
            yield from pictures()

    def encode(old, new):
        source = old.streams.video[0]
        stream = new.add_stream(codec, rate=source.guessed_rate, options=options or {})
        stream.height, stream.pix_fmt = height or source.height, pix_fmt
        stream.width = source.width * stream.height // source.height // 2 * 2
        for number, frame in enumerate(itertools.islice(pictures(), frames)):
            frame.pts, frame.time_base, frame.pict_type = number, 1 / source.guessed_rate, 0
            new.mux(stream.encode(frame))
        new.mux(stream.encode())

    with av.open(str(path)) as old, av.open(str(target), "w") as new:
        encode(old, new)
    leave_real_time()
    return target


def test_steps_that_run_python(race, report, paths, tmp_path):
    folder = linked(paths, tmp_path, 24)
    peers = {name: peer(name, windows_of(folder)) for name in FASTEST_PEERS}
    needs = []
    for run in peers.values():
        run()
        began = time.perf_counter()
        run()
        needs.append((time.perf_counter() - began) / (24 / BATCH))
    step = partial(spin, min(needs) * 2 / 3)
    ours = {
        name: partial(our_pass, VideoLoader(folder, decoder=name, **OPTIONS)) for name in ("auto", "pyav")
    }
    seconds = race(
        {name: partial(run, step) for name, run in (ours | peers).items()}, rounds=3, warm_up=False
    )
    for name in ours:
        report(f"decoder={name} over the best peer", min(seconds[x] for x in peers) / seconds[name], "x")


@contextmanager
def busy_thread():
    done = threading.Event()

    def work():
        while not done.is_set():
            pass

    threading.Thread(target=work).start()
    try:
        yield
    finally:
        done.set()


@contextmanager
def busy_process():
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True)\nwhile True: pass"], stdout=subprocess.PIPE
    ) as child:
        try:
            child.stdout.readline()
            yield
        finally:
            child.kill()


CODECS = {
    "hevc": ("mp4", "libx265", {"preset": "ultrafast", "x265-params": "log-level=none"}),
    "vp9": ("webm", "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "b": "1M"}),
}


@pytest.mark.parametrize("kind", ["decord", "pyav", *CODECS])
def test_beside_a_busy_thread(benchmark, report, paths, tmp_path, kind):
    if kind in CODECS:
        suffix, codec, options = CODECS[kind]
        paths = [
            transcoded(x, tmp_path / f".{i}.{suffix}", codec, None, options) for i, x in enumerate(paths[:2])
        ]
    loader = VideoLoader(linked(paths, tmp_path, 24), decoder="pyav" if kind == "pyav" else "auto", **OPTIONS)
    our_pass(loader)
    ratios = []

    def seconds(beside):
        with beside():
            began = time.perf_counter()
            our_pass(loader)
            return time.perf_counter() - began

    benchmark.pedantic(lambda: ratios.append(seconds(busy_process) / seconds(busy_thread)), rounds=3)
    report("its speed, over that beside a busy process", statistics.median(ratios), "x")


def test_what_it_costs_small_torch_operations(benchmark, report, paths, tmp_path):
    """The loop takes a batch whenever the worker has had time for one, so the worker never rests."""
    folder, threads, ratios = linked(paths, tmp_path, 24), torch.get_num_threads(), []
    runs = [partial(our_pass, VideoLoader(folder, **OPTIONS)), peer("torchcodec", windows_of(folder))]
    torch.set_num_threads(1)

    def rate(run, seconds):
        counts, x = [], torch.ones(8)

        def step():
            end, count = time.perf_counter() + seconds, 0
            while time.perf_counter() < end:
                x.add(1).mul_(2).sum()
                count += 1
            counts.append(count)

        run(step)
        return statistics.mean(counts[:-1]) / seconds

    runs[1]()
    began = time.perf_counter()
    runs[0]()
    step = (time.perf_counter() - began) / (24 / BATCH) * 0.8
    benchmark.pedantic(lambda: ratios.append(rate(runs[0], step) / rate(runs[1], step)), rounds=3)
    torch.set_num_threads(threads)
    report("their speed, over that beside the peer's worker", statistics.median(ratios), "x")


def test_twelve_clips(benchmark, report, paths, tmp_path):
    loader, shares = VideoLoader(linked(paths, tmp_path, 12), **OPTIONS | {"num_workers": 2}), []
    began = time.perf_counter()
    our_pass(loader)
    step = 1.5 * (time.perf_counter() - began) / len(loader)

    def train():
        batches, waited = (batch for _ in range(4) for batch in loader), 0
        next(batches)
        began = time.perf_counter()
        while True:
            time.sleep(step)
            asked = time.perf_counter()
            if next(batches, None) is None:
                return shares.append(waited / (asked - began))
            waited += time.perf_counter() - asked

    benchmark.pedantic(train, rounds=3)
    report("the trainer waits", 100 * statistics.median(shares), "%")


@pytest.mark.parametrize("height", [720, 1080])
def test_81_frames_at_832x480(race, report, videos, tmp_path, height):
    tallest = max(videos.values(), key=lambda paths: probe(paths[0]).height)
    paths = [path for path in tallest if probe(path).duration > 5.1][:2]
    if probe(paths[0]).height != height:
        paths = [
            transcoded(x, tmp_path / f".{i}.mp4", "libx264", height, {"preset": "veryfast"})
            for i, x in enumerate(paths)
        ]
    folder, job = (
        linked(paths, tmp_path, 4),
        {"sizes": [(832, 480)], "frames": 81, "fps": 16, "batch_size": 1},
    )
    windows, options = windows_of(folder, **job), OPTIONS | job | {"num_workers": 2}
    ours = {
        name: partial(our_pass, VideoLoader(folder, decoder=name, **options)) for name in ("auto", "pyav")
    }
    seconds = race(
        ours | {name: peer(name, windows, 2, (832, 480), 1) for name in FASTEST_PEERS},
        rounds=3,
        warm_up=False,
    )
    for name in ours:
        report(
            f"decoder={name} over the best peer", min(seconds[x] for x in FASTEST_PEERS) / seconds[name], "x"
        )
