"""Where clips start, and how each process comes by its own stream of starts."""

import functools
import hashlib
import os
from collections.abc import Callable

import torch
from torch.utils.data import get_worker_info

from clipfeed.errors import VideoError


def select_video_extract(
    length: int = 16, generator: torch.Generator | None = None
) -> Callable[[torch.Tensor], torch.Tensor]:
    """A transform that takes `length` consecutive frames from a random place in a video."""
    return functools.partial(_extract, length=length, generator=generator)


def _extract(video: torch.Tensor, length: int, generator: torch.Generator | None) -> torch.Tensor:
    start = draw_start(len(video), length, generator)
    return video[start : start + length]


def draw_start(frames: int, length: int, generator: torch.Generator | None) -> int:
    if frames < length:
        raise VideoError(f"the video has {frames} frames, but a clip needs {length}")
    # The last possible start is never drawn, so that seeds give the clips they always gave.
    return int(torch.randint(0, max(frames - length, 1), (1,), generator=generator))


class Streams:
    """Moves a generator onto a stream of its own in each rank and worker, which all begin with one copy.

    A DataLoader gives its workers new seeds in every epoch, or else keeps them running.
    """

    def __init__(self, rank: int | None = None, owner: tuple[int, int | None] = (0, None)) -> None:
        self._rank, self._owner = rank, owner

    def __reduce__(self) -> tuple[object, ...]:
        return Streams, (self._find_rank(), self._owner)  # a spawned worker is in no process group

    def claim(self, generator: torch.Generator) -> None:
        worker = get_worker_info()
        owner = (self._find_rank(), worker.seed if worker else None)
        if owner != self._owner:
            self._owner = owner
            digest = hashlib.sha256(repr(owner).encode() + generator.get_state().numpy().tobytes()).digest()
            generator.manual_seed(int.from_bytes(digest[:8], "little"))

    def _find_rank(self) -> int:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank()
        return int(os.environ.get("RANK") or self._rank or 0)
