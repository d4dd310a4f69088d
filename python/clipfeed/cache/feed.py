"""Makes batches by reading a cache's entries straight into them."""

from concurrent.futures import Future, wait
from typing import NamedTuple

from clipfeed.cache import gather
from clipfeed.cache.batches import Batches, Unread
from clipfeed.errors import ClipfeedError
from clipfeed.loader.options import LoaderOptions
from clipfeed.loader.read_ahead import Feed, Made
from clipfeed.loader.threads import Threads
from clipfeed.plan.schedule import Steps
from clipfeed.storage.overlap import REQUESTS_AT_ONCE
from clipfeed.storage.urls import is_remote


class _StoredBatch(NamedTuple):
    made: Future[Made]
    clips: int
    nbytes: int
    folder: str

    def wait(self, seconds: float) -> bool:
        return self.made.done() or bool(wait([self.made], seconds).done)

    def lacking(self) -> str:
        return self.folder

    def take(self) -> Made:
        return self.made.result()


class CacheFeed(Feed[_StoredBatch]):
    """A batch is prepared in the trainer's thread, so that a worker seldom waits for the GIL."""

    def __init__(self, batches: Batches, options: LoaderOptions, num_workers: int) -> None:
        super().__init__(options)
        self._batches, self._folder = batches, batches.contents.folder
        self._remote = is_remote(self._folder.location)
        self._threads = Threads(
            REQUESTS_AT_ONCE if self._remote and num_workers else num_workers, options.timeout
        )
        self._largest = 0  # the bytes of any batch so far

    def start(self, run: Steps, step: int, due: bool, begun: bool) -> bool:
        if not due and self.room < self._largest:
            return False
        requests, nbytes = run.batch(step), 0
        try:
            unread = self._batches.prepare(requests)
        except ClipfeedError as error:  # raised when its batch is due
            made = Future[Made]()
            made.set_exception(error)
        else:
            nbytes = sum(x.nbytes for each in unread.gatherings for x in each.tensors.values())
            self._threads.add(len(self.pending) + 1)
            made = self._threads.submit(self._read, unread)
        self._largest = max(self._largest, nbytes)
        self.pending[run.epoch, step] = _StoredBatch(made, len(requests), nbytes, self._folder.name)
        return True

    def is_busy(self, run: Steps, batches: int, clips: int) -> bool:
        return batches >= 2 and (
            clips >= REQUESTS_AT_ONCE if self._remote else batches >= self._threads.count
        )

    def stop(self) -> None:
        self._threads.shutdown()

    def _read(self, unread: Unread) -> Made:
        gather.read(self._batches.contents, unread.gatherings)
        return unread.finish(), unread.failures
