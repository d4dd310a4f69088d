"""Where clips start, and how each process gets its own sequence of starts."""

import functools
import hashlib
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler

import torch
from torch.utils.data import get_worker_info

from clipfeed.distributed.ranks import find_rank
from clipfeed.errors import VideoError


def select_video_extract(
    length: int = 16, generator: torch.Generator | None = None
) -> Callable[[torch.Tensor], torch.Tensor]:
    """A transform that takes `length` consecutive frames from a random place in a video."""
    let_generators_spawn()
    return functools.partial(_extract, length=length, generator=generator)


def _extract(video: torch.Tensor, length: int, generator: torch.Generator | None) -> torch.Tensor:
    start = draw_start(len(video), length, generator)
    return video[start : start + length]


def draw_start(frames: int, length: int, generator: torch.Generator | None) -> int:
    if frames < length:
        raise VideoError(f"the video has {frames} frames, but a clip needs {length}")
    # The last possible start is never drawn, so that seeds give the clips they always gave.
    return int(torch.randint(0, max(frames - length, 1), (1,), generator=generator))


class Reseeder:
    """Reseeds a generator in each rank and worker, since they all begin with a copy of the same one.

    A DataLoader gives its workers new seeds in every epoch, or else keeps them running.
    """

    def __init__(self, rank: int = 0, owner: tuple[int, int | None] = (0, None)) -> None:
        self._rank, self._owner = rank, owner

    def __reduce__(self) -> tuple[object, ...]:
        return Reseeder, (find_rank(self._rank)[0], self._owner)  # a spawned worker is in no process group

    def claim(self, generator: torch.Generator) -> None:
        worker = get_worker_info()
        owner = (find_rank(self._rank)[0], worker.seed if worker else None)
        if owner != self._owner:
            self._owner = owner
            digest = hashlib.sha256(repr(owner).encode() + generator.get_state().numpy().tobytes()).digest()
            generator.manual_seed(int.from_bytes(digest[:8], "little"))


@functools.cache
def let_generators_spawn() -> None:
    """Let generators be sent to a spawned worker, including any inside a user's transform.

    torch sends the state as a shared tensor that dies before the worker starts, which kills the worker.
    """
    ForkingPickler.register(
        torch.Generator, lambda it: (_restore_generator, (it.device, it.get_state().tolist()))
    )


def _restore_generator(device: torch.device, state: list[int]) -> torch.Generator:
    return torch.Generator(device).set_state(torch.tensor(state, dtype=torch.uint8, device="cpu"))
