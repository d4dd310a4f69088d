"""Connects the stages, from an index to one rank's batches. `VideoLoader` and the commands stand on it."""

import itertools
from collections.abc import Generator
from contextlib import closing
from functools import cached_property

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
        stream = READERS[self.view.kind](self.view, options, options)
        self.planner = Planner(self.view.shapes(), options, stream.resizes)
        self.states = States(self.planner, self.view)
        self.ranks.check_agreement(len(self.view), self.states.settings)
        self.schedule = Schedule(self.planner, self.ranks.share)
        checks.check_usable(self.view, self.planner)
        checks.check_clip_sizes(self.planner, options)
        checks.warn_of_stills(self.view, self.planner)
        self.clips = ClipReader(stream, options)
        self.stats = LoaderStats(decoders=stream.decoders)
        cores = min(16, max(1, usable_cores() // find_local_rank()[1]))
        self.num_workers = cores if options.num_workers is None else options.num_workers

    def begin(self) -> EpochRun:
        self.ranks.check_agreement(len(self.view), self.states.settings)
        self.ranks.warn_if_alone()
        return self.schedule.begin()

    def batches(self, num_workers: int) -> Generator[Batch, None, None]:
        run, budget = self.begin(), FailureBudget(self.stats, self.options.max_failure_rate)

        def counted(batch: Batch, failures: dict[str, str]) -> Batch:
            budget.count(batch["repeat"].tolist(), failures)
            return batch

        with closing(ReadAhead(self.clips, run, num_workers).batches()) as batches:
            for batch in self.schedule.hand_out(run, itertools.starmap(counted, batches)):
                with accelerate.step(last=run.handed_out == len(run.steps)):
                    yield batch

    @cached_property
    def left_out(self) -> list[Rejected]:
        return [*self.view.index.rejected, *checks.unbucketed(self.view, self.planner)]
