"""The bucketeers against a plain-Python bucketer and against memcpy, with no time spent on loading."""

import ctypes
import random

import pytest
import torch

from benchmarks.plain_bucketer import plain_images, plain_latents
from clipfeed import Bucketeer, TemporalLengthBucketeer

pytestmark = pytest.mark.usefixtures("one_core")


class Preloaded(list):
    """Stands in for a DataLoader whose workers always have a batch ready."""

    sampler = None

    def __init__(self, samples, batch_size):
        samples = random.Random(0).sample(samples, len(samples))
        super().__init__(samples[i : i + batch_size] for i in range(0, len(samples), batch_size))
        self.batch_size = batch_size


def drawing(batches, count):
    """Draws batches as a trainer does: each stays alive until the next has arrived."""

    def draw():
        for _ in range(count):
            _batch = next(batches)

    return draw


def latent(frames, height, width, sliced):
    video = torch.full((1, 16, frames + sliced, height, width), 0.5)
    return {
        "video": video[:, :, :frames],
        "prompt_embed": torch.ones(1, 128, 4096, dtype=torch.bfloat16),
        "prompt_attention_mask": torch.ones(1, 128, dtype=torch.int64),
        "pooled_prompt_embed": torch.ones(1, 768, dtype=torch.bfloat16),
        "identifier": "video",
    }


def copying(samples, batch_size):
    """One memcpy of each tensor's size, from the start of its memory, into pages that are already mapped."""
    batches = [
        [value for sample in samples[i : i + batch_size] for value in tensors(sample)]
        for i in range(0, len(samples), batch_size)
    ]
    out = torch.zeros(max(sum(part.nbytes for part in batch) for batch in batches), dtype=torch.uint8)

    def copy():
        for batch in batches:
            address = out.data_ptr()
            for part in batch:
                ctypes.memmove(address, part.data_ptr(), part.nbytes)
                address += part.nbytes

    return copy


def tensors(sample):
    return filter(torch.is_tensor, sample.values())


@pytest.mark.parametrize("layout", ["contiguous", "sliced"])
@pytest.mark.parametrize("height,width", [(48, 80), (96, 160)])
def test_latents(race, height, width, layout):
    samples = [latent(frames, height, width, layout == "sliced") for frames in range(1, 17) for _ in range(4)]
    loader = Preloaded(samples, 4)
    race(
        {
            "TemporalLengthBucketeer": drawing(TemporalLengthBucketeer(loader, 16), len(loader)),
            "plain Python": drawing(plain_latents(loader, 16), len(loader)),
            "memcpy": copying(samples, 4),
        },
        rounds=9,
    )


def tiny_images(buckets, batch_size=4, count=8000):
    """Samples spread evenly over the buckets. Their shapes are the smallest that differ."""
    shapes = ((width, height) for width in range(1, 257) for height in range(1, 257))
    sizes = sorted(shapes, key=lambda size: size[0] * size[1])[:buckets]
    samples = [
        {"video": torch.ones(3, height, width, dtype=torch.uint8), "text": "a caption"}
        for width, height in sizes * (count // buckets // batch_size * batch_size)
    ]
    return Preloaded(samples, batch_size), sizes


@pytest.mark.parametrize("samples", [512, 8192], ids=["cached", "uncached"])
@pytest.mark.parametrize("batch_size", [4, 8])
def test_tiny_samples_in_64_buckets(race, batch_size, samples):
    """Samples that were just loaded are in the processor's cache; most of a large preloaded set is not."""
    loader, sizes = tiny_images(64, batch_size, samples)
    race(
        {
            "Bucketeer": drawing(Bucketeer(loader, sizes), 2048),
            "plain Python": drawing(plain_images(loader, sizes), 2048),
        },
        rounds=15,
    )


def test_cost_as_buckets_grow(race):
    """More shapes also mean larger samples, and more of them waiting. The last row has neither effect."""
    setups = {f"{buckets} buckets": tiny_images(buckets) for buckets in (64, 4, 250, 1000)}
    setups["1000 buckets, 64 in use"] = tiny_images(64)[0], setups["1000 buckets"][1]
    race({name: drawing(Bucketeer(*setup), 2000) for name, setup in setups.items()}, rounds=15)
