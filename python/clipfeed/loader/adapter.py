"""The loader's plan and clips, for torch's DataLoader."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from multiprocessing.util import Finalize
from typing import Any
from weakref import WeakKeyDictionary

from torch.utils.data import Dataset, get_worker_info

from clipfeed.collate import Batch, Sample
from clipfeed.errors import warn
from clipfeed.loader import accelerate
from clipfeed.loader.batch import assemble
from clipfeed.loader.device import PassDevice
from clipfeed.loader.exchange import SharedRequest, read_shared
from clipfeed.loader.faults import FailureBudget, LoaderStats
from clipfeed.loader.pipeline import Pipeline
from clipfeed.loader.spec import Clip
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.media.decoders.cuda import bound
from clipfeed.plan.schedule import ClipRequest, EpochRun
from clipfeed.storage.retry import retrying_for
from clipfeed.streams.kinds import DATASET_NUMBER

_TOKENS = "tokens in the pack"  # for `collate_fn`
_cleanups: WeakKeyDictionary[Pipeline, Any] = WeakKeyDictionary()  # of each loader's latest folder


class ClipDataset(Dataset[Sample]):
    def __init__(self, sources: Sequence[SpecMaker], stats: LoaderStats) -> None:
        self._sources, self._options, self._stats = sources, sources[0].options, stats
        self._budgets: dict[tuple[int, str], FailureBudget] = {}  # that of the latest pass

    def __len__(self) -> int:
        return sum(len(source.view) for source in self._sources)

    def __getitem__(self, request: SharedRequest) -> Sample:
        return self.__getitems__([request])[0]

    def __getitems__(self, requests: Sequence[SharedRequest]) -> list[Sample]:
        if not all(isinstance(request, SharedRequest) for request in requests):
            raise TypeError("this dataset is indexed by the loader's batch_sampler, not by numbers")
        sources = [self._sources[x.request.dataset] for x in requests]
        with retrying_for(self._options.timeout), PassDevice(requests[0].device, self._stats).reading():
            free = [read_shared(*pair, wait=False) for pair in zip(sources, requests, strict=True)]
            waited = (
                clip or read_shared(source, x, wait=True)
                for clip, source, x in zip(free, sources, requests, strict=True)
            )
            clips = list(filter(None, waited))
        self._count(requests[0], clips)
        samples = []
        for clip, source, shared in zip(clips, sources, requests, strict=True):
            (clip,) = source.reader.transformed([clip], source.options.transform)
            marks = {DATASET_NUMBER: shared.request.dataset} if len(self._sources) > 1 else {}
            samples.append(
                clip.sample
                | {"repeat": clip.repeat}
                | marks
                | ({_TOKENS: clip.tokens} if clip.tokens else {})
            )
        return samples

    def collate(self, samples: Sequence[Sample]) -> Batch:
        marks = ("repeat", DATASET_NUMBER, _TOKENS)
        clips = [
            Clip({k: v for k, v in s.items() if k not in marks}, s["repeat"], {}, tokens=s.get(_TOKENS))
            for s in samples
        ]
        # Pinning needs CUDA, which a forked worker cannot use, and does not survive the way to the trainer.
        return assemble(
            self._sources,
            samples[0].get(DATASET_NUMBER, 0),
            clips,
            {},
            self._options.pin_memory and not get_worker_info(),
        )

    def _count(self, first: SharedRequest, clips: list[Clip]) -> None:
        worker, key = get_worker_info(), (first.request.epoch, first.folder)
        failures = {key: reason for clip in clips for key, reason in clip.failures.items()}
        if worker:  # its stats never reach the trainer
            self._stats.failures |= failures
            for reason in failures.values():
                warn(f"a sample was replaced: {reason}")
        if key not in self._budgets:
            rate = self._options.max_failure_rate
            self._budgets = {key: FailureBudget(self._stats, rate, worker.num_workers if worker else 1)}
        self._budgets[key].count([clip.repeat for clip in clips], failures)


class _Requests:
    """One pass of the batch sampler. torchdata's StatefulDataLoader saves its state with each batch."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._run: EpochRun | None = None
        self._batches: Iterator[list[SharedRequest]] = iter(())
        self._read_here = 0

    def __iter__(self) -> "_Requests":
        return self

    def __next__(self) -> list[SharedRequest]:
        if self._run is None:  # a DataLoader makes iterators that it never uses
            self._run = self._pipeline.begin()
            self._batches = self._pipeline.hand_out(self._run, _requests(self._pipeline, self._run))
        # Worker processes ask ahead and count nothing here, so it is not known how many batches were taken.
        if self._run.handed_out == 1:
            self._run.counts_ahead = self._pipeline.stats.batches == self._read_here
        self._read_here = self._pipeline.stats.batches
        return next(self._batches)

    def state_dict(self) -> dict[str, Any]:
        return self._pipeline.states.write(
            self._run.position if self._run else self._pipeline.schedule.upcoming
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._pipeline.restore(state, strict=True)
        self._run = None


def _requests(pipeline: Pipeline, run: EpochRun) -> Iterator[list[SharedRequest]]:
    options = pipeline.options
    device = bound(options.device)  # a worker process does not know the trainer's
    # Only decoding is worth sharing.
    shares = [
        planner.resizes and max(planner.windows) > 1 and not options.pack for planner in run.mixture.planners
    ]
    folder = _new_folder(pipeline) if any(shares) else ""
    groups: dict[int, dict[int, list[ClipRequest]]] = {}
    for step in run.steps:
        if step not in groups:
            first = run.batch(step)
            pictures = len(pipeline.sources[first[0].dataset].reader.streams)  # at most
            each = pictures * len(first) * math.prod(options.shape(*first[0].bucket)) * options.dtype.itemsize
            later = [at for at in run.group(step)[1:] if at not in groups and shares[first[0].dataset]]
            group = {step: first} | {at: run.batch(at) for at in later[: options.prefetch_bytes // each]}
            groups |= dict.fromkeys(group, group)
        group = groups.pop(step)
        yield [
            SharedRequest(
                step,
                slot,
                {at: batch[slot] for at, batch in group.items() if batch[slot].sample == own.sample},
                folder,
                device,
            )
            for slot, own in enumerate(group[step])
        ]


def _new_folder(pipeline: Pipeline) -> str:
    """It outlives the pass, whose last batches the workers have yet to read."""
    _cleanups.pop(pipeline, lambda: None)()
    with suppress(OSError):
        folder = tempfile.mkdtemp(prefix="clipfeed-")
        _cleanups[pipeline] = Finalize(pipeline, shutil.rmtree, (folder, True), exitpriority=0)
        return folder
    return os.devnull


class BatchSampler:
    def __init__(self, pipeline: Pipeline, loader: object) -> None:
        self._pipeline, self.set_epoch = pipeline, pipeline.set_epoch
        self.sampler = loader  # frameworks also look for `set_epoch` here

    def __iter__(self) -> _Requests:
        return _Requests(self._pipeline)

    def __len__(self) -> int:
        return self._pipeline.schedule.whole_epoch().steps

    @property
    def batch_size(self) -> int | None:
        """Lightning's DeepSpeed counts samples by it. Accelerate would drop batches of other sizes."""
        return None if accelerate.is_in_use() else self._pipeline.mixture.least_batch_size

    @property
    def drop_last(self) -> bool:
        """Only wrappers that deal batches among ranks ask, which would lose most of each rank's share."""
        if self._pipeline.ranks.share()[1] > 1:
            raise ValueError(
                "this batch sampler is already this rank's share, and may not be sharded again: "
                f"use the VideoLoader itself. {accelerate.ADVICE}"
            )
        return False
