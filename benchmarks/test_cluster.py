"""What `RayExecutor` costs. Run it as `python tests/cluster/network.py make bench ARGS="-k cluster"`."""

import statistics
import time

import psutil
import pytest

from clipfeed import Dataset, RayExecutor, VideoLoader, build_index
from tests.cluster.common import cluster_of
from tests.media import write_video

SHAPES = {"17x256x256": ((256, 256), 17), "81x832x480": ((832, 480), 81)}


@pytest.fixture(scope="module")
def cluster():
    with cluster_of({"num_cpus": 17}):
        yield


def cpu_seconds():
    """Of this process, and of all of Ray's."""
    others = (child.cpu_times() for child in psutil.Process().children(recursive=True))
    return time.process_time(), sum(x.user + x.system for x in others)


def cost_of(loader):
    """For each clip of an epoch. Nothing is left running, as the next epoch is not read ahead."""
    before, began = cpu_seconds(), time.perf_counter()
    clips = sum(len(batch["key"]) for batch in loader)
    loader.set_epoch(loader.epoch + 2)
    seconds, after = time.perf_counter() - began, cpu_seconds()
    return [(x - y) / clips for x, y in zip(after, before, strict=True)], clips / seconds


@pytest.mark.parametrize("shape", SHAPES)
def test_cpu_time_on_two_actors(benchmark, report, cluster, paths, shape):
    size, frames = SHAPES[shape]
    dataset = Dataset(paths, repeats=-(-2000 // frames // len(paths)))
    options = {"sizes": [size], "frames": frames, "batch_size": 2}
    far, near = VideoLoader(dataset, executor=RayExecutor(2, 1), **options), VideoLoader(dataset, **options)
    cost_of(far), cost_of(near)
    rounds = []
    benchmark.pedantic(lambda: rounds.append([cost_of(x)[0] for x in (far, near)]), rounds=5)
    figures = {
        "decoding here": [1000 * here[0] for _, here in rounds],
        "in the trainer": [1000 * there[0] for there, _ in rounds],
        "in all": [1000 * sum(there) for there, _ in rounds],
    }
    for name, values in figures.items():
        report(name, statistics.median(values), "ms")
    report("the trainer's share", statistics.median(100 * there[0] / here[0] for there, here in rounds), "%")
    report("total CPU time", statistics.median(sum(there) / here[0] for there, here in rounds), "x")


def sleep(sample, _):
    time.sleep(0.2)
    return sample


def test_sixteen_actors_that_sleep(benchmark, report, cluster, tmp_path):
    """Each clip is tiny, and then takes 0.2 s of an actor's one core."""
    for i in range(32):
        write_video(tmp_path / f"{i}.mp4", 2, 16, 16)
    loaders = [
        VideoLoader(
            Dataset(tmp_path, repeats=max(1, actors // 2)),
            sizes=[(8, 8)],
            frames=1,
            transform=sleep,
            executor=RayExecutor(actors, 1),
        )
        for actors in (16, 1)
    ]
    for loader in loaders:
        cost_of(loader)
    rounds = []
    benchmark.pedantic(lambda: rounds.append([cost_of(x)[1] for x in loaders]), rounds=3)
    report("clips a second, against one actor", statistics.median(a / b for a, b in rounds), "x")


def test_the_drivers_share_of_an_index(benchmark, report, cluster, tmp_path):
    video, rows = write_video(tmp_path / "video.mp4", 30), 20_000
    (tmp_path / "data").mkdir()
    for i in range(rows):
        (tmp_path / f"data/{i}.mp4").symlink_to(video)
    (tmp_path / "m.csv").write_text("path,text\n" + "".join(f"data/{i}.mp4,x\n" for i in range(rows)))

    def seconds(executor):
        began = time.process_time()
        build_index(tmp_path / "m.csv", index_path=tmp_path / f"{time.time_ns()}.arrow", executor=executor)
        return time.process_time() - began

    rounds = []
    with RayExecutor(2, 1) as executor:
        seconds(executor)
        benchmark.pedantic(lambda: rounds.append((seconds(executor), seconds(None))), rounds=3)
    for name, values in zip(("in the driver", "all here"), zip(*rounds, strict=True), strict=True):
        report(name, 1e6 * statistics.median(values) / rows, "µs a row")
