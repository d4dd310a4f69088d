"""Has batches made ahead of the trainer, into the next epoch, within a bound on their bytes."""

import itertools
import math
import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Generic, Protocol, TypeVar

from clipfeed.collate import Batch
from clipfeed.errors import StorageError
from clipfeed.loader.faults import LoaderStats
from clipfeed.loader.options import LoaderOptions
from clipfeed.plan.schedule import EpochRun, Steps

Step = tuple[int, int]  #: an epoch, and a step in it
Made = tuple[Batch, dict[str, str]]  #: with the failures that were replaced in it

_SIGNAL_SECONDS = 0.1  # a wait in native code hears no Ctrl-C


class Pending(Protocol):
    """A batch that has been started."""

    @property
    def clips(self) -> int: ...
    @property
    def nbytes(self) -> int: ...

    def wait(self, seconds: float) -> bool:
        """Whether it is ready by then."""

    def lacking(self) -> str:
        """What it waits for."""

    def take(self) -> Made: ...


P = TypeVar("P", bound=Pending)


class Feed(ABC, Generic[P]):
    """Makes batches on threads of its own: by decoding, or from a cache."""

    def __init__(self, options: LoaderOptions) -> None:
        self.options = options
        self.pending: dict[Step, P] = {}

    @property
    def room(self) -> int:
        """What is left of `prefetch_bytes`."""
        return self.options.prefetch_bytes - sum(batch.nbytes for batch in self.pending.values())

    @abstractmethod
    def start(self, run: Steps, step: int, due: bool, begun: bool) -> bool:
        """Make it `pending` if it is `due`, or fits. `begun` says whether the trainer is in its epoch."""

    @abstractmethod
    def is_busy(self, run: Steps, batches: int, clips: int) -> bool:
        """Whether so many keep its threads at work."""

    @abstractmethod
    def stop(self) -> None: ...

    def look_further(self, steps: Iterator[tuple[Steps, int]]) -> None:
        """Called when no more is to be started, with the steps that come next."""

    def begin_epoch(self) -> None:
        """The trainer has reached the epoch of all that is pending."""

    def holdup(self) -> str:
        """Why its batches are late, if it knows."""
        return ""

    def can_go_on(self) -> bool:
        """Whether what is pending can serve a new pass."""
        return True


class ReadAhead:
    """Its threads end when it is dropped. A fork may go on with it, and gets threads of its own."""

    def __init__(
        self,
        new_feed: Callable[[int], Feed[Any]],
        num_workers: int,
        stats: LoaderStats,
        plan: Callable[[Any], EpochRun] | None = None,
    ) -> None:
        """`new_feed` takes the number of workers. Without `plan` for the pass after one, it stops there."""
        self._new_feed, self.num_workers, self._stats, self._plan = new_feed, num_workers, stats, plan
        self.following: EpochRun | None = None  #: the next epoch, once it is being read
        self._feed: Feed[Pending] | None = None
        self._process = os.getpid()

    def __del__(self) -> None:
        self.stop()

    def stop(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._feed and not finalizing():  # by then the threads have been stopped, and modules may be gone
            self._feed.stop()
            self._feed.pending.clear()

    def has_read_ahead(self, run: EpochRun) -> bool:
        """Whether what it holds is the beginning of this pass, and free of faults."""
        if not self.following or not self._feed or self._process != os.getpid():
            return False
        mine, theirs = ((x.origin, x.rank, x.ranks) for x in (self.following, run))
        return mine == theirs and self._feed.can_go_on()

    def batches(self, run: Steps) -> Iterator[Made]:
        self.following = None
        if self._feed:
            self._feed.begin_epoch()
        for step in run.steps:
            yield self._take(run, step)

    def _take(self, run: Steps, step: int) -> Made:
        began = time.perf_counter()
        if not self._feed or self._process != os.getpid():
            self._feed, self._process = self._new_feed(self.num_workers), os.getpid()
        feed, key = self._feed, (run.epoch, step)
        if key not in feed.pending:
            feed.start(run, step, due=True, begun=True)
        self._admit(feed, run, step)
        _wait(feed.pending[key], feed)
        batch = feed.pending.pop(key)
        self._admit(feed, run, step + 1)  # the batch that the trainer holds does not count
        self._stats.waiting_seconds += time.perf_counter() - began
        return batch.take()

    def _admit(self, feed: Feed[Pending], run: Steps, first: int) -> None:
        """Start on as many batches as keep the workers busy and fit."""
        if not self.num_workers or not feed.options.prefetch_bytes:
            return
        steps, clips = self._ahead(run, first), 0
        for count, (later, step) in enumerate(steps):
            key = later.epoch, step
            is_busy = feed.is_busy(run, count, clips)
            if is_busy or not (key in feed.pending or feed.start(later, step, due=False, begun=later is run)):
                return feed.look_further(itertools.chain([(later, step)], steps))
            clips += feed.pending[key].clips
        feed.look_further(steps)

    def _ahead(self, run: Steps, first: int) -> Iterator[tuple[Steps, int]]:
        yield from zip(itertools.repeat(run), range(first, run.steps.stop))
        if self._plan:
            self.following = self.following or self._plan(run)
            yield from zip(itertools.repeat(self.following), self.following.steps)


def _wait(batch: Pending, feed: Feed[Pending]) -> None:
    timeout = feed.options.timeout
    deadline = time.monotonic() + (timeout or math.inf)
    while not batch.wait(max(0, min(_SIGNAL_SECONDS, deadline - time.monotonic()))):
        if time.monotonic() >= deadline:
            raise too_late(timeout, batch.lacking(), feed.holdup())


def too_late(timeout: float | None, lacking: str, holdup: str) -> StorageError:
    cause = f", as {holdup}" if holdup else ""
    return StorageError(
        f"gave up after {timeout:g} s of waiting for {lacking}{cause}; "
        "raise the loader's timeout to wait longer"
    )
