"""Proxies and the frame cache, in CPU time on one core. Clips are cropped from the centre, as by default."""

import shutil
import time
from functools import partial
from hashlib import sha256

import pytest
import torch

from benchmarks.peers import centre, resize, torchcodec_frames
from benchmarks.test_codecs import through_a_loader
from benchmarks.test_loader import FRAMES, SIZE
from benchmarks.test_training import transcoded
from clipfeed import VideoLoader

pytestmark = pytest.mark.usefixtures("one_core")
OPTIONS = {"sizes": [SIZE], "frames": FRAMES, "batch_size": 2, "num_workers": 0}


def peer(clips):
    return [resize(centre(torchcodec_frames(path, range(x[0], x[-1] + 1)), SIZE), SIZE) for path, x in clips]


def cpu_seconds(run):
    began = time.process_time()
    run()
    return time.process_time() - began


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def copied(paths, folder, copies):
    """Each gets an ending of its own, so that no two share a proxy."""
    folder.mkdir()
    for i, path in enumerate(list(paths) * copies):
        with shutil.copyfile(path, folder / f"{i}.mp4").open("ab") as file:
            file.write((12).to_bytes(4, "big") + b"free" + i.to_bytes(4, "big"))
    return folder


def first_epoch(report, data, folder, **option):
    """Returns a warm epoch, the usual one, and their clips."""
    usual, clips = through_a_loader(VideoLoader(data, **OPTIONS), data)
    loader = VideoLoader(data, **OPTIONS, **option)
    report(
        "the first epoch, over a usual one", cpu_seconds(lambda: list(loader)) / cpu_seconds(usual), "times"
    )
    report("its bytes, over the videos'", bytes_in(folder) / bytes_in(data), "times")
    return through_a_loader(loader, data)[0], usual, clips


def test_proxies(race, report, paths, tmp_path):
    data, folder = copied(paths, tmp_path / "data", 4), tmp_path / "proxies"
    warm, usual, clips = first_epoch(report, data, folder, proxies=folder)
    got, want = (torch.cat([batch["video"] for batch in run()]).float() for run in (warm, usual))
    decibels = 10 * (255**2 / (got - want).square().mean((1, 2, 3, 4))).log10()
    report("mean PSNR", decibels.mean().item(), "dB")
    report("the worst clip's", decibels.min().item(), "dB")

    # Each video is one stretch, which is named by its hash.
    copies = {x: next(folder.rglob(f"{sha256(x.read_bytes()).hexdigest()[:32]}*.mp4")) for x, _ in clips}

    def peer_on_the_copies():
        return [
            centre(torchcodec_frames(copies[path], range(x[0], x[-1] + 1)), SIZE).contiguous()
            for path, x in clips
        ]

    contenders = {
        "warm": warm,
        "torchcodec": partial(peer, clips),
        "torchcodec on the proxies": peer_on_the_copies,
    }
    race(contenders, rounds=5, clock=time.process_time)


def test_the_frame_cache(race, report, paths, tmp_path):
    """One video in six, or in four, has 1,190 frames."""
    long = transcoded(paths[0], tmp_path / "long.mp4", "libx264", None, {"preset": "veryfast"}, frames=1190)
    data, folder = copied([long, *paths[1:6]], tmp_path / "data", 2), tmp_path / "cache"
    warm, _, clips = first_epoch(report, data, folder, frame_cache=folder)
    race({"warm": warm, "torchcodec": partial(peer, clips)}, rounds=5, clock=time.process_time)
    shutil.rmtree(folder)
