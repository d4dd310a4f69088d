"""Small data and encoders for `LatentCache`, and its comparison with the loader."""

import torch

from clipfeed import LatentCache, VideoLoader
from tests.media import write_video

OPTIONS = {"sizes": [(16, 16)], "frames": [5], "batch_size": 2, "num_workers": 1}
RANDOM = {"random_crop": True, "random_flip": True}


def videos(folder, numbers, frames=12):
    folder.mkdir(parents=True, exist_ok=True)
    for i in numbers:
        write_video(folder / f"{i}.mp4", frames, seed=i).with_suffix(".txt").write_text("a" * (i + 1))
    return folder


def loader_of(source, **options):
    return VideoLoader(source, **OPTIONS | options)


def cache_of(folder, source, variants=1, text_length=None, **options):
    return LatentCache(folder, loader_of(source, **options), variants=variants, text_length=text_length)


def keep(batch):
    """An encoder that changes nothing, so that a test sees what it was given."""
    described = ("frame_indices", "repeat", "times")
    return {name: x for name, x in batch.items() if isinstance(x, torch.Tensor) and name not in described}


def embed(texts):
    return [{"embeds": torch.full((len(x) + 1, 3), len(x) + 1.0), "pooled": torch.ones(2)} for x in texts]


def fill(cache):
    return cache.encode_clips(keep, encoder="vae"), cache.encode_captions(embed, encoder="t5")


def clips(batches):
    """Each clip's key and tensors, in a form that can be hashed."""
    return [
        (key, *((name, str(x[i].tolist())) for name, x in sorted(tensors.items())))
        for batch in batches
        for tensors in [keep(batch) | {"frame_indices": batch["frame_indices"]}]
        if [tensors.pop(name, None) for name in ("embeds", "embeds_mask", "pooled")]
        for i, key in enumerate(batch["key"])
    ]


def check_against(cache, loader, variants=1):
    """The first epochs are the loader's. Later ones have its order and captions."""
    for epoch in range(2 * variants):
        cache.set_epoch(epoch), loader.set_epoch(epoch)
        assert len(cache) == len(loader)
        for got, want in zip(cache, loader, strict=True):
            assert (got["key"], got["text"]) == (want["key"], want["text"])
            assert torch.equal(got["repeat"], want["repeat"])
            if "embeds" in got:
                assert got["embeds"][:, 0, 0].tolist() == [len(text) + 1 for text in got["text"]]
            if epoch < variants:
                assert got.keys() >= want.keys()
                for name, value in want.items():
                    assert torch.equal(got[name], value) if torch.is_tensor(value) else got[name] == value, (
                        name
                    )
