"""Ranks that do a long job together, such as filling a cache.

They meet through torch.distributed's store. A collective would give up after ten minutes, and a job may take
days; here a rank waits for as long as the others show signs of life.
"""

import json
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
import torch.distributed as dist
from numpy.typing import NDArray

from clipfeed.distributed.meeting import Meeting, wait_until
from clipfeed.distributed.ranks import from_environment, process_group
from clipfeed.errors import ClipfeedError

T = TypeVar("T")
_BEAT_SECONDS = 0.5


class RankGroup:
    """A process that waits for no other: it is alone, or was given its rank."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size = rank, size
        self.agrees = size == 1  #: whether all see the same entries as missing
        self.helps_others = False  #: whether it goes on with what the others have not done yet
        self._totals: Counter[str] = Counter()

    def share(self, missing: NDArray[Any], numbers: NDArray[Any], turn: int = 0) -> NDArray[Any]:
        """This rank's part. Ranks that may not agree go by `numbers`, which do not depend on the cache."""
        if self.agrees:
            return np.array_split(missing, self.size)[(self.rank + turn) % self.size]
        own: NDArray[Any] = missing[numbers % self.size == self.rank]
        return own

    def from_first(self, compute: Callable[[], T]) -> T:
        """What rank 0 computes, once all have come. It must survive JSON."""
        return compute()

    def meet(self, wait: bool = True) -> None:
        """Wait until all have come here."""

    def add(self, name: str, count: int) -> int:
        """Add to one of the group's totals, and give it."""
        self._totals[name] += count
        return self._totals[name]


class _Distributed(RankGroup):
    def __init__(self, job: str, timeout: float | None) -> None:
        super().__init__(dist.get_rank(), dist.get_world_size())
        self.agrees, self._job, self._timeout, self._points = True, job, timeout or math.inf, 0
        meeting = Meeting(job)
        meeting.wait(timeout, f"Every rank must call {job}; if they do, raise the loader's timeout")
        self.store = meeting.store

    def from_first(self, compute: Callable[[], T]) -> T:
        self.meet()
        name = f"result {self._points}"
        if self.rank == 0:
            self.store.set(name, json.dumps(compute()))
        self._wait(lambda: self.store.check([name]))
        result: T = json.loads(self.store.get(name))
        return result

    def meet(self, wait: bool = True) -> None:
        self._points += 1
        self.add(point := f"point {self._points}", 1)
        self._wait(lambda: not wait or self.add(point, 0) == self.size)

    def add(self, name: str, count: int) -> int:
        return int(self.store.add(name, count))

    def beat(self, stopped: threading.Event) -> None:
        with suppress(RuntimeError):  # the store has gone, which the other thread will find
            while not stopped.wait(_BEAT_SECONDS):
                self.store.add(f"beats of {self.rank}", 1)

    def _wait(self, until: Callable[[], bool]) -> None:
        """Each rank watches the next, so that the store's load grows no faster than the ranks."""
        watched = (self.rank + 1) % self.size

        def has_ended() -> bool:
            if until():
                return True
            if self.store.check(["error"]):
                raise ClipfeedError(self.store.get("error").decode())
            return False

        def silence() -> str:
            return (
                f"rank {watched} has not been heard from for {self._timeout:g} s. Every rank must call "
                f"{self._job}; if they do, raise the loader's timeout"
            )

        wait_until(has_ended, self._timeout, silence, lambda: self.store.add(f"beats of {watched}", 0))


@contextmanager
def rank_group(
    job: str, rank: int | None, world_size: int | None, timeout: float | None
) -> Iterator[RankGroup]:
    """Under torch.distributed, the block ends when all ranks' have, and raises if one of theirs did."""
    started = process_group()
    given = (rank or 0, world_size) if world_size else None
    place = given or started or from_environment() or (0, 1)
    if place != started or place[1] == 1:
        alone = RankGroup(*place)
        alone.helps_others = not given and alone.size > 1  # they cannot wait for each other, and train next
        yield alone
        return
    group, stopped = _Distributed(job, timeout), threading.Event()
    heart = threading.Thread(target=group.beat, args=[stopped], name="clipfeed-heart", daemon=True)
    heart.start()
    try:
        yield group
        group.meet()
        group.meet(wait=group.rank == 0)  # the store may live in rank 0, which may be about to exit
    except BaseException as error:
        with suppress(RuntimeError):
            message = f"{job} failed on rank {group.rank}: {type(error).__name__}: {error}"
            group.store.compare_set("error", "", message.encode(errors="backslashreplace"))
        raise
    finally:
        stopped.set()
        heart.join()
