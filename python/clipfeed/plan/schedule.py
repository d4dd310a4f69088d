"""One rank's way through the epochs."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from clipfeed._native import plan
from clipfeed.arguments import whole_number
from clipfeed.plan.options import Bucket
from clipfeed.plan.planner import Planner
from clipfeed.plan.state import Position, Segments

T = TypeVar("T")
_STAND_INS = 16


class ClipRequest(NamedTuple):
    """One place in a batch: a window of a sample."""

    epoch: int
    bucket: Bucket
    sample: int
    window: int
    repeat: bool
    stand_ins: list[int]  #: the samples to try, in order, if this one is bad
    spares: list[int]  #: the samples and stand-ins of the whole batch, to try after those


@dataclass
class EpochRun:
    """One iteration over what is left of an epoch."""

    origin: Position
    ranks: int
    rank: int
    buckets: list[Bucket]
    epoch: plan.Epoch
    steps: range
    handed_out: int = 0

    def samples(self, step: int) -> list[int]:
        return [sample for sample, _, _ in self.epoch.batch(step, self.rank)[1]]

    def batch(self, step: int) -> list[ClipRequest]:
        bucket, clips = self.epoch.batch(step, self.rank)
        stand_ins = [self.epoch.stand_ins(step, self.rank, slot, _STAND_INS) for slot in range(len(clips))]
        spares = [*(clip[0] for clip in clips), *itertools.chain(*stand_ins)]
        return [
            ClipRequest(self.origin.epoch, self.buckets[bucket], *clip, own, spares)
            for clip, own in zip(clips, stand_ins, strict=True)
        ]


class Schedule:
    def __init__(self, planner: Planner, share: Callable[[], tuple[int, int]]) -> None:
        """`share()` gives this rank and the number of ranks."""
        self.planner, self._share = planner, share
        self._start = Position()  # of the next pass, unless one is under way
        self._run: EpochRun | None = None  # the latest
        self._under_way = False
        self._restored = False  # whether `_start` came from a state that no pass has used yet
        self._planned: tuple[tuple[int, int, Segments], plan.Epoch] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as in a spawned rank, goes on from this position and makes its own plan."""
        return vars(self) | {"_start": self.position, "_run": None, "_under_way": False, "_planned": None}

    @property
    def position(self) -> Position:
        return self.position_after(self._run.handed_out) if self._run and self._under_way else self._start

    def position_after(self, consumed: int) -> Position:
        """After so many batches of the latest pass, which may have ended since."""
        consumed = whole_number("consumed", consumed, least=0, most=self._run.handed_out if self._run else 0)
        return self._run.origin.after(consumed, self._run.ranks) if self._run else self._start

    def restore(self, position: Position) -> None:
        finished, step = position.on(self._share()[1])
        if step > self._plan(position.epoch, finished).steps:
            raise ValueError("the state counts more steps than its epoch has")
        self._move(position, restored=True)

    def set_epoch(self, epoch: int) -> None:
        epoch = whole_number("epoch", epoch, least=0)
        if self._restored and epoch < self._start.epoch:  # as by a wrapper that counts from 0 again
            warnings.warn(
                f"set_epoch({epoch}) discards the position restored in epoch {self._start.epoch}; "
                "count epochs from loader.epoch",
                stacklevel=3,
            )
        if epoch != self.position.epoch or self._all_handed_out():
            self._move(Position(epoch))

    def whole_epoch(self) -> plan.Epoch:
        return self._plan(self.position.epoch, ())

    def begin(self) -> EpochRun:
        if self._run and self._under_way:
            # A caller that stops after len() batches has finished the epoch too.
            self._start = Position(self._run.origin.epoch + self._all_handed_out())
        rank, ranks = self._share()
        finished, step = self._start.on(ranks)
        epoch = self._plan(self._start.epoch, finished)
        if not epoch.steps and not finished:
            raise ValueError("last_batch='drop' leaves no step: there is not one full batch for every rank")
        self._run = EpochRun(self._start, ranks, rank, self.planner.buckets, epoch, range(step, epoch.steps))
        self._under_way, self._restored = True, False
        return self._run

    def hand_out(self, current: EpochRun, batches: Iterable[T]) -> Iterator[T]:
        """Counts the batches that the caller receives, and ends the epoch after the last."""
        for batch in batches:
            current.handed_out += 1
            yield batch
        if current is self._run:
            self._start, self._under_way = Position(current.origin.epoch + 1), False

    def _move(self, position: Position, restored: bool = False) -> None:
        self._start, self._run, self._under_way, self._restored = position, None, False, restored

    def _all_handed_out(self) -> bool:
        return self._under_way and self._run is not None and self._run.handed_out == len(self._run.steps)

    def _plan(self, epoch: int, finished: Segments) -> plan.Epoch:
        key = (epoch, self._share()[1], finished)
        if self._planned is None or self._planned[0] != key:
            self._planned = key, self.planner.plan(*key)
        return self._planned[1]
