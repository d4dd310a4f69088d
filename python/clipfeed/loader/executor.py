"""Has a user's executor read clips. Its workers get specs and the reader's settings, and need no index."""

import math
import os
import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, wait
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from clipfeed.errors import ClipfeedError
from clipfeed.loader.clips import ClipReader, Outcome
from clipfeed.loader.faults import LoaderStats
from clipfeed.loader.options import Transform
from clipfeed.loader.read_ahead import too_late
from clipfeed.loader.spec import Clip, ClipSpec
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.loader.tasks import Places, Task
from clipfeed.loader.threads import Threads
from clipfeed.storage import hosts
from clipfeed.storage.memo import remembered
from clipfeed.storage.retry import retrying_for
from clipfeed.streams.base import Shapes

_POLL_SECONDS = 0.1  # how soon a loader that is dropped stops waiting


class ExecutorError(ClipfeedError, BrokenExecutor):
    """The executor has failed. That is no fault of the data, so no sample is replaced for it."""


class ClipTask(NamedTuple):
    """All that a worker gets."""

    reader: bytes  #: pickled once, so that a worker knows it again and keeps what it has learnt
    specs: Sequence[ClipSpec]
    shapes: Shapes
    transform: Transform | None
    hosts: Sequence[str]  #: those that the user has named
    sender: int  #: the loader's process


class TaskResult(NamedTuple):
    outcome: Outcome
    stats: LoaderStats


class _Bytes:
    """A tensor on its way. A process pool would send it through shared memory, at one open file for each."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.shape, self.dtype = tensor.shape, tensor.dtype
        flat = tensor.resolve_conj().resolve_neg().contiguous().as_strided([tensor.numel()], [1])
        self.data: np.ndarray = flat.view(torch.uint8).numpy()

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "_Bytes | torch.Tensor":
        is_plain = type(tensor) is torch.Tensor and tensor.is_cpu and tensor.layout == torch.strided
        return (
            cls(tensor)
            if is_plain and tensor.numel() and not (tensor.requires_grad or tensor.is_quantized)
            else tensor
        )

    def tensor(self) -> torch.Tensor:
        return torch.from_numpy(self.data).view(self.dtype).view(self.shape)


def run_task(task: ClipTask) -> TaskResult:
    """It runs in the worker. What is wrong with a sample is a result, and whatever it raises is not."""
    if os.getpid() != task.sender and torch.get_num_threads() > 1:
        torch.set_num_threads(1)  # as in a DataLoader's workers; a fork would hang in torch's thread pool
    hosts.name(*task.hosts)
    reader, began = _reader_of(task.reader), time.perf_counter()
    with retrying_for(reader.options.timeout):
        outcome = reader.read(task.specs, task.shapes)
    read = time.perf_counter()
    if not isinstance(outcome, ClipfeedError):
        outcome = _with_tensors(reader.transformed(outcome, task.transform), torch.Tensor, _Bytes.of)
    stats = LoaderStats(decoders=set(reader.stream.decoders), decoding_seconds=read - began)
    stats.transforming_seconds = time.perf_counter() - read if task.transform else 0
    return TaskResult(outcome, stats)


@remembered(64)
def _reader_of(pickled: bytes) -> ClipReader:
    reader: ClipReader = pickle.loads(pickled)
    return reader


def _with_tensors(clips: list[Clip], kind: type, change: Callable[[Any], Any]) -> list[Clip]:
    return [clip._replace(sample=tree_map_only(kind, change, clip.sample)) for clip in clips]


class ExecutorTask(Task):
    """A thread of the loader waits for it, asks for any stand-ins, and copies it into its batches."""

    def __init__(self, source: SpecMaker, places: Places, threads: Threads, executor: Executor) -> None:
        super().__init__(source, places, threads)
        self._executor = executor

    def _run(self) -> list[Clip] | None:
        if self._is_held_back():
            return None
        source = self._source
        clips = source.read_or_replace(self._requests, self._read)
        return source.reader.transformed(clips, source.options.transform) if source.transforms_here else clips

    def _read(self, specs: Sequence[ClipSpec], _: slice) -> Outcome:
        source = self._source
        transform = None if source.transforms_here else source.options.transform
        shapes = source.own_shapes(self._requests[0])
        outcome, stats = self._result_of(
            ClipTask(source.pickled_reader, specs, shapes, transform, list(hosts.named()), os.getpid())
        )
        source.stream.decoders |= stats.decoders
        self._stats.decoding_seconds += stats.decoding_seconds
        self._stats.transforming_seconds += stats.transforming_seconds
        return (
            outcome if isinstance(outcome, ClipfeedError) else _with_tensors(outcome, _Bytes, _Bytes.tensor)
        )

    def _result_of(self, task: ClipTask) -> TaskResult:
        try:
            future = self._executor.submit(run_task, task)
        except RuntimeError as error:  # it is broken, or has been shut down
            raise self._failure(error) from error
        self._wait(future)
        try:
            return future.result()
        except (BrokenExecutor, CancelledError) as error:
            raise self._failure(error) from error
        except Exception as error:
            _check_pickling(task.transform, error)
            raise

    def _wait(self, future: Future[TaskResult]) -> None:
        """With threads, it is the trainer who keeps the time."""
        timeout = None if self._threads.count else self._source.options.timeout
        deadline = time.monotonic() + (timeout or math.inf)
        while not future.done() and not wait([future], _POLL_SECONDS).done:
            if self._threads.stopped.is_set() or time.monotonic() > deadline:
                future.cancel()
                raise too_late(timeout, self.key) if timeout else CancelledError

    def _failure(self, error: BaseException) -> ExecutorError:
        advice = ""
        if isinstance(error, BrokenExecutor):
            advice = " A worker may have run out of memory, or been unable to import the transform"
        return ExecutorError(f"the executor failed before it had read {self.key}: {error!r}.{advice}")


def _check_pickling(transform: Transform | None, seen: Exception) -> None:
    """Executors pickle in different ways, if at all. So it is blamed only if it fails alike here."""
    try:
        pickle.dumps(transform)
    except Exception as error:
        if (type(error), str(error)) == (type(seen), str(seen)):
            raise TypeError(
                f"the transform cannot be pickled, so it cannot be sent to the executor: {error}. "
                "Define it at the top level of a module"
            ) from error
