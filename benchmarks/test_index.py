"""Building an index, and opening a large one."""

import itertools
import json
import subprocess
import sys
import time

from clipfeed import Index, build_index
from clipfeed.video.decoders.decord_library import library
from tests.media import write_video


def test_indexing_mp4s(videos, race, one_core, tmp_path):
    """The whole build, from listing the folder to the stored file, against decord's open alone."""
    decord = library()
    files = [video for paths in videos.values() for video in paths]
    folder = tmp_path / "videos"
    folder.mkdir()
    paths = [folder / f"{i}.mp4" for i in range(len(files) * (500 // len(files) or 1))]
    for path, video in zip(paths, itertools.cycle(files)):
        path.symlink_to(video.resolve())
    builds = itertools.count()

    def ours():
        index = build_index(folder, index_path=tmp_path / f"{next(builds)}.arrow")
        assert len(index) == len(paths)

    def with_decord():
        for path in paths:
            reader = decord.VideoReader(str(path), num_threads=1)
            assert len(reader) and reader.get_avg_fps()

    race({"clipfeed": ours, "decord": with_decord}, rounds=3)


OPEN = """
import json, resource, sys, time
from clipfeed import Index

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

before, start, cpu = resident(), time.perf_counter(), time.thread_time()
index = Index.open(sys.argv[1])
print(json.dumps([time.perf_counter() - start, time.thread_time() - cpu, resident() - before, len(index)]))
"""


def test_opening_a_million_rows(benchmark, report, tmp_path):
    """Each open is the first of a new process. Its memory is the file's pages, which processes share."""
    write_video(tmp_path / "clip.mp4")
    figures = []
    for rows in (100_000, 1_000_000):
        manifest, path = tmp_path / f"{rows}.csv", tmp_path / f"{rows}.arrow"
        lines = (f"clip.mp4,{'a caption of some length ' * 6}{i},{i % 97}.5\n" for i in range(rows))
        manifest.write_text("path,text,score\n" + "".join(lines))
        start = time.perf_counter()
        build_index(manifest, index_path=path)
        report(f"{rows:,} rows: build from a manifest", time.perf_counter() - start, "s")
        runs = [json.loads(subprocess.check_output([sys.executable, "-c", OPEN, path])) for _ in range(3)]
        seconds, cpu, memory, length = sorted(runs)[1]
        assert length == rows
        report(f"{rows:,} rows: open", seconds * 1000, "ms")
        report(f"{rows:,} rows: memory", memory / 1e6, "MB")
        figures.append((seconds, cpu, memory))
    for name, small, large in zip(("time", "CPU time", "memory"), *figures, strict=True):
        report(f"growth in {name} for 10 times the rows", large / small, "times")
    index = benchmark.pedantic(Index.open, (path,), rounds=3)
    start = time.perf_counter()
    for i in range(0, rows, 100):
        index[i]
    report("one row", (time.perf_counter() - start) / (rows / 100) * 1e6, "us")
