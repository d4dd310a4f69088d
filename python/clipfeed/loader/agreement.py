"""Checks that all ranks follow one plan.

Rank 0 may make its loader, and look at a batch, while the others wait for it. So the check runs beside a
pass, and waits for the others only when the pass is over.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from clipfeed.errors import ClipfeedError
from clipfeed.loader.meeting import Meeting
from clipfeed.loader.options import RunOptions
from clipfeed.plan.schedule import EpochRun
from clipfeed.plan.state import differences
from clipfeed.ranks import process_group

T = TypeVar("T")

_ALONE = "Every rank must iterate over the loader. Give rank=0, world_size=1 to one that a single rank uses"
_AHEAD = (
    "This rank left the last epoch early and has gone on to the next, but that one has not. "
    "Call set_epoch before each epoch"
)


class Agreement:
    def __init__(self, description: dict[str, Any], options: RunOptions) -> None:
        self.description = json.loads(json.dumps(description | {"replicas": options.replicas}))
        self._timeout, self._settled = options.timeout, options.rank is not None
        self._checks_epochs = not self._settled
        self._meeting: Meeting | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_meeting": None}

    def beside(self, run: EpochRun, batches: Iterable[T]) -> Iterator[T]:
        if not process_group():
            yield from batches
            return
        moved_on = Meeting(f"epoch {run.origin.epoch}") if run.skips and self._checks_epochs else None
        for batch in batches:
            yield batch
            del batch
            self._compare(wait=False)
            if moved_on:
                moved_on.has_met()
        self._compare(wait=True)
        if moved_on:
            moved_on.wait(self._timeout, _AHEAD)

    def _compare(self, wait: bool) -> None:
        if self._settled:
            return
        self._meeting = self._meeting or Meeting("loader", self.description)
        if wait:
            self._meeting.wait(self._timeout, _ALONE)
        met = self._meeting.has_met()
        for rank, theirs in self._meeting.differing.items():
            problems = "; ".join(differences(self.description, theirs, f"on rank {rank}"))
            raise ClipfeedError(f"the ranks' indexes or settings differ: {problems}")
        self._settled = met
