import io
import itertools
import random
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from clipfeed import probe, read_clip
from clipfeed.formats.tar import list_members
from clipfeed.formats.tensors import describe_tensors, read_tensor
from clipfeed.storage.opening import open_source
from clipfeed.storage.urls import join
from tests.media import write_video
from tests.servers import serve_http

FRAMES, WINDOW = 570, 24
# Shape, and the dimension of time.
LATENTS = {"tempofunk": ((FRAMES, 4, 64, 64), 0), "pyramid-flow": ((1, 16, FRAMES, 48, 80), 2)}
FORMATS = {
    "pt": (torch.save, lambda path: torch.load(path, weights_only=True)),
    "npy": (lambda tensor, path: np.save(path, tensor.numpy()), lambda path: torch.from_numpy(np.load(path))),
    "safetensors": (
        lambda tensor, path: safetensors.torch.save_file({"": tensor}, path),
        lambda path: safetensors.torch.load_file(path)[""].clone(),  # load_file alone only maps it
    ),
}
# What a user who knows of memory maps would write.
MAPPED = {
    "pt": lambda path: torch.load(path, weights_only=True, mmap=True),
    "npy": lambda path: torch.from_numpy(np.load(path, mmap_mode="c")),
    "safetensors": lambda path: safetensors.torch.load_file(path)[""],
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("layout", LATENTS)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_latent_window(race, one_core, tmp_path, layout, format, dtype):
    (shape, dim), (save, load), path = LATENTS[layout], FORMATS[format], tmp_path / f"latent.{format}"
    save(torch.rand(shape).to(getattr(torch, dtype)), path)

    def ours(start):
        with open_source(path) as source:
            return read_tensor(source, describe_tensors(source)[""].narrow(dim, start, WINDOW))

    def slicing(load):
        return lambda start: (
            load(path).narrow(dim, start, WINDOW).clone(memory_format=torch.contiguous_format)
        )

    readers = {"clipfeed": ours, "load and slice": slicing(load), "map and slice": slicing(MAPPED[format])}
    assert all(torch.equal(read(100), ours(100)) for read in readers.values())

    def windows(read):
        for start in range(0, FRAMES - WINDOW, 137):
            read(start)

    race({name: lambda read=read: windows(read) for name, read in readers.items()})


def test_tar_index(race, one_core, tmp_path):
    with tarfile.open(path := tmp_path / "shard.tar", "w") as tar:
        for i, (extension, size) in itertools.product(range(1000), [("mp4", 50_000), ("txt", 80)]):
            member = tarfile.TarInfo(f"{i:06}.{extension}")
            member.size = size
            tar.addfile(member, io.BytesIO(bytes(size)))

    def standard():
        with tarfile.open(path, "r:") as tar:
            return [(member.name, member.offset_data, member.size) for member in tar]

    assert list_members(path) == standard()
    race({"clipfeed": lambda: list_members(path), "tarfile": standard})


def test_share_of_a_remote_video_fetched(benchmark, report, videos, tmp_path):
    """A random 17-frame clip of a file not seen before: the header, the index and the window."""
    long = write_video(tmp_path / "long.mp4", frames=1500, width=320, height=176, gop=50)
    sets = {**videos, "a minute, keyframes 2 s apart": [long]}
    rng = random.Random(0)

    def fetch(path):
        frames = range(start := rng.randrange(probe(path).num_frames - 16), start + 17)
        with serve_http(path.parent) as server:  # a new port each time, so that nothing is remembered
            read_clip(join(server.url, path.name), frames, width=256, height=256)
            return server.bytes_sent, path.stat().st_size, len(server.requests)

    def fetch_all():
        return {name: [fetch(Path(path)) for path in paths for _ in range(3)] for name, paths in sets.items()}

    for name, clips in benchmark.pedantic(fetch_all, rounds=1).items():
        sent, size, requests = np.mean(clips, axis=0)
        report(f"{name}: share of the bytes fetched", 100 * sent / size, "%")
        report(f"{name}: fetched per clip", sent / 1e6, "MB")
        report(f"{name}: requests per clip", requests, "")
