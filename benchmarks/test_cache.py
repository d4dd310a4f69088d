"""`LatentCache`: filling it, finding what it lacks, and training from it."""

import itertools
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import psutil
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.utils.data import DataLoader

from benchmarks.test_loader import linked
from benchmarks.test_training import our_pass
from clipfeed import LatentCache, VideoLoader
from tests.media import write_video

ENTRIES = 100_000
WAN_LATENT, WAN_TEXT = (16, 21, 60, 104), (512, 4096)  # 81 frames of 832x480, and UMT5's padded output


def tiny_loader(manifest, **options):
    """With `fps`, every row has a window of its own, though all name one video."""
    return VideoLoader(manifest, sizes=[(16, 16)], frames=2, fps=20, num_workers=2, **options)


def tiny_manifest(folder, rows):
    write_video(folder / "clip.mp4", 6, 16, 16, gop=1)
    lines = (f"clip.mp4,{'a caption of some length ' * 6}{i}\n" for i in range(rows))
    (folder / "clips.csv").write_text("path,text\n" + "".join(lines))
    return folder / "clips.csv"


@pytest.mark.parametrize("pace", [0.5, 1, 2])
def test_filling(race, report, paths, tmp_path, pace):
    """The encoder waits, as for a GPU, for `pace` times what the loader takes. It shrinks like Wan's."""
    options = {"sizes": [(256, 256)], "frames": 17, "fps": 16, "batch_size": 2, "num_workers": 2}
    loader, folders = VideoLoader(linked(paths, tmp_path, 96), **options), itertools.count()
    our_pass(loader)
    began = time.perf_counter()
    our_pass(loader)
    seconds = pace * (time.perf_counter() - began) / len(loader)
    latents = torch.randn(2, 16, 5, 32, 32).bfloat16()

    def encode(batch):
        time.sleep(seconds)
        return {"latents": latents[: len(batch["key"])]}

    def fill():
        cache = LatentCache(tmp_path / f".cache{next(folders)}", loader)
        assert cache.encode_clips(encode, encoder="vae") == len(loader.index)

    def encoder_alone():
        for _ in range(len(loader)):
            encode({"key": "ab"})

    alone = {"loader alone": partial(our_pass, loader), "encoder alone": encoder_alone}
    filling, *others = race({"filling": fill} | alone, rounds=3, warm_up=False).values()
    report("speed, as a share of the slower one's", max(others) / filling, "")


def fill_many(folder, manifest):
    """The resident megabytes at each batch."""
    cache, readings = LatentCache(folder, tiny_loader(manifest, batch_size=100)), []

    def encode(batch):
        readings.append(psutil.Process().memory_info().rss / 2**20)
        return {"latents": torch.zeros(len(batch["key"]), 1024)}

    assert cache.encode_clips(encode, encoder="vae") == ENTRIES
    cache.encode_captions(lambda texts: [{"embeds": torch.zeros(len(x) % 7, 4)} for x in texts], encoder="t5")
    return readings


def test_many_entries(benchmark, report, tmp_path):
    """Each of the clips has 4 kB and a caption of its own."""
    folder, manifest = tmp_path / "cache", tiny_manifest(tmp_path, ENTRIES)
    # In a new process, where no memory freed by other benchmarks can hide a leak.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        readings = pool.submit(fill_many, folder, manifest).result()
    report("MB after 10% of the fill", readings[len(readings) // 10], "")
    report("MB at its end", readings[-1], "")
    report("files, with as many captions", sum(path.is_file() for path in folder.rglob("*")), "")
    loader = tiny_loader(manifest)
    assert benchmark.pedantic(lambda: LatentCache(folder, loader).missing(), rounds=3) == (0, 0)
    report("opening it and finding that nothing is missing", benchmark.stats["median"], "s")
    shutil.rmtree(folder)


def stacked(paths):
    """Pads as it joins, so that nothing is copied twice."""
    samples = list(map(load_file, paths))
    embeds = torch.empty(len(samples), *WAN_TEXT, dtype=torch.bfloat16)
    for row, sample in zip(embeds, samples, strict=True):
        row[: len(sample["embeds"])], row[len(sample["embeds"]) :] = sample["embeds"], 0
    return {"latents": torch.utils.data.default_collate([x["latents"] for x in samples]), "embeds": embeds}


@pytest.mark.parametrize("batch_size", [1, 4])
def test_batches_of_wan_latents(race, tmp_path, batch_size):
    """Both sides store the text unpadded, and read from the page cache. Only clipfeed has checksums."""
    count, latents, embeds = 96, torch.randn(WAN_LATENT).bfloat16(), torch.randn(WAN_TEXT).bfloat16()
    loader = tiny_loader(tiny_manifest(tmp_path, count), batch_size=batch_size)
    cache, files = LatentCache(tmp_path / "cache", loader, text_length=WAN_TEXT[0]), []

    def embedded(text):
        return {"embeds": embeds[: 60 + 2 * int(text.split()[-1])]}

    cache.encode_clips(lambda x: {"latents": latents.expand(len(x["key"]), *WAN_LATENT)}, encoder="vae")
    cache.encode_captions(lambda texts: list(map(embedded, texts)), encoder="t5")
    for i, row in enumerate(loader.index):
        files.append(path := tmp_path / f"{i}.safetensors")
        save_file({"latents": latents} | embedded(row.text), path)

    def consume(batches):
        assert sum(len(x["latents"]) for x in batches if x["embeds"].shape[1:] == WAN_TEXT) == count

    contenders = {"clipfeed": cache}
    for workers in range(3):
        options = {"persistent_workers": True, "multiprocessing_context": "fork"} if workers else {}
        contenders[f"DataLoader, {workers} workers"] = DataLoader(
            files, batch_size, shuffle=True, num_workers=workers, collate_fn=stacked, **options
        )
    race({name: partial(consume, batches) for name, batches in contenders.items()}, rounds=5)
    shutil.rmtree(tmp_path)


def test_the_first_hashing(benchmark, report, paths, tmp_path):
    """A cache hashes each version of a file once. Later starts only look at the files."""
    (data := tmp_path / "data").mkdir()
    for i in range(200):
        shutil.copyfile(paths[i % len(paths)], data / f"{i}.mp4")
    LatentCache(tmp_path / "cache", tiny_loader(data / "0.mp4")).encode_clips(
        lambda x: {"z": x["video"]}, encoder="z"
    )
    loader, seconds = tiny_loader(data), []
    for _ in range(2):
        began = time.perf_counter()
        LatentCache(tmp_path / "cache", loader).missing()
        seconds.append(time.perf_counter() - began)
    benchmark.pedantic(LatentCache(tmp_path / "cache", loader).missing, rounds=1)
    report("the first look", sum(path.stat().st_size for path in data.iterdir()) / 1e6 / seconds[0], "MB/s")
    report("a later one, for each file", seconds[1] / 200 * 1e6, "us")
