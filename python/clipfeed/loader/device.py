"""What a pass needs for batches that lie on a GPU or in pinned memory."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from clipfeed.collate import Batch
from clipfeed.loader.faults import LoaderStats
from clipfeed.loader.options import LoaderOptions
from clipfeed.media.decoders import sessions
from clipfeed.media.decoders.cuda import CPU, bound
from clipfeed.media.decoders.gpu import counting_cpu_clips
from clipfeed.streams.base import Shapes

_counting = threading.Lock()


def slot_bytes(options: LoaderOptions, clips: int, shapes: Shapes) -> int:
    """The memory of a batch's slots. torch rounds each pinned tensor up to a power of two."""
    sizes = [clips * math.prod(shape) * dtype.itemsize for shape, dtype in shapes.values()]
    pinned = options.pin_memory and options.device == CPU
    return sum(1 << (size - 1).bit_length() if pinned and size else size for size in sizes)


class PassDevice:
    """The device of one pass. On a GPU, batches are made on the workers' stream and then handed over."""

    def __init__(self, device: torch.device, stats: LoaderStats) -> None:
        self.device, self._stats, self._process = bound(device), stats, os.getpid()

    def reading(self) -> AbstractContextManager[None]:
        """For reading clips on the calling thread's own stream."""
        return nullcontext() if self.device == CPU else self._on(torch.cuda.current_stream(self.device))

    def working(self) -> AbstractContextManager[None]:
        """For allocating and filling batches beside the trainer."""
        return nullcontext() if self.device == CPU else self._on(_workers_stream(self.device))

    def finished(self) -> Any:
        """An event that follows all that the workers have asked of the GPU."""
        return None if self.device == CPU else _workers_stream(self.device).record_event()

    def hand_over(self, batch: Batch, finished: Any) -> None:
        """The caller's stream waits for the batch, whose memory then waits for that stream."""
        if self.device == CPU:
            return
        stream = torch.cuda.current_stream(self.device)
        stream.wait_event(finished)
        for value in tree_leaves(batch):
            if isinstance(value, torch.Tensor) and value.is_cuda:
                value.record_stream(stream)

    def close(self) -> None:
        if self.device != CPU and self._process == os.getpid():
            sessions.close_idle()

    @contextmanager
    def _on(self, stream: torch.cuda.Stream) -> Iterator[None]:
        with torch.cuda.device(self.device.index), torch.cuda.stream(stream), counting_cpu_clips(self._count):
            yield

    def _count(self, clips: int) -> None:
        with _counting:
            self._stats.decoded_on_cpu += clips


@cache
def _workers_stream(device: torch.device) -> Any:
    """One for all of them: torch keeps freed memory by stream, and one resize fills a GPU anyway."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
