"""100,000 small clips, 1% of them bad: memory, threads and file descriptors must stay flat."""

import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil

from clipfeed import VideoLoader, build_index
from tests.media import write_video

FILES, CLIPS = 2000, 100_000


def soak(index):
    warnings.filterwarnings("ignore", "a sample was replaced")
    loader = VideoLoader(index, sizes=[(16, 16)], frames=5, batch_size=20, num_workers=2, start="head")
    process, readings = psutil.Process(), []
    while loader.stats.samples < CLIPS:
        for _ in loader:
            pass
        time.sleep(0.1)  # the system lists a thread for a moment after it is joined
        readings.append((process.memory_info().rss / 2**20, process.num_threads(), process.num_fds()))
    return readings, len(loader.stats.failures)


def test_soak(benchmark, report, tmp_path):
    kinds = [write_video(tmp_path / name, 8, 32, 32, gop=4) for name in ("a.mp4", "a.mkv")]
    (tmp_path / "data").mkdir()
    files = [tmp_path / "data" / f"{i}.mp4" for i in range(FILES)]
    for i, file in enumerate(files):
        file.write_bytes(kinds[i % 10 == 5].read_bytes())
    index = build_index(tmp_path / "data")
    for i, file in enumerate(files[::100]):  # after indexing, so that the loader meets them
        data = file.read_bytes()
        slice_header = data.index(b"\x65\x88")
        bad = [
            b"",
            data[:600],
            data[:48] + bytes(400) + data[448:],
            data[:slice_header] + b"\x65\x88\x00\x10" + data[slice_header + 4 :],
        ]
        file.write_bytes(bad[i % 4])
    # In a new process, where no memory freed by other benchmarks can hide a leak.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        readings, failures = benchmark.pedantic(lambda: pool.submit(soak, index).result(), rounds=1)
    early, late = readings[len(readings) // 10], readings[-1]
    report("bad files met", failures, "")
    for name, before, after in zip(("MB", "threads", "descriptors"), early, late, strict=True):
        report(f"{name} after 10%", before, "")
        report(f"{name} at the end", after, "")
    assert failures == FILES // 100
    assert late[0] - early[0] < 10
    assert {reading[1:] for reading in readings[len(readings) // 10 :]} == {early[1:]}
