"""Connects the stages, from an index to one rank's batches. `VideoLoader` and the commands stand on it."""

import itertools
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import cached_property

import numpy as np

from clipfeed.collate import Batch
from clipfeed.errors import ClipfeedError, LeftOutWarning
from clipfeed.index.index import Index, Rejected
from clipfeed.index.view import IndexView
from clipfeed.loader.clips import ClipReader
from clipfeed.loader.faults import FailureBudget, LoaderStats
from clipfeed.loader.options import LoaderOptions
from clipfeed.loader.ranks import Ranks
from clipfeed.loader.read_ahead import ReadAhead
from clipfeed.plan.planner import Planner
from clipfeed.plan.schedule import EpochRun, Schedule
from clipfeed.plan.state import describe
from clipfeed.ranks import find_local_rank
from clipfeed.streams import READERS
from clipfeed.system import usable_cores


class Pipeline:
    def __init__(self, index: Index, options: LoaderOptions) -> None:
        self.view, self.options = IndexView(index), options
        self.ranks = Ranks(options)
        stream = READERS[self.view.kind](self.view, options, options)
        self.planner = Planner(self.view.shapes(), options, stream.resizes)
        self.description = describe(self.planner, self.view.fingerprint)
        self.ranks.check_agreement(len(self.view), self.description)
        self.schedule = Schedule(self.planner, self.ranks.share)
        self._check_usable()
        self.clips = ClipReader(stream, options)
        self.stats = LoaderStats(decoders=stream.decoders)
        cores = min(16, max(1, usable_cores() // find_local_rank()[1]))
        self.num_workers = cores if options.num_workers is None else options.num_workers

    def begin(self) -> EpochRun:
        self.ranks.check_agreement(len(self.view), self.description)
        self.ranks.warn_if_alone()
        return self.schedule.begin()

    def batches(self, num_workers: int) -> Generator[Batch, None, None]:
        run, budget = self.begin(), FailureBudget(self.stats, self.options.max_failure_rate)
        with closing(ReadAhead(self.clips, run, num_workers).batches()) as batches:
            yield from self.schedule.hand_out(run, itertools.starmap(budget.count, batches))

    @cached_property
    def left_out(self) -> list[Rejected]:
        return [*self.view.index.rejected, *self._unbucketed(self.planner.assign(0))]

    def _unbucketed(self, buckets: np.ndarray) -> Iterator[Rejected]:
        for sample in map(int, np.flatnonzero(buckets < 0)):
            key = self.view.row(sample).key
            yield Rejected(key, f"{key}: {self.planner.why_left_out(sample, buckets[sample])}")

    def _check_usable(self) -> None:
        buckets = self.planner.assign(0)
        count = int((buckets < 0).sum())
        if count == len(self.view):
            reasons = itertools.chain(self._unbucketed(buckets), self.view.index.rejected)
            raise ClipfeedError(
                "no sample is usable" + "".join(f"\n  {r.reason}" for r in itertools.islice(reasons, 10))
            )
        if count:
            warnings.warn(
                f"{count:,} of {len(self.view):,} samples fit no bucket (see loader.left_out, or run "
                f"`clipfeed plan`). The first: {next(self._unbucketed(buckets)).reason}",
                LeftOutWarning,
                stacklevel=4,
            )
