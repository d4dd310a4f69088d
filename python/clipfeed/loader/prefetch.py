"""Reads a pass's batches ahead of the trainer, within a bound on their bytes."""

import threading
from collections.abc import Generator
from functools import partial

import torch

from clipfeed.bucketing.collate import Batch
from clipfeed.errors import StorageError
from clipfeed.loader.dataset import ClipDataset, Loaded
from clipfeed.loader.threads import Workers
from clipfeed.plan.schedule import Pass, Unit


class _Pending:
    """A batch that is being filled."""

    def __init__(self, units: list[Unit], dataset: ClipDataset) -> None:
        self.units = units
        self.nbytes = len(units) * dataset.reader.nbytes(units[0].bucket)
        with torch.inference_mode(False):  # the mode is this thread's alone, and the workers must write
            self.video = dataset.reader.allocate(units[0].bucket, len(units))
        self.loaded: dict[int, Loaded] = {}
        self.failures: dict[str, str] = {}
        self.result: Batch | BaseException | None = None
        self.done = threading.Event()
        self._dataset, self._lock = dataset, threading.Lock()

    def fill(self, slot: int, loaded: Loaded) -> None:
        with self._lock:
            self.loaded[slot] = loaded
            if len(self.loaded) < len(self.units):
                return
        clips = [self.loaded[slot] for slot in range(len(self.units))]
        self.failures = {key: reason for clip in clips for key, reason in clip.failures.items()}
        self.finish(self._dataset.assemble(clips, self.video))
        self.loaded = {}

    def finish(self, result: Batch | BaseException) -> None:
        if not self.done.is_set():
            self.result = result
            self.done.set()


class Prefetcher:
    def __init__(
        self, dataset: ClipDataset, current: Pass, num_workers: int, max_bytes: int, timeout: float | None
    ) -> None:
        self._dataset, self._pass, self._timeout = dataset, current, timeout
        self._num_workers, self._max_bytes = num_workers, max_bytes
        self._windows = dataset.reader.settings.clips_per_video
        self._pending: dict[int, _Pending] = {}  # by step

    def batches(self) -> Generator[tuple[Batch, dict[str, str]], None, None]:
        """Each batch, with the failures that were replaced in it."""
        workers = Workers(self._num_workers)
        try:
            for step in self._pass.steps:
                self._admit(step, workers)
                yield self._take(step)
        finally:
            workers.stop()
            self._pending.clear()

    def _take(self, step: int) -> tuple[Batch, dict[str, str]]:
        pending = self._pending.pop(step)
        if not pending.done.wait(self._timeout and min(self._timeout, threading.TIMEOUT_MAX)):
            index = self._dataset.reader.index
            late = [
                index[unit.sample].key
                for slot, unit in enumerate(pending.units)
                if slot not in pending.loaded
            ]
            raise StorageError(f"gave up after {self._timeout:g} s of waiting for {', '.join(late[:10])}")
        if isinstance(pending.result, BaseException):
            raise pending.result
        assert pending.result is not None
        return pending.result, pending.failures

    def _admit(self, now: int, workers: Workers) -> None:
        """Start on the batch that is due, and on as many more as keep the workers busy and fit."""
        clips_ahead = 0
        for step in range(now, self._pass.steps.stop):
            busy = step - now > 2 * self._windows and clips_ahead >= 3 * self._num_workers * self._windows
            if step > now and (busy or not self._num_workers):
                return
            if step not in self._pending and not self._start(step, step == now, workers):
                return
            clips_ahead += len(self._pending[step].units)

    def _start(self, step: int, due: bool, workers: Workers) -> bool:
        """Start a batch together with the later ones that show the same videos."""
        family = {step: self._pass.batch(step)}
        samples = [unit.sample for unit in family[step]]
        for later in range(step + 1, min(step + 2 * self._windows - 1, self._pass.steps.stop)):
            if later not in self._pending and self._pass.samples(later) == samples:
                family[later] = self._pass.batch(later)
        each = len(samples) * self._dataset.reader.nbytes(family[step][0].bucket)
        room = (self._max_bytes - sum(pending.nbytes for pending in self._pending.values())) // each
        if room < len(family) and not due:
            return False
        started = {at: _Pending(units, self._dataset) for at, units in list(family.items())[: max(1, room)]}
        self._pending |= started
        for slot in range(len(samples)):
            workers.submit(partial(self._load, list(started.values()), slot))
        return True

    def _load(self, batches: list[_Pending], slot: int) -> None:
        try:
            outs = [None if batch.video is None else batch.video[slot] for batch in batches]
            clips = self._dataset.load([batch.units[slot] for batch in batches], outs)
            for batch, clip in zip(batches, clips, strict=True):
                batch.fill(slot, clip)
        except BaseException as error:  # the trainer's thread raises it when the batch is due
            for batch in batches:
                batch.finish(error)
            if not self._num_workers:
                raise
