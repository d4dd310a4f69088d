"""The harness: contenders take turns within one run, so that a noisy machine treats them alike."""

import os
import statistics
import threading
import time
from pathlib import Path

import pytest

from tests.media import write_video

_figures = []


@pytest.fixture
def report(benchmark, request):
    """`report(name, value, unit)` saves a figure with the benchmark and prints it in the summary."""

    def add(name, value, unit):
        benchmark.extra_info[name] = {"value": value, "unit": unit}
        _figures.append((request.node.name, name, value, unit))

    return add


def assert_at_rest():
    """A loader that read its next epoch ahead would do so on the peer's clock, and be ahead on its own."""
    assert not [thread.name for thread in threading.enumerate() if thread.name.startswith("clipfeed")]


@pytest.fixture
def race(benchmark, report):
    """`race({"ours": f, "peer": g})` reports each peer's time as a multiple of the first contender's.

    The multiple is the median over the rounds. Returns the first's median seconds, times each multiple.
    A contender may be a list of jobs, the same for all; then they take turns at each job.
    """

    def run(contenders, rounds=7, warm_up=True, clock=time.perf_counter):
        jobs = {name: work if isinstance(work, list) else [work] for name, work in contenders.items()}
        times = {name: [] for name in jobs}
        ours, *peers = jobs

        def lap():
            for laps in times.values():
                laps.append(0)
            for turn in zip(*jobs.values(), strict=True):
                for laps, job in zip(times.values(), turn, strict=True):
                    start = clock()
                    job()
                    laps[-1] += (clock() - start) / len(jobs[ours])
                    assert_at_rest()

        if warm_up:
            for work in jobs.values():
                work[0]()
        benchmark.pedantic(lap, rounds=rounds)
        seconds = {ours: statistics.median(times[ours])}
        report(ours, seconds[ours] * 1000, "ms")
        for name in peers:
            multiple = statistics.median(a / b for a, b in zip(times[name], times[ours], strict=True))
            report(name, multiple, "x")
            seconds[name] = multiple * seconds[ours]
        return seconds

    return run


@pytest.fixture
def one_core():
    """Confines this thread, the threads that it starts and torch to one core."""
    import torch

    cores, threads = os.sched_getaffinity(0), torch.get_num_threads()
    os.sched_setaffinity(0, {max(cores)})
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
    os.sched_setaffinity(0, cores)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures (x: that contender's time over ours)")
    for test, name, value, unit in _figures:
        terminalreporter.line(f"{test:<56} {name:<44} {value:>10.3f} {unit}")


def pytest_addoption(parser):
    parser.addoption(
        "--videos",
        action="append",
        default=[],
        metavar="FOLDER",
        help="real H.264 MP4s to measure on; may be repeated",
    )
    parser.addoption(
        "--rows", type=int, default=1_000_000, help="in the larger manifest; a multiple of 10,000"
    )
    parser.addoption(
        "--release", metavar="FOLDER", help="holds the first release's `clipfeed` package, built"
    )


def pytest_generate_tests(metafunc):
    if "paths" in metafunc.fixturenames:
        names = [Path(folder).name for folder in metafunc.config.getoption("--videos")]
        metafunc.parametrize("paths", names or ["generated"], indirect=True)


@pytest.fixture
def paths(request, videos):
    """Runs the benchmark once for each set of videos."""
    return videos[request.param]


@pytest.fixture(scope="session")
def videos(request, tmp_path_factory):
    """The paths of each set of videos, by the name of its folder. Without `--videos`, a generated set."""
    folders = [Path(folder) for folder in request.config.getoption("--videos")]
    if not folders:
        folders = [tmp_path_factory.mktemp("generated", numbered=False)]
        for seed in range(4):
            write_video(folders[0] / f"{seed}.mp4", 200, 640, 360, gop=250, seed=seed)
    return {folder.name: sorted(folder.glob("*.mp4")) for folder in folders}
