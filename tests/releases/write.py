"""Writes what a release stores: `python -m tests.releases.write tests/releases/COMMIT`, with it installed.

The data lies in fsspec's memory, so that its locations and stamps are the same on every machine.
"""

import json
import shutil
import sys
import warnings
from datetime import datetime, timezone
from pathlib import Path

import fsspec
import torch

import clipfeed

SOURCE = "memory://released"
OPTIONS = {"sizes": [(16, 16)], "frames": 3, "batch_size": 2, "num_workers": 0}
RANDOM = OPTIONS | {"random_flip": True, "seed": 3}
SIDE, FRAMES = 64, 7


def y4m(level, mark=0):
    """Grey frames that grow brighter. No release's sample of the bytes holds the `mark`.

    The files are named .avi, since the first release lists no .y4m.
    """
    frames = [bytearray([level + 2 * i] * SIDE**2 + [128] * (SIDE**2 // 2)) for i in range(FRAMES)]
    frames[1][800:1100] = bytes([level + 2 + mark]) * 300
    header = f"YUV4MPEG2 W{SIDE} H{SIDE} F25:1 Ip A1:1 C420jpeg\n".encode()
    return header + b"".join(b"FRAME\n" + frame for frame in frames)


def put(name, data, year=2025):
    system = fsspec.filesystem("memory")
    system.pipe_file(f"{SOURCE}/{name}", data)
    system.store[f"/released/{name}"].created = datetime(year, 1, 1, tzinfo=timezone.utc)


def lay_out():
    for i in range(6):
        put(f"clips/{i}.avi", y4m(30 + 20 * i))
        put(f"clips/{i}.json", json.dumps({"caption": f"café {i}", "score": i / 2}).encode())
    put("clips/broken.avi", b"403 Forbidden")
    for name, data in {"a": y4m(40), "twin": y4m(40, mark=90), "b": y4m(90)}.items():
        put(f"twins/{name}.avi", data)
    put("western/a.avi", y4m(40))
    put("western/a.txt", "łódź".encode("cp1250"))


def keep(batch):
    return {"latents": batch["video"][:, :, 0].clone()}


def embed(texts):
    return [{"embeds": torch.tensor(list(text.encode()))} for text in texts]


def invert(sample, generator):
    return sample | {"video": 255 - sample["video"]}


def described(batches):
    return [[x["key"], x["text"], x["frame_indices"].tolist()] for x in batches]


def write(folder):
    lay_out()
    folder.mkdir()
    index = clipfeed.build_index(f"{SOURCE}/clips", index_path=folder / "index.arrow")
    clipfeed.build_index(f"{SOURCE}/western", index_path=folder / "western.arrow")
    loader = clipfeed.VideoLoader(index, **RANDOM)
    loader.set_epoch(2)
    batches = iter(loader)
    next(batches)
    run = {"state": loader.state_dict(), "rest": described([*batches, *loader])}
    (folder / "run.json").write_text(json.dumps(run) + "\n")
    if hasattr(clipfeed, "LatentCache"):
        list(clipfeed.VideoLoader(index, frame_cache=folder / "frames", **OPTIONS))
        cache = clipfeed.LatentCache(folder / "latents", clipfeed.VideoLoader(index, **RANDOM), variants=2)
        cache.encode_clips(keep, encoder="vae"), cache.encode_captions(embed, encoder="t5")
        twins = clipfeed.VideoLoader(f"{SOURCE}/twins", start="head", **OPTIONS)
        clipfeed.LatentCache(folder / "twins", twins).encode_clips(keep, encoder="vae")
        inverted = clipfeed.VideoLoader(index, transform=invert, **OPTIONS)
        clipfeed.LatentCache(folder / "inverted", inverted).encode_clips(keep, encoder="vae")
        loader = clipfeed.VideoLoader(index, start="head", **OPTIONS)
        put("clips/0.avi", y4m(30)[:9000])  # as while it is being copied
        clipfeed.LatentCache(folder / "verdict", loader).encode_clips(keep, encoder="vae")
    for hidden in [*folder.glob(".*"), *folder.glob("*/.drafts")]:
        shutil.rmtree(hidden)
    for lock in folder.rglob("*.lock"):
        lock.unlink()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write(Path(sys.argv[1]))
