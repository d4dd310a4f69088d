import pytest
import torch
from torch.utils.data import DataLoader

from clipfeed import TemporalLengthBucketeer
from clipfeed.collate import CONCATENATE

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("width", [2, 2000])
def test_pinned_batches_survive_asynchronous_copies(width):
    samples = [{"video": torch.full((1, 16, 2, 8, width), float(i))} for i in range(64)]
    loader = DataLoader(samples, 4, collate_fn=list, pin_memory=True)
    on_device = []
    for batch in TemporalLengthBucketeer(loader, is_infinite=False):
        assert batch["video"].is_pinned()
        on_device.append(batch["video"].cuda(non_blocking=True))
    assert torch.equal(torch.cat(on_device).cpu(), torch.cat([sample["video"] for sample in samples]))


def test_cuda_samples_are_joined_on_their_device():
    parts = [torch.rand(1, 4, 2, 64, 64, device="cuda") for _ in range(2)]
    joined = CONCATENATE.collate([{"video": part} for part in parts], True)["video"]
    assert joined.is_cuda and torch.equal(joined, torch.cat(parts))
