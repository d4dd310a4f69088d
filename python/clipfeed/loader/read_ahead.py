"""Reads a pass's batches ahead of the trainer, within a bound on their bytes."""

import math
import os
import threading
from collections.abc import Generator
from functools import partial

from clipfeed.collate import Batch
from clipfeed.errors import StorageError
from clipfeed.loader.batch import PendingBatch
from clipfeed.loader.clips import ClipReader
from clipfeed.loader.threads import Workers
from clipfeed.plan.schedule import EpochRun


class ReadAhead:
    def __init__(self, reader: ClipReader, run: EpochRun, num_workers: int) -> None:
        self._reader, self._run, self._num_workers = reader, run, num_workers
        self._timeout, self._windows = reader.options.timeout, reader.options.clips_per_video
        self._pending: dict[int, PendingBatch] = {}  # by step

    def batches(self) -> Generator[tuple[Batch, dict[str, str]], None, None]:
        """Each batch, with the failures that were replaced in it."""
        workers, process = Workers(self._num_workers), os.getpid()
        try:
            for step in self._run.steps:
                if process != os.getpid():  # a fork has none of its parent's threads
                    workers, process, self._pending = Workers(self._num_workers), os.getpid(), {}
                self._admit(step, workers)
                yield self._take(step)
        finally:
            workers.stop()
            self._pending.clear()

    def _take(self, step: int) -> tuple[Batch, dict[str, str]]:
        pending = self._pending.pop(step)
        if not pending.done.wait(self._timeout and min(self._timeout, threading.TIMEOUT_MAX)):
            row = self._reader.stream.view.row
            late = [row(pending.requests[slot].sample).key for slot in sorted(pending.waiting.copy())]
            raise StorageError(f"gave up after {self._timeout:g} s of waiting for {', '.join(late[:10])}")
        if isinstance(pending.result, BaseException):
            raise pending.result
        return pending.result, pending.failures

    def _admit(self, now: int, workers: Workers) -> None:
        """Start on the batch that is due, and on as many more as keep the workers busy and fit."""
        clips_ahead = 0
        for step in range(now, self._run.steps.stop):
            busy = step - now > 2 * self._windows and clips_ahead >= 3 * self._num_workers * self._windows
            if step > now and (busy or not self._num_workers):
                return
            if step not in self._pending and not self._start(step, step == now, workers):
                return
            clips_ahead += len(self._pending[step].requests)

    def _start(self, step: int, due: bool, workers: Workers) -> bool:
        """Start a batch together with the later ones that show the same videos."""
        steps = self._run.family(step, self._windows)
        family = {at: self._run.batch(at) for at in steps if at not in self._pending}
        samples = [request.sample for request in family[step]]
        shapes = self._reader.stream.shapes(samples[0], family[step][0].bucket)
        each = len(samples) * sum(math.prod(shape) * dtype.itemsize for shape, dtype in shapes.values())
        free = self._reader.options.prefetch_bytes - sum(pending.nbytes for pending in self._pending.values())
        room = free // each if each else 0
        if room < len(family) and not due:
            return False
        started = {at: PendingBatch(self._reader, family[at], shapes) for at in list(family)[: max(1, room)]}
        self._pending |= started
        for slot in range(len(samples)):
            workers.submit(partial(self._load, list(started.values()), slot))
        return True

    def _load(self, batches: list[PendingBatch], slot: int) -> None:
        try:
            clips = self._reader.read([x.requests[slot] for x in batches], [x.slots[slot] for x in batches])
            for batch, clip in zip(batches, clips, strict=True):
                batch.fill(slot, self._reader.transform(clip))
        except BaseException as error:  # the trainer's thread raises it when the batch is due
            for batch in batches:
                batch.finish(error)
            if not self._num_workers:
                raise
