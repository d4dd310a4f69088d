"""LeRobot episodes: two 640x480 AV1 cameras, one frame of each, the state and 50 actions, in batches of 64.

The peer needs the `lerobot` package, which the project does not depend on.
"""

import itertools
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial

import av
import pytest
import torch
from torch.utils.data import DataLoader

from benchmarks.test_remote import DELAY, apart
from clipfeed import Dataset, Stream, VideoLoader
from tests.media import leave_real_time
from tests.robots import FPS, TOP, WRIST, edit_info, write_episodes
from tests.servers import serve_http

EPISODES, LENGTH, BATCH, WORKERS = 40, 150, 64, 2
STEPS = [step / FPS for step in range(50)]
STREAMS = {"wrist": WRIST, "state": "observation.state", "action": Stream("action", offsets=STEPS)}
OPTIONS = {"sizes": [(640, 480)], "frames": 1, "start": "every", "batch_size": BATCH, "num_workers": WORKERS}


def film(source, path):
    """One episode, with the encoder's settings that LeRobot has by default."""
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        frames = [x.reformat(640, 480, "yuv420p") for x in itertools.islice(old.decode(video=0), LENGTH)]
        stream = new.add_stream(
            "libsvtav1", FPS, {"g": "2", "crf": "30", "preset": "12"}, width=640, height=480
        )
        for frame in itertools.islice(itertools.cycle(frames), LENGTH):
            new.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(), format="yuv420p")))
        new.mux(stream.encode())
    leave_real_time()
    return path


def join(episodes, path):
    with av.open(str(path), "w", options={"movflags": "faststart"}) as new:
        for number, episode in enumerate(episodes):
            with av.open(str(episode)) as old:
                if not number:
                    stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
                shift = int(number * LENGTH / FPS / old.streams.video[0].time_base)
                for packet in filter(lambda packet: packet.size, old.demux(video=0)):
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    new.mux(packet)


def write_dataset(root, takes, episodes):
    """Each camera has a file for every `EPISODES` episodes. Later files are links to the first."""

    def write(path, lengths, seed):
        if (first := path.with_name("file-000.mp4")) != path:
            return path.hardlink_to(first)
        return join(
            itertools.islice(itertools.cycle(takes[::-1] if WRIST in str(path) else takes), len(lengths)),
            path,
        )

    groups = [range(first, first + EPISODES) for first in range(0, episodes, EPISODES)]
    write_episodes(root, lengths=[LENGTH] * episodes, files={TOP: groups, WRIST: groups}, write=write)
    edit_info(root, lambda info: [info["features"][x].update(shape=[480, 640, 3]) for x in (TOP, WRIST)])
    return root


@pytest.fixture(scope="module")
def takes(videos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("takes")
    return [film(x, folder / x.name) for x in next(iter(videos.values()))[:4]]


@pytest.fixture(scope="module")
def root(takes, tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("robot"), takes, EPISODES)


def steady_seconds(batches, steps):
    """Of one batch, after the first three."""
    list(itertools.islice(batches, 3))
    began = time.perf_counter()
    assert sum(1 for _ in itertools.islice(batches, steps)) == steps
    return (time.perf_counter() - began) / steps


def to_bytes(picture, size):
    """A quarter as much then passes between the peer's processes."""
    picture = picture.mul_(255).byte()
    if size == (640, 480):
        return picture
    return torch.nn.functional.interpolate(
        picture[None, :, :, 80:560], size, mode="bilinear", antialias=True
    )[0]


@pytest.mark.parametrize("proxies", [False, True], ids=["originals", "proxies"])
def test_against_lerobot(race, root, tmp_path, proxies):
    """Each takes a few episodes whole, so that neither reads a batch that is not counted."""
    lerobot = pytest.importorskip("lerobot.datasets.lerobot_dataset")
    options = OPTIONS | ({"sizes": [(224, 224)], "proxies": tmp_path} if proxies else {})
    episodes = Dataset(root, streams=STREAMS, where="episode_index < 4")

    def read(batches):
        assert sum(len(batch["action"]) for batch in batches) == 4 * LENGTH

    def peer(workers, transform):
        frames = lerobot.LeRobotDataset(
            "local/robot", root=root, delta_timestamps={"action": STEPS}, image_transforms=transform
        )
        frames = torch.utils.data.Subset(frames, range(4 * LENGTH))
        return partial(
            read, DataLoader(frames, BATCH, shuffle=True, num_workers=workers, persistent_workers=True)
        )

    smaller = partial(to_bytes, size=options["sizes"][0])
    contenders = {
        "600 samples": lambda: read(VideoLoader(episodes, **options)),
        "LeRobotDataset": peer(WORKERS, None),
        "LeRobotDataset, made uint8 in its workers": peer(WORKERS, smaller),
    }
    race(contenders, rounds=3)


def test_a_delay_for_each_request(benchmark, report, root):
    ratios = []
    with apart(serve_http, root) as (url, set_delay):
        episodes = Dataset(url, streams=STREAMS)

        def seconds(delay):
            set_delay(delay)
            return steady_seconds(iter(VideoLoader(episodes, **OPTIONS)), 10)

        benchmark.pedantic(lambda: ratios.append(seconds(0) / seconds(DELAY)), rounds=3)
    report("its speed, over that without the delay", statistics.median(ratios), "x")


MEMORY = """
import itertools, re, sys
from benchmarks.test_robots import *

episodes = Dataset(sys.argv[1], streams=STREAMS)
batches = iter(VideoLoader(episodes, **OPTIONS))
sum(1 for _ in itertools.islice(batches, 8))
print(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def test_memory_at_ten_times_the_episodes(benchmark, report, takes, tmp_path, monkeypatch):
    """The process's own memory after eight batches. The index is mapped, so it does not count."""

    def measure(episodes):
        monkeypatch.setenv("CLIPFEED_CACHE_DIR", str(cache := tmp_path / f"index-{episodes}"))
        root = write_dataset(tmp_path / "robot", takes, episodes)
        Dataset(root, streams=STREAMS)
        used = int(subprocess.check_output([sys.executable, "-c", MEMORY, root])) * 1024
        shutil.rmtree(root)
        return used, sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())

    small, large = benchmark.pedantic(lambda: [measure(5 * EPISODES), measure(50 * EPISODES)], rounds=1)
    report("more memory, from 200 to 2,000 episodes", (large[0] - small[0]) / 1e6, "MB")
    report("more index", (large[1] - small[1]) / 1e6, "MB")
