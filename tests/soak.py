"""Loads many small clips, a few of them from bad files, and watches what the process holds."""

import gc
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import psutil

from clipfeed import VideoLoader, build_index
from tests.media import write_video


class Usage(NamedTuple):
    megabytes: float
    objects: int
    threads: int
    descriptors: int


def soak(folder, files, bad_files, epochs, pause=0):
    """The usage `pause` seconds after each epoch, and the number of bad files that were met."""
    index = _damaged_dataset(folder, files, bad_files)
    # In a new process, where no memory that other tests have freed can hide a leak.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_load, index, epochs, pause).result()


def _damaged_dataset(folder, files, bad_files):
    kinds = [write_video(folder / name, 8, 32, 32, gop=4) for name in ("a.mp4", "a.mkv")]
    (folder / "data").mkdir()
    paths = [folder / "data" / f"{i}.mp4" for i in range(files)]
    for i, path in enumerate(paths):
        path.write_bytes(kinds[i % 10 == 5].read_bytes())
    index = build_index(folder / "data")
    for i, path in enumerate(paths[:: files // bad_files]):  # after indexing, so that the loader meets them
        data = path.read_bytes()
        slice_header = data.index(b"\x65\x88")
        bad = [
            b"",
            data[:600],
            data[:48] + bytes(400) + data[448:],
            data[:slice_header] + b"\x65\x88\x00\x10" + data[slice_header + 4 :],
        ]
        path.write_bytes(bad[i % 4])
    return index


def _load(index, epochs, pause):
    warnings.filterwarnings("ignore", "a sample was replaced")
    loader = VideoLoader(index, sizes=[(16, 16)], frames=5, batch_size=20, num_workers=2, start="head")
    process, usage = psutil.Process(), []
    gc.freeze()  # so that collecting does not visit all of torch's objects
    for _ in range(epochs):
        for _ in loader:
            pass
        time.sleep(pause)
        gc.collect()
        megabytes = process.memory_info().rss / 2**20
        usage.append(Usage(megabytes, sys.getallocatedblocks(), process.num_threads(), process.num_fds()))
    return usage, len(loader.stats.failures)
