"""Ranks find each other through torch.distributed's store, without a collective and without blocking.

Note [Restarts]: torchrun keeps the store when it restarts the ranks, and its machines count restarts
differently. So any key may be left from an earlier start. Each rank asks under a name that it has just drawn,
and trusts only rank 0's answer to that name.
"""

import itertools
import json
import math
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch.distributed as dist

from clipfeed.errors import ClipfeedError

_LONGEST_PAUSE = 0.2
_numbers: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)


class Meeting:
    """A rank's n-th meeting on a topic meets the others' n-th."""

    def __init__(self, topic: str, mine: Any = None) -> None:
        """`mine` is what this rank has to say, in a form that survives JSON."""
        self._shared = _within(f"clipfeed/{topic}/{next(_numbers[topic])}")
        self._mine, self._name = mine, uuid.uuid4().hex
        self._absent = [0] if dist.get_rank() else list(range(1, dist.get_world_size()))
        self._steps = self._join() if dist.get_rank() else self._lead()
        #: By rank, what others said that differs. Rank 0 hears all, and they hear rank 0.
        self.differing: dict[int, Any] = {}

    @property
    def store(self) -> Any:
        """One of its own, once all have met."""
        return _within(f"clipfeed/{self._name}")

    def has_met(self) -> bool:
        """Does what can be done without waiting."""
        return next(self._steps, True)

    def wait(self, timeout: float | None, advice: str) -> None:
        wait_until(self.has_met, timeout, lambda: self.absence(timeout, advice))

    def absence(self, timeout: float | None, advice: str) -> str:
        return f"rank {self._absent[0]} has not come within {timeout:g} s. {advice}"

    def _join(self) -> Iterator[bool]:
        rank = dist.get_rank()
        self._shared.set(f"rank {rank}", self._name)
        while not self._shared.check([self._name]):
            yield False
        self._name, theirs = json.loads(self._shared.get(self._name))
        self._hear(0, theirs)
        self.store.set(f"rank {rank}", json.dumps(self._mine))

    def _lead(self) -> Iterator[bool]:
        """It is the last to leave, since the store may live in its process."""
        answer, own = json.dumps([self._name, self._mine]), self.store
        while True:
            for rank in list(self._absent):
                if own.check([f"rank {rank}"]):
                    self._hear(rank, json.loads(own.get(f"rank {rank}")))
                    self._absent.remove(rank)
                elif self._shared.check([f"rank {rank}"]):
                    self._shared.set(self._shared.get(f"rank {rank}").decode(), answer)
            if not self._absent:
                return
            yield False

    def _hear(self, rank: int, theirs: Any) -> None:
        if theirs != self._mine:
            self.differing[rank] = theirs


def wait_until(
    is_done: Callable[[], bool],
    timeout: float | None,
    failure: Callable[[], str],
    heartbeat: Callable[[], int] = lambda: 0,
) -> None:
    """The `timeout` starts anew whenever the `heartbeat` has changed."""
    heard, beats, pause = time.monotonic(), 0, 0.001
    while not is_done():
        latest = heartbeat()
        if latest != beats:
            heard, beats = time.monotonic(), latest
        elif time.monotonic() - heard > (timeout or math.inf):
            raise ClipfeedError(failure())
        pause = min(2 * pause, _LONGEST_PAUSE)
        time.sleep(pause)


def _within(prefix: str) -> Any:
    return dist.PrefixStore(prefix, dist.distributed_c10d._get_default_store())  # type: ignore[attr-defined]
