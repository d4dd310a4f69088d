"""Memory for batches, and the copy that fills it. Both may be used from any thread and after a fork."""

import math
from collections.abc import Sequence

import torch

from clipfeed._native import buckets


def empty(shape: Sequence[int], dtype: torch.dtype, *, pin_memory: bool = False) -> torch.Tensor:
    """A writable, contiguous CPU tensor with arbitrary contents, whose memory nothing else refers to.

    Large ones come from a bounded pool, which gets the memory back when the storage dies; like any tensor
    over foreign memory, they cannot grow in place. Pinned ones come from torch's own allocator, which
    alone knows when an asynchronous copy has finished with them.
    """
    nbytes = math.prod(shape) * dtype.itemsize
    if pin_memory or nbytes < buckets.SMALLEST_POOLED_BYTES:
        return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=pin_memory)
    # Unlike view, resize_ leaves a tensor that is its own base, which detach_ requires.
    return torch.frombuffer(buckets.Lease(nbytes), dtype=dtype).resize_(shape)


def copy_into(out: torch.Tensor, source: torch.Tensor) -> None:
    """`out.copy_(source)`, on the calling thread alone and with the GIL released, for any strides.

    Conversion, broadcasting, overlapping memory, other devices, autograd and subclasses go to torch.
    """
    if not buckets.try_copy(out, source):
        out.copy_(source)
    elif not out.is_inference():
        torch.autograd.graph.increment_version(out)  # Lets autograd notice that a saved tensor changed.
