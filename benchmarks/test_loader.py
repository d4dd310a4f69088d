"""Whole loaders on two cores, against torch's DataLoader with two workers."""

import itertools
import json
import multiprocessing
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
import torch
from torch.utils.data import DataLoader, Dataset

from benchmarks.conftest import assert_at_rest
from benchmarks.peers import PEERS
from benchmarks.plain_bucketer import plain_latents
from clipfeed import VideoLoader, build_index

BATCH, CLIPS, FRAMES, SIZE = 4, 48, 17, (256, 256)
OURS = {
    "VideoLoader": {},
    "decoder=pyav": {"decoder": "pyav"},
    "start=keyframe": {"start": "keyframe"},
    "clips_per_video=4": {"clips_per_video": 4},
}
FASTEST_PEERS = ["torchcodec", "plain PyAV"]


class RandomClips(Dataset):
    """Reads the very windows that VideoLoader's random starts give, in the same order."""

    def __init__(self, windows, read, size=SIZE):
        self.windows, self.read, self.size = windows, read, size

    def __len__(self):
        return len(self.windows)

    def __getitem__(self, i):
        return self.read(*self.windows[i], self.size)


def serve(connection, folder, name, windows, start_method="fork"):
    """Runs a pass on each request, in a process of its own so that its memory is its own."""
    if name in OURS:
        options = {"sizes": [SIZE], "frames": FRAMES, "fit": "stretch", "batch_size": BATCH, "num_workers": 2}
        batches = VideoLoader(folder, **options | OURS[name])
    else:
        batches = DataLoader(
            RandomClips(windows, PEERS[name]),
            BATCH,
            num_workers=2,
            persistent_workers=True,
            multiprocessing_context=start_method,
        )
    while connection.recv():
        clips = sum(len(batch["video"] if name in OURS else batch) for batch in batches)
        if name in OURS:
            batches.set_epoch(0)  # which also stops it reading ahead during the others' turns
            assert_at_rest()
        connection.send(clips)


class Contender:
    def __init__(self, *arguments):
        self.connection, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("spawn").Process(target=serve, args=(theirs, *arguments))
        self.process.start()
        self.clips = 0

    def __call__(self):
        self.connection.send(True)
        self.clips = self.connection.recv()

    def peak_mb(self):
        self.connection.send(True)
        peak = 0
        while not self.connection.poll(0.1):
            peak = max(peak, pss_mb(psutil.Process(self.process.pid)))
        self.connection.recv()
        return peak

    def close(self):
        self.connection.send(False)
        self.process.join()


def pss_mb(root):
    """The proportional set size of a process and its workers."""
    return sum(process.memory_full_info().pss for process in (root, *root.children())) / 2**20


def linked(paths, folder, count):
    for i, path in enumerate(itertools.islice(itertools.cycle(paths), count)):
        (folder / f"{i}{path.suffix}").symlink_to(path.resolve())
    return folder


@pytest.fixture(params=[CLIPS, 12], ids=["48 clips", "12 clips"])
def dataset(request, paths, tmp_path):
    """A folder of links to the videos, and the windows of its first epoch."""
    batches = VideoLoader(
        linked(paths, tmp_path, request.param),
        sizes=[(8, 8)],
        frames=FRAMES,
        batch_size=BATCH,
        decoder="pyav",
    )
    starts = [
        (key, int(frames[0]))
        for batch in batches
        for key, frames in zip(batch["key"], batch["frame_indices"], strict=True)
    ]
    return tmp_path, [(tmp_path / key, range(start, start + FRAMES)) for key, start in starts]


def test_clips_per_second(race, report, dataset):
    folder, windows = dataset
    contenders = {name: Contender(folder, name, windows) for name in (*OURS, *FASTEST_PEERS)}
    try:
        seconds = race(contenders, rounds=3)
    finally:
        for contender in contenders.values():
            contender.close()
    rates = {name: contenders[name].clips / seconds[name] for name in contenders}
    best = max(rates[name] for name in FASTEST_PEERS)
    report("best peer", best, "clips/s")
    for name in OURS:
        report(f"{name} over the best peer", rates[name] / best, "x")


@pytest.mark.parametrize("dataset", [CLIPS], indirect=True, ids=["48 clips"])
def test_memory(benchmark, report, dataset):
    """One contender at a time, so that they share no pages."""
    folder, windows = dataset
    setups = {name: (name, windows) for name in ("VideoLoader", *FASTEST_PEERS)}
    setups["torchcodec, spawned workers"] = "torchcodec", windows, "spawn"

    def measure():
        for label, setup in setups.items():
            with closing(Contender(folder, *setup)) as contender:
                report(label, contender.peak_mb(), "MB")
        idle = [sys.executable, "-c", "import torch; print(flush=True); input()"]
        with subprocess.Popen(idle, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            report("importing torch", pss_mb(psutil.Process(child.pid)), "MB")
            child.communicate(b"\n")

    benchmark.pedantic(measure, rounds=1)


class LatentFiles(Dataset):
    def __init__(self, folder, count):
        self.folder, self.count = folder, count

    def __len__(self):
        return self.count

    def __getitem__(self, i):
        return {"video": torch.load(self.folder / f"{i}.pt")} | torch.load(self.folder / f"{i}-text.pt")


@pytest.mark.parametrize("height,width", [(48, 80), (96, 160)])
def test_latent_files(race, tmp_path, height, width):
    count = 64 if height > 48 else 192
    for i in range(count):
        torch.save(torch.ones(1, 16, 1 + i % 16, height, width), tmp_path / f"{i}.pt")
        text = {
            "prompt_embed": torch.ones(1, 128, 4096, dtype=torch.bfloat16),
            "prompt_attention_mask": torch.ones(1, 128, dtype=torch.int64),
            "pooled_prompt_embed": torch.ones(1, 768, dtype=torch.bfloat16),
        }
        torch.save(text, tmp_path / f"{i}-text.pt")
    rows = (json.dumps({"latent": f"{i}.pt", "text_fea": f"{i}-text.pt", "text": ""}) for i in range(count))
    (tmp_path / "list.jsonl").write_text("\n".join(rows))
    ours = VideoLoader(build_index(tmp_path / "list.jsonl"), batch_size=BATCH, num_workers=2)
    inner = DataLoader(
        LatentFiles(tmp_path, count),
        BATCH,
        shuffle=True,
        collate_fn=list,
        num_workers=2,
        persistent_workers=True,
    )
    theirs = plain_latents(inner, 16)
    race(
        {
            "VideoLoader": lambda: (sum(1 for _ in ours), ours.set_epoch(0)),
            "DataLoader, torch.load, plain bucketer": lambda: sum(
                1 for _ in itertools.islice(theirs, len(ours))
            ),
        }
    )
