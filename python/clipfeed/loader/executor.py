"""Has a user's executor read clips. Its workers get specs and the reader's settings, and need no index."""

import math
import pickle
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, wait
from typing import NamedTuple

import torch

from clipfeed.errors import ChangedFileError, ClipfeedError, StorageError
from clipfeed.executors.workers import Workers, cannot_see, is_worker
from clipfeed.loader import transit
from clipfeed.loader.clips import ClipReader, Outcome
from clipfeed.loader.faults import LoaderStats
from clipfeed.loader.options import Transform
from clipfeed.loader.read_ahead import too_late
from clipfeed.loader.spec import Clip, ClipSpec
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.loader.tasks import Places, Task
from clipfeed.loader.threads import Threads
from clipfeed.storage.memo import remembered
from clipfeed.storage.retry import retrying_for
from clipfeed.streams.base import Shapes

_POLL_SECONDS = 0.5  # how soon a loader that is dropped stops waiting


class ClipTask(NamedTuple):
    """All that a worker gets."""

    reader: bytes  #: pickled once, so that a worker knows it again and keeps what it has learnt
    specs: Sequence[ClipSpec]
    shapes: Shapes
    transform: Transform | None


class TaskResult(NamedTuple):
    outcome: Outcome
    stats: LoaderStats


def read_task(task: ClipTask) -> TaskResult:
    """It runs in the worker. What is wrong with a sample is a result, and whatever it raises is not."""
    if is_worker() and torch.get_num_threads() > 1:
        torch.set_num_threads(1)  # as in a DataLoader's workers; a fork would hang in torch's thread pool
    reader, began = reader_of(task.reader), time.perf_counter()
    with retrying_for(reader.options.timeout):
        outcome = reader.read(task.specs, task.shapes)
    read = time.perf_counter()
    if not isinstance(outcome, ClipfeedError):
        outcome = reader.transformed(outcome, task.transform)
    stats = LoaderStats(decoders=set(reader.stream.decoders), decoding_seconds=read - began)
    stats.transforming_seconds = time.perf_counter() - read if task.transform else 0
    return TaskResult(outcome, stats)


def _read_and_send(task: ClipTask) -> TaskResult:
    outcome, stats = read_task(task)
    return TaskResult(outcome if isinstance(outcome, ClipfeedError) else transit.sent(outcome), stats)


@remembered(64)
def reader_of(pickled: bytes) -> ClipReader:
    reader: ClipReader = pickle.loads(pickled)
    return reader


def check_same_file(source: SpecMaker, specs: Sequence[ClipSpec], shapes: Shapes, fault: Exception) -> None:
    """A worker with another copy of a file must not pass it off as a bad sample."""
    if not isinstance(fault, ChangedFileError):
        return
    try:
        outcome = source.reader.read(specs, shapes)
    except StorageError:  # only the workers need to see the data
        return
    if not isinstance(outcome, ClipfeedError):
        raise cannot_see(f"they have other bytes for {specs[0].records[0].blob.name}")


class ExecutorTask(Task):
    """A thread of the loader waits for it, asks for any stand-ins, and copies it into its batches."""

    def __init__(self, source: SpecMaker, places: Places, threads: Threads, workers: Workers) -> None:
        super().__init__(source, places, threads)
        self._workers = workers

    def _run(self) -> list[Clip] | None:
        if self._is_held_back():
            return None
        source = self._source
        clips = source.read_or_replace(self._requests, self._read)
        return source.reader.transformed(clips, source.options.transform) if source.transforms_here else clips

    def _read(self, specs: Sequence[ClipSpec], _: slice) -> Outcome:
        source, record = self._source, specs[0].records[0]
        transform = None if source.transforms_here else source.options.transform
        task = ClipTask(source.pickled_reader, specs, source.own_shapes(self._requests[0]), transform)
        future = self._workers.submit(_read_and_send, task, near=record.blob.location)
        self._wait(future)
        outcome, stats = self._workers.result(future, record.key, {"transform": transform})
        source.stream.decoders |= stats.decoders
        self._stats.decoding_seconds += stats.decoding_seconds
        self._stats.transforming_seconds += stats.transforming_seconds
        if isinstance(outcome, ClipfeedError):
            check_same_file(source, specs, task.shapes, outcome)
            return outcome
        is_edited = source.transforms_here and source.options.transform
        return transit.received(outcome, are_joined=not (source.packs or is_edited))

    def _wait(self, future: Future[TaskResult]) -> None:
        """With threads, it is the trainer who keeps the time."""
        timeout = None if self._threads.count else self._source.options.timeout
        deadline = time.monotonic() + (timeout or math.inf)
        while not wait([future], min(_POLL_SECONDS, deadline - time.monotonic())).done:
            if self._threads.stopped.is_set() or time.monotonic() >= deadline:
                failure = too_late(timeout, self.key, self._workers.holdup()) if timeout else CancelledError
                future.cancel()
                raise failure
