"""One rank's way through the epochs."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from clipfeed._native import plan
from clipfeed.arguments import whole_number
from clipfeed.plan.planner import Planner
from clipfeed.plan.position import Position, Segments
from clipfeed.plan.settings import Bucket

T = TypeVar("T")
_STAND_INS = 16


class Unit(NamedTuple):
    """One place in a batch: a window of a sample."""

    epoch: int
    bucket: Bucket
    sample: int
    window: int
    repeat: bool
    stand_ins: list[int]  #: the samples to try, in order, if this one is bad


@dataclass
class Pass:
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

    def batch(self, step: int) -> list[Unit]:
        bucket, clips = self.epoch.batch(step, self.rank)
        return [
            Unit(
                self.origin.epoch,
                self.buckets[bucket],
                *clip,
                self.epoch.stand_ins(step, self.rank, slot, _STAND_INS),
            )
            for slot, clip in enumerate(clips)
        ]


class Schedule:
    def __init__(self, planner: Planner, share: Callable[[], tuple[int, int]]) -> None:
        """`share()` gives this rank and the number of ranks."""
        self.planner, self._share = planner, share
        self._start = Position()  # of the next pass, unless one is under way
        self._pass: Pass | None = None  # the latest
        self._under_way = False
        self._restored = False  # whether `_start` came from a state that no pass has used yet
        self._planned: tuple[tuple[int, int, Segments], plan.Epoch] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as in a spawned rank, goes on from this position and makes its own plan."""
        return vars(self) | {"_start": self.position, "_pass": None, "_under_way": False, "_planned": None}

    @property
    def position(self) -> Position:
        return self.position_after(self._pass.handed_out) if self._pass and self._under_way else self._start

    def position_after(self, consumed: int) -> Position:
        """After so many batches of the latest pass, which may have ended since."""
        consumed = whole_number(
            "consumed", consumed, least=0, most=self._pass.handed_out if self._pass else 0
        )
        return self._pass.origin.after(consumed, self._pass.ranks) if self._pass else self._start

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

    def begin(self) -> Pass:
        if self._pass and self._under_way:
            # A caller that stops after len() batches has finished the epoch too.
            self._start = Position(self._pass.origin.epoch + self._all_handed_out())
        rank, ranks = self._share()
        finished, step = self._start.on(ranks)
        epoch = self._plan(self._start.epoch, finished)
        if not epoch.steps and not finished:
            raise ValueError("last_batch='drop' leaves no step: there is not one full batch for every rank")
        self._pass = Pass(self._start, ranks, rank, self.planner.buckets, epoch, range(step, epoch.steps))
        self._under_way, self._restored = True, False
        return self._pass

    def hand_out(self, current: Pass, batches: Iterable[T]) -> Iterator[T]:
        """Counts the batches that the caller receives, and ends the epoch after the last."""
        for batch in batches:
            current.handed_out += 1
            yield batch
        if current is self._pass:
            self._start, self._under_way = Position(current.origin.epoch + 1), False

    def _move(self, position: Position, restored: bool = False) -> None:
        self._start, self._pass, self._under_way, self._restored = position, None, False, restored

    def _all_handed_out(self) -> bool:
        return self._under_way and self._pass is not None and self._pass.handed_out == len(self._pass.steps)

    def _plan(self, epoch: int, finished: Segments) -> plan.Epoch:
        key = (epoch, self._share()[1], finished)
        if self._planned is None or self._planned[0] != key:
            self._planned = key, self.planner.plan(*key)
        return self._planned[1]
