"""Connects the stages, from an index to one rank's batches. `VideoLoader` and the commands stand on it."""

import itertools
from collections.abc import Generator, Mapping
from functools import cached_property
from typing import Any

from clipfeed.collate import Batch
from clipfeed.index.index import Index, Rejected
from clipfeed.index.view import IndexView
from clipfeed.loader import accelerate, checks
from clipfeed.loader.clips import ClipReader
from clipfeed.loader.faults import FailureBudget, LoaderStats
from clipfeed.loader.options import LoaderOptions
from clipfeed.loader.ranks import Ranks
from clipfeed.loader.read_ahead import ReadAhead
from clipfeed.plan.planner import Planner
from clipfeed.plan.schedule import EpochRun, Schedule
from clipfeed.plan.state import States
from clipfeed.ranks import find_local_rank
from clipfeed.streams import READERS
from clipfeed.system import usable_cores


class Pipeline:
    def __init__(self, index: Index, options: LoaderOptions) -> None:
        self.view, self.options = IndexView(index), options
        self.ranks = Ranks(options)
        stream = READERS[self.view.kind](self.view, options)
        self.planner = Planner(self.view.shapes(), options, stream.resizes)
        self.states = States(self.planner, self.view)
        self.ranks.check_agreement(len(self.view), self.states.settings)
        self.schedule = Schedule(self.planner, self.ranks.share)
        checks.check_usable(self.view, self.planner)
        checks.check_clip_sizes(self.planner, options)
        checks.warn_of_stills(self.view, self.planner)
        self.clips = ClipReader(stream, options)
        self.stats = LoaderStats(decoders=stream.decoders)
        self._between: ReadAhead | None = None  # of the next epoch, between two passes
        cores = min(16, max(1, usable_cores() // find_local_rank()[1]))
        self.num_workers = cores if options.num_workers is None else options.num_workers

    def begin(self) -> EpochRun:
        self.ranks.check_agreement(len(self.view), self.states.settings)
        self.ranks.warn_if_alone()
        return self.schedule.begin()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_between": None}

    def set_epoch(self, epoch: int) -> None:
        self.schedule.set_epoch(epoch)
        self._keep(self._between)

    def restore(self, state: Mapping[str, Any], strict: bool) -> None:
        self.schedule.restore(self.states.read(state, strict))
        self._keep(self._between)

    def batches(self, num_workers: int) -> Generator[Batch, None, None]:
        run, budget = self.begin(), FailureBudget(self.stats, self.options.max_failure_rate)
        ahead, self._between = self._between, None
        if not (ahead and ahead.num_workers == num_workers and ahead.has_read_ahead(run)):
            ahead = ReadAhead(self.clips, self.stats, num_workers, self.schedule.run_from)

        def counted(batch: Batch, failures: dict[str, str]) -> Batch:
            budget.count(batch["repeat"].numpy().tolist(), failures)
            return batch

        try:
            for batch in self.schedule.hand_out(run, itertools.starmap(counted, ahead.batches(run))):
                if last := run.handed_out == len(run.steps):  # many callers never ask for more
                    self._keep(ahead)
                    ahead = None
                with accelerate.step(last):
                    yield batch
                del batch
        finally:
            if ahead:
                ahead.stop()

    def _keep(self, ahead: ReadAhead | None) -> None:
        """Keep what has been read of the next epoch, if the next pass is to be that one."""
        wanted = ahead and ahead.following and ahead.following.origin == self.schedule.upcoming
        if ahead and not wanted:
            ahead.stop()
        self._between = ahead if wanted else None

    @cached_property
    def left_out(self) -> list[Rejected]:
        return [*self.view.index.rejected, *checks.unbucketed(self.view, self.planner)]
