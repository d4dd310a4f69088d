"""Indexing: probing files, and manifests with 600-character captions and ten more columns."""

import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import psutil
import pytest

from clipfeed import build_index
from clipfeed.index.stored import VERSION, write_table
from clipfeed.index.table import IndexTable
from clipfeed.media.decoders.decord_library import library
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


@pytest.fixture(scope="module")
def manifest_of(tmp_path_factory):
    """`manifest_of(rows)` is a CSV file in which each row names a file of its own, as a hard link."""
    folder, rng = tmp_path_factory.mktemp("manifests"), random.Random(0)
    clips = [write_video(folder / f"{i}.mp4", 20 + 10 * i, 64 + 32 * (i % 3), 96) for i in range(6)]
    words = " ".join(rng.choices(["a", "person,", "walks", "slowly", "through", "the", "café"], k=5000))
    header = "path,text,id,score,motion,aesthetic,flow,seconds,views,camera,source,licence\n"

    @cache
    def part(number):
        (folder / f"part{number}").mkdir()
        copies = [shutil.copy(clip, folder / f"part{number}") for clip in clips]  # a file's links are limited
        for i in range(1000):
            os.link(copies[i % len(copies)], folder / f"part{number}/clip_{i:04}.mp4")
        return f"part{number}"

    def line(i):
        scores = ",".join(f"{rng.random() * 10:.4f}" for _ in range(5))
        path, text = f"{part(i // 1000)}/clip_{i % 1000:04}.mp4", words[i % 20_000 :][:600]
        return f'{path},"{text}",{i},{scores},{i % 977},static,site{i % 7},cc-by\n'

    @cache
    def manifest(rows):
        with (folder / f"{rows}.csv").open("w", encoding="utf-8") as file:
            file.writelines(itertools.chain([header], map(line, range(rows))))
        return folder / f"{rows}.csv"

    yield manifest
    shutil.rmtree(folder)


@pytest.fixture
def sizes(request):
    return [request.config.getoption("--rows") // tenfold for tenfold in (10, 1)]


@pytest.fixture
def index_path(tmp_path):
    yield tmp_path / "index/index.arrow"
    shutil.rmtree(tmp_path / "index", ignore_errors=True)  # gigabytes, which pytest would keep


def step(name, *arguments, package=None):
    """Runs one of index_steps.py in a new process. Its own memory leaves out the pages of mapped files."""
    command = [sys.executable, Path(__file__).with_name("index_steps.py"), name, *arguments]
    environment = dict(os.environ)
    if package:  # without `site`, whose hook for an editable install would come first
        command.insert(1, "-S")
        environment["PYTHONPATH"] = os.pathsep.join([package, *sys.path])
    with psutil.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        own = 0
        while process.poll() is None:
            own = max(own, (memory := process.memory_info()).rss - memory.shared)
            time.sleep(0.01)
        return json.loads(process.stdout.read()) | {"own": own}


def test_the_first_build(benchmark, report, manifest_of, sizes, index_path, request):
    """With probing aside. `--release` compares it with the first release's."""

    def build(rows, package=None):
        shutil.rmtree(index_path.parent, ignore_errors=True)
        figures = step(
            "build_release" if package else "build", manifest_of(rows), index_path, package=package
        )
        assert figures["rows"] == rows
        return figures

    def measure():
        for rows in sizes:
            ours = build(rows)
            report(f"{rows:,} rows: time", ours["seconds"], "s")
            report(f"{rows:,} rows: CPU time", ours["cpu"], "s")
            report(f"{rows:,} rows: peak memory", ours["peak"] / 1e6, "MB")
            report(f"{rows:,} rows: the file", index_path.stat().st_size / 1e6, "MB")
            if package := request.config.getoption("--release"):
                theirs = build(rows, package)
                report(f"{rows:,} rows: the release", theirs["seconds"] / ours["seconds"], "x")
                report(f"{rows:,} rows: the release's CPU time", theirs["cpu"] / ours["cpu"], "x")
                report(f"{rows:,} rows: the release's peak memory", theirs["peak"] / 1e6, "MB")

    benchmark.pedantic(measure, rounds=1)


def test_starting_again(benchmark, report, manifest_of, sizes, index_path):
    """With nothing changed, against a bare `os.stat` of the files."""

    def measure():
        peaks = []
        for rows in sizes:
            step("build", manifest := manifest_of(rows), index_path)
            runs = [(step("start_again", manifest, index_path), step("stat", manifest)) for _ in range(3)]
            assert {figures["rows"] for run in runs for figures in run} == {rows}
            report(f"{rows:,} rows: time", statistics.median(ours["seconds"] for ours, _ in runs), "s")
            for name, clock in (("time", "seconds"), ("CPU time", "cpu")):
                multiple = statistics.median(ours[clock] / bare[clock] for ours, bare in runs)
                report(f"{rows:,} rows: {name} over os.stat's", multiple, "times")
            peaks.append(max(ours["peak"] for ours, _ in runs))
            report(f"{rows:,} rows: peak memory", peaks[-1] / 1e6, "MB")
        report("memory for each further row", (peaks[1] - peaks[0]) / (sizes[1] - sizes[0]), "bytes")

    benchmark.pedantic(measure, rounds=1)


def test_the_first_batch_without_refresh(benchmark, report, manifest_of, sizes, index_path):
    """At ten times `--rows`. The index repeats 10,000 probed rows, and takes 1 GB for each million."""
    manifest = manifest_of(10_000)
    table = build_index(manifest, index_path=index_path.with_name("small.arrow"))._table
    batches = list(table.batches())

    def measure():
        for rows in (10 * size for size in sizes):
            repeated = batches * (rows // table.length)
            about = table.about | {"samples": rows}
            with index_path.open("wb") as file:
                write_table(IndexTable(repeated.__getitem__, list(map(len, repeated)), about, VERSION), file)
            figures = step("first_batch", manifest, index_path)
            assert figures["rows"] == rows
            report(f"{rows:,} rows: time", figures["seconds"], "s")
            report(f"{rows:,} rows: CPU time", figures["cpu"], "s")
            report(f"{rows:,} rows: memory beside mapped files", figures["own"] / 1e6, "MB")

    benchmark.pedantic(measure, rounds=1)


def test_findings_without_decoding(benchmark, report, manifest_of, sizes, index_path, tmp_path):
    """The whole command with its page, from an index that is up to date. Nearly every row is a duplicate."""
    manifest = manifest_of(sizes[-1])
    build_index(manifest, index_path=index_path)
    flags = ["--index-path", index_path, "--decode", "0", "--html", tmp_path / "plan.html"]

    def seconds():
        began = time.perf_counter()
        subprocess.run(["clipfeed", "plan", manifest, *flags], check=True, capture_output=True)
        return time.perf_counter() - began

    report(f"{sizes[-1]:,} rows", benchmark.pedantic(seconds, rounds=1), "s")
