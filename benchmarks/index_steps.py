"""What test_index.py measures, each in a new process. A step prepares, and returns the work to time."""

import json
import os
import re
import sys
import time
from pathlib import Path

SHAPE = {"num_frames": 20, "width": 64, "height": 96, "fps": 25.0, "duration": 0.8, "aspect": 2 / 3}


def build(manifest, index_path):
    from clipfeed.records.record import Record
    from clipfeed.sources import files

    files._examine_file = lambda *_: [Record(**SHAPE)]
    return start_again(manifest, index_path)


def build_release(manifest, index_path):
    from clipfeed.index.sources import manifest as reader

    reader.examine_file = lambda file, *_: [reader.Record(location=file.location, **SHAPE)]
    return start_again(manifest, index_path)


def start_again(manifest, index_path):
    from clipfeed import build_index

    return lambda: len(build_index(manifest, index_path=index_path))


def stat(manifest):
    with Path(manifest).open(encoding="utf-8") as lines:
        folder = Path(manifest).parent
        paths = [f"{folder}/{line.partition(',')[0]}" for line in lines][1:]
    return lambda: sum(1 for _ in map(os.stat, paths))


def first_batch(manifest, index_path):
    from clipfeed import Dataset, VideoLoader

    def work():
        options = {"sizes": [(64, 96), (96, 96), (128, 96)], "frames": [17, 33, 65], "batch_size": 4}
        loader = VideoLoader(Dataset(manifest, index_path=index_path, refresh=False), **options)
        assert len(next(iter(loader))["video"]) == 4
        return len(loader.index)

    return work


if __name__ == "__main__":
    work = globals()[sys.argv[1]](*sys.argv[2:])
    start, cpu = time.perf_counter(), time.process_time()
    figures = {"rows": work(), "seconds": time.perf_counter() - start, "cpu": time.process_time() - cpu}
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    print(json.dumps(figures | {"peak": peak}))
