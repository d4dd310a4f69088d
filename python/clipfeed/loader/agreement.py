"""Checks that all ranks follow one plan.

Rank 0 may make its loader, and look at some batches, while the others wait for it. So the check runs beside a
pass, and waits for the others only when the pass is over. Ranks with the same plan meet under its digest,
whatever else they have looked at. Those with different plans learn it from the meeting of their n-th loaders.
"""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch.distributed as dist

from clipfeed.distributed.meeting import Meeting, wait_until
from clipfeed.distributed.ranks import process_group
from clipfeed.errors import ClipfeedError
from clipfeed.loader.options import RunOptions
from clipfeed.plan.schedule import EpochRun
from clipfeed.plan.state import differences

T = TypeVar("T")

_ALONE = "Every rank must iterate over the loader. Give rank=0, world_size=1 to one that a single rank uses"
_AHEAD = (
    "A rank left the last epoch early and has gone on to the next, but another has not. "
    "Call set_epoch before each epoch"
)
_ALWAYS_CHECKED = 64  # steps, after which the store is asked ever more seldom

_made = itertools.count()
# By process group and by the digest of a plan, the meeting that lasts until a pass of that plan is finished.
# That happens at one place in each rank's program, while they learn of each other at different times.
_open: WeakKeyDictionary[Any, dict[str, Meeting]] = WeakKeyDictionary()


class Agreement:
    def __init__(self, description: dict[str, Any], options: RunOptions) -> None:
        self.description = json.loads(json.dumps(description | {"replicas": options.replicas}))
        self._digest = hashlib.sha256(json.dumps(self.description, sort_keys=True).encode()).hexdigest()
        self._timeout = options.timeout
        self._number = next(_made) if options.rank is None else None
        self._meetings: tuple[Meeting, Meeting] | None = None
        self._store: Any = None  # of the ranks that have agreed
        self._has_finished = False  # a pass

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_meetings": None, "_store": None, "_has_finished": False}

    def beside(self, run: EpochRun, batches: Iterable[T]) -> Iterator[T]:
        if self._number is None or not process_group():
            yield from batches
            return
        if not self._has_finished:
            self._join()
        moved_on = Meeting(f"epoch {run.origin.epoch}") if run.left_after else None
        left, told = f"left epoch {run.origin.epoch - 1}", False
        try:
            for batch in batches:
                yield batch
                del batch
                self._compare()
                if self._store is not None:
                    self._answer_others(run)
                    self._check_nobody_left(run)
                if moved_on and not moved_on.has_met() and self._store is not None and not told:
                    self._store.set(left, str(run.left_after))
                    told = True
        finally:
            if told:
                with suppress(RuntimeError):  # the store may have gone with its rank
                    self._store.set(left, "")
        wait_until(self._compare, self._timeout, self._absence)
        self._finish()
        if moved_on:
            moved_on.wait(self._timeout, _AHEAD)

    def _join(self) -> None:
        known = _open.setdefault(dist.group.WORLD, {})
        if self._digest not in known:
            known[self._digest] = Meeting(f"plan {self._digest}")
        nth = self._meetings[1] if self._meetings else Meeting(f"loader {self._number}", self.description)
        self._meetings, self._store = (known[self._digest], nth), None

    def _finish(self) -> None:
        assert self._meetings
        known = _open.get(dist.group.WORLD, {}) if process_group() else {}
        self._has_finished = True
        if known.get(self._digest) is self._meetings[0]:
            del known[self._digest]

    def _compare(self) -> bool:
        """Whether the ranks have agreed. It does not wait."""
        if self._store is not None:
            return True
        assert self._meetings
        same, nth = self._meetings
        nth.has_met()
        if same.has_met():
            self._store = same.store
            return True
        for rank, theirs in nth.differing.items():
            problems = "; ".join(differences(self.description, theirs, f"on rank {rank}"))
            raise ClipfeedError(f"the ranks' indexes or settings differ: {problems}")
        return False

    def _answer_others(self, run: EpochRun) -> None:
        """An earlier loader may have agreed on this plan, while another rank's n-th loader has another."""
        assert self._meetings
        if run.handed_out <= _ALWAYS_CHECKED:
            with suppress(RuntimeError):
                self._meetings[1].has_met()

    def _absence(self) -> str:
        assert self._meetings
        return self._meetings[0].absence(self._timeout, _ALONE)

    def _check_nobody_left(self, run: EpochRun) -> None:
        """Such as rank 0 after a preview of a few batches, which would then train on another epoch."""
        step, key = run.handed_out, f"left epoch {run.origin.epoch}"
        if step > _ALWAYS_CHECKED and step.bit_count() > 1:
            return
        with suppress(RuntimeError):
            if self._store.check([key]) and int(self._store.get(key) or step) < step:
                raise ClipfeedError(_AHEAD)
