"""Connects the stages, from datasets to one rank's batches. `VideoLoader` and the commands stand on it."""

import copy
import itertools
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from clipfeed.collate import Batch
from clipfeed.dataset.dataset import Dataset
from clipfeed.dataset.streams import with_audio, with_cells
from clipfeed.distributed.ranks import own_cores
from clipfeed.executors.workers import Workers
from clipfeed.index.index import Rejected
from clipfeed.index.view import IndexView
from clipfeed.loader import accelerate, checks
from clipfeed.loader.agreement import Agreement
from clipfeed.loader.columns import choose_columns
from clipfeed.loader.faults import FailureBudget, LoaderStats
from clipfeed.loader.feed import DecodingFeed
from clipfeed.loader.frame_times import timed_samples
from clipfeed.loader.options import LoaderOptions
from clipfeed.loader.packs import check_packable
from clipfeed.loader.read_ahead import Feed, ReadAhead
from clipfeed.loader.share import Ranks
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.plan.mixing import Mixture
from clipfeed.plan.planner import Planner
from clipfeed.plan.schedule import EpochRun, Schedule
from clipfeed.plan.state import States
from clipfeed.properties import cached_property
from clipfeed.streams.base import MainReader
from clipfeed.streams.latents import LatentReader
from clipfeed.streams.video import VideoReader

T = TypeVar("T")
_MOST_THREADS, _MOST_WAITING = 16, 1024  # that decode, and that wait for an executor
#: By `IndexView.kind`.
READERS: dict[str, type[MainReader]] = {"video": VideoReader, "latent": LatentReader}


class LoadedDataset(NamedTuple):
    """One dataset of a loader."""

    view: IndexView
    planner: Planner
    clips: SpecMaker


class Pipeline:
    def __init__(self, datasets: Sequence[Dataset], options: LoaderOptions) -> None:
        self.options, self.ranks, self.stats = options, Ranks(options), LoaderStats()
        self.datasets = datasets
        self.workers = None if options.executor is None else Workers(options.executor)
        if self.workers:
            self.workers.serve(self)
        views, own = [x._view for x in datasets], [options.overridden(x._overrides) for x in datasets]
        if audio := options.audio:
            views = [with_audio(x._view, audio, x._building) for x in datasets]
        views = list(map(with_cells, views, own))
        own = [
            replace(x, start=x.start or READERS[view.kind].default_start(x), executor=None)
            for view, x in zip(views, own, strict=True)
        ]
        streams = [READERS[view.kind](view, its.for_readers()) for view, its in zip(views, own, strict=True)]
        planners = [
            Planner(view.shapes(), x.options, x.resizes, timed_samples(view, x))
            for view, x in zip(views, streams, strict=True)
        ]
        self.mixture = Mixture(planners, [dataset._share for dataset in datasets])
        self.states = States(self.mixture, views)
        self._agreement = Agreement({"samples": sum(map(len, views)), **self.states.settings}, options)
        self.schedule = Schedule(self.mixture, self.ranks.share)
        for view, stream, planner, its in zip(views, streams, planners, own, strict=True):
            checks.check_usable(view, planner, named=len(datasets) > 1)
            checks.check_clip_sizes(planner, options)
            checks.warn_of_costly_buckets(planner)
            checks.refuse_unused_captions(view, its)
            checks.warn_of_stills(view, planner)
            stream.decoders = self.stats.decoders
        columns = choose_columns(views, streams, options.columns)
        self.sources = list(map(SpecMaker, views, streams, own, columns))
        if options.pack:
            check_packable(self.sources)
        self.parts = list(map(LoadedDataset, views, planners, self.sources))
        self._between: ReadAhead | None = None  # of the next epoch, between two passes

    @property
    def num_workers(self) -> int:
        """Not kept, since a framework may start the other ranks after the loader is made."""
        if self.options.num_workers is not None:
            return self.options.num_workers
        return min(_MOST_WAITING, self.workers.at_once) if self.workers else min(_MOST_THREADS, own_cores())

    def with_variants(self, assigned: Sequence[Sequence[NDArray[np.int32]]]) -> "Pipeline":
        """A copy with a position of its own, whose epochs take turns with each dataset's given buckets."""
        other, variants = copy.copy(self), len(assigned[0])
        planners = list(map(Planner.taking_turns, self.mixture.planners, assigned))
        other._between = None
        if self.workers:
            self.workers.serve(other)
        other.mixture, other.stats = Mixture(planners, self.mixture.shares), LoaderStats()
        other.parts = [part._replace(planner=x) for part, x in zip(self.parts, planners, strict=True)]
        other.states = States(other.mixture, [part.view for part in self.parts])
        if variants > 1 or any(planner.weights for planner in planners):  # or else the states are the same
            other.states.settings["variants"] = variants
        described = self._agreement.description | other.states.settings
        if any(planner.weights for planner in planners):  # the ranks' folders may have drawn others
            described["the cache's buckets"] = other.states.plan
        other._agreement = Agreement(described, self.options)
        other.schedule = Schedule(other.mixture, self.ranks.share)
        return other

    def begin(self) -> EpochRun:
        self.ranks.check_known()
        return self.schedule.begin()

    def hand_out(self, run: EpochRun, batches: Iterable[T]) -> Generator[T, None, None]:
        """Moves the position, and meanwhile makes sure that the other ranks have the same plan."""
        return self.schedule.hand_out(run, self._agreement.beside(run, batches))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_between": None}

    def set_epoch(self, epoch: int) -> None:
        self.schedule.set_epoch(epoch)
        self._keep(self._between)

    def restore(self, state: Mapping[str, Any], strict: bool) -> None:
        self.schedule.restore(self.states.read(state, strict, lambda: self.schedule.whole_epoch().steps))
        self._keep(self._between)

    def batches(
        self, num_workers: int, new_feed: Callable[[int], Feed[Any]] | None = None
    ) -> Generator[Batch, None, None]:
        """One pass. By default its clips are decoded, and reading goes on into the next epoch."""
        run, budget = self.begin(), FailureBudget(self.stats, self.options.max_failure_rate)
        ahead, self._between = self._between, None
        if new_feed:
            ahead = ReadAhead(new_feed, num_workers, self.stats)
        elif not (ahead and ahead.num_workers == num_workers and ahead.has_read_ahead(run)):
            decoding = partial(DecodingFeed, self.sources, self.workers, self.stats)
            ahead = ReadAhead(decoding, num_workers, self.stats, self.schedule.run_after)
        batches = self.hand_out(run, itertools.starmap(budget.counted, ahead.batches(run)))
        try:
            for batch in batches:
                last = run.is_finished
                if last:  # many callers never ask for more
                    self._keep(ahead)
                    ahead = None
                with accelerate.step(last):
                    yield batch
                del batch
        finally:
            batches.close()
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
        return [item for view, planner, _ in self.parts for item in checks.left_out(view, planner)]
