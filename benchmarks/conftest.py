"""The harness: contenders take turns within one run, so that a noisy machine treats them alike."""

import os
import statistics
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


@pytest.fixture
def race(benchmark, report):
    """`race({"ours": f, "peer": g})` reports each peer's time as a multiple of the first contender's.

    The multiple is the median over the rounds. Returns every contender's median time in seconds.
    """

    def run(contenders, rounds=7):
        times = {name: [] for name in contenders}
        ours, *peers = contenders

        def lap(name):
            start = time.perf_counter()
            contenders[name]()
            times[name].append(time.perf_counter() - start)

        def lap_peers():
            for name in peers:
                lap(name)

        for warm_up in contenders.values():
            warm_up()
        benchmark.pedantic(lambda: lap(ours), setup=lap_peers, rounds=rounds)
        medians = {name: statistics.median(laps) for name, laps in times.items()}
        report(ours, medians[ours] * 1000, "ms")
        for name in peers:
            ratios = (theirs / mine for theirs, mine in zip(times[name], times[ours], strict=True))
            report(name, statistics.median(ratios), "x")
        return medians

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


@pytest.fixture(scope="session")
def videos(request, tmp_path_factory):
    """The paths of each set of videos, by the name of its folder. Without `--videos`, a generated set."""
    folders = [Path(folder) for folder in request.config.getoption("--videos")]
    if not folders:
        folders = [tmp_path_factory.mktemp("generated", numbered=False)]
        for seed in range(4):
            write_video(folders[0] / f"{seed}.mp4", 200, 640, 360, gop=250, seed=seed)
    return {folder.name: sorted(folder.glob("*.mp4")) for folder in folders}
