"""Reads a cache's batches ahead of the trainer, within a bound on their bytes."""

import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from functools import partial
from typing import NamedTuple

from clipfeed.cache import gather
from clipfeed.cache.contents import Contents
from clipfeed.collate import Batch
from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.loader.pipeline import Pipeline
from clipfeed.loader.threads import Workers
from clipfeed.plan.schedule import ClipRequest, EpochRun
from clipfeed.storage.overlap import REQUESTS_AT_ONCE
from clipfeed.storage.urls import is_remote


class Unread(NamedTuple):
    """A batch whose stored tensors have their memory, and nothing in it yet."""

    batch: Batch
    failures: dict[str, str]
    gatherings: list[gather.Gathering]


class _Pending(NamedTuple):
    done: Future[Unread]
    clips: int
    nbytes: int


def read_ahead(
    contents: Contents, pipeline: Pipeline, run: EpochRun, prepare: Callable[[list[ClipRequest]], Unread]
) -> Generator[tuple[Batch, dict[str, str]], None, None]:
    """`prepare` runs in the trainer's thread, so that a worker seldom waits for the GIL."""
    options, threads, remote = pipeline.options, pipeline.num_workers, is_remote(contents.folder.location)
    workers = Workers(REQUESTS_AT_ONCE if remote and threads else threads, options.timeout)
    pending, later = deque[_Pending](), map(run.batch, run.steps)

    def has_room() -> bool:
        sizes = [each.nbytes for each in pending or [due]]
        busy = sum(each.clips for each in pending) >= REQUESTS_AT_ONCE if remote else len(pending) >= threads
        enough = len(pending) >= 2 and busy
        return threads > 0 and not enough and sum(sizes) + max(sizes) <= options.prefetch_bytes

    def start() -> bool:
        if not (requests := next(later, None)):
            return False
        done, nbytes = Future[Unread](), 0
        try:
            unread = prepare(requests)
        except ClipfeedError as error:  # raised when its batch is due
            done.set_exception(error)
        else:
            nbytes = sum(x.nbytes for each in unread.gatherings for x in each.tensors.values())
            workers.add(len(pending) + 2)
            workers.submit(partial(_read, contents, unread, done))
        pending.append(_Pending(done, len(requests), nbytes))
        return True

    try:
        for _ in run.steps:
            began = time.perf_counter()
            if not pending:
                start()
            due = pending.popleft()
            while has_room() and start():
                pass
            if not wait([due.done], options.timeout).done:
                raise StorageError(
                    f"gave up after {options.timeout:g} s of waiting for {contents.folder.name}; "
                    "raise the loader's timeout to wait longer"
                )
            pipeline.stats.waiting_seconds += time.perf_counter() - began
            yield due.done.result()[:2]
    finally:
        workers.stop()


def _read(contents: Contents, unread: Unread, done: Future[Unread]) -> None:
    try:
        gather.read(contents, unread.gatherings)
        done.set_result(unread)
    except Exception as error:
        done.set_exception(error)
