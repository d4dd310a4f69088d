"""Makes batches by decoding: allocates each once it fits, and queues a task for each of its videos."""

from collections.abc import Iterator, Sequence

from clipfeed.errors import warn
from clipfeed.executors.workers import Workers
from clipfeed.loader.batch import Layout, PendingBatch
from clipfeed.loader.device import PassDevice
from clipfeed.loader.executor import ExecutorTask
from clipfeed.loader.faults import LoaderStats
from clipfeed.loader.fetch_ahead import COPIES, FetchAhead, bytes_of
from clipfeed.loader.read_ahead import Feed, Made
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.loader.tasks import InPlaceTask, Task
from clipfeed.loader.threads import Threads
from clipfeed.plan.schedule import ClipRequest, Steps, video_reads
from clipfeed.storage.overlap import REQUESTS_AT_ONCE
from clipfeed.storage.retry import retrying_for
from clipfeed.streams.base import Shapes


class _DecodedBatch:
    """A batch, and the tasks that fill it."""

    def __init__(self, batch: PendingBatch, nbytes: int, stats: LoaderStats) -> None:
        self.batch, self.clips, self.nbytes, self._stats = batch, len(batch.requests), nbytes, stats
        self.tasks: list[Task] = []
        self._collected = 0

    def wait(self, seconds: float) -> bool:
        for task in self.tasks[self._collected :]:
            if not task.done.wait(seconds):
                return False
            task.collect(self._stats)
            self._collected += 1
        return True

    def lacking(self) -> str:
        return ", ".join([task.key for task in self.tasks if not task.done.wait(0)][:10])

    def take(self) -> Made:
        self.batch.device.hand_over(self.batch.result, self.batch.finished)
        return self.batch.result, self.batch.failures


class DecodingFeed(Feed[_DecodedBatch]):
    def __init__(
        self,
        sources: Sequence[SpecMaker],
        workers: Workers | None,
        stats: LoaderStats,
        num_workers: int,
        clips_per_worker: int = 3,
    ) -> None:
        super().__init__(sources[0].options)
        self._sources, self._stats, self._wanted = sources, stats, clips_per_worker * num_workers
        self._workers = workers
        if workers:
            workers.start()
        self._device = PassDevice(self.options.device, stats)
        self._threads = Threads(num_workers, self.options.timeout)
        self._fetching = FetchAhead(sources, bool(num_workers))
        self._latest_bytes = 0  # of one batch
        self._remote = False  # whether any sample has been
        self._threads.add(num_workers)

    @property
    def room(self) -> int:
        if not self._remote:
            return super().room
        return super().room - COPIES * bytes_of(task.remote for task in self._tasks()) - self._fetching.nbytes

    def stop(self) -> None:
        self._threads.cancel()
        self._fetching.stop()
        self._threads.shutdown()
        self._device.close()

    def holdup(self) -> str:
        return self._workers.holdup() if self._workers else ""

    def can_go_on(self) -> bool:
        same_device = self._device.device == PassDevice(self.options.device, self._stats).device
        return same_device and not any(task.error for task in self._tasks())

    def begin_epoch(self) -> None:
        for task in self._tasks():
            task.begin_epoch()

    def is_busy(self, run: Steps, batches: int, clips: int) -> bool:
        wanted = self._wanted
        if self._remote and any(x.view.kind == "latent" or x.stream.fetches for x in self._sources):
            wanted = max(wanted, REQUESTS_AT_ONCE)  # these are fetched straight into the batch
        return batches > 2 * run.most_windows and clips >= wanted * run.most_windows

    def look_further(self, steps: Iterator[tuple[Steps, int]]) -> None:
        if self._remote:
            self._fetching.extend(steps, self.pending, len(self._tasks()), self.room - self._latest_bytes)
        self._threads.limit(max(0, self.room))

    def start(self, run: Steps, step: int, due: bool, begun: bool) -> bool:
        """Together with the later batches that show the same videos."""
        requests = run.batch(step)
        source = self._sources[requests[0].dataset]
        with retrying_for(self.options.timeout):  # a latent's shapes may take a request
            shapes, each = Layout.of(self._sources, requests)
        self._latest_bytes = each
        if due:
            self._warn_if_too_large(source, each)
        group = self._fitting(run, step, requests, each, due)
        if not group:
            return False
        tasks = self._allocate(source, run.epoch, group, shapes, each)
        self._threads.limit(max(0, self.room))
        if any(task.fetches for task in tasks):
            self._remote = True
            self._fetching.threads.add(len(self._tasks()))
        for task in tasks:
            if begun:
                task.begin_epoch()
            task.start(self._fetching.threads)
        return True

    def _fitting(
        self, run: Steps, step: int, requests: list[ClipRequest], each: int, due: bool
    ) -> dict[int, list[ClipRequest]]:
        """By step, as much of its group as has room, at `each` bytes. Unless it is due, all must fit."""
        fetched = self._fetching.fetched
        steps = [at for at in run.group(step) if (run.epoch, at) not in self.pending]
        if self._sources[requests[0].dataset].tiled:  # two groups take turns, and the next is read meanwhile
            steps = steps[: max(1, self.options.prefetch_bytes // 3 // max(1, each))]
        free = self.room
        if self.pending:  # the first comes before the decoders of large videos, and those before the rest
            free -= self._threads.count * max(task.memory for task in self._tasks())
        least = len(steps) if self.pending else 1
        if not due and (not each or free < least * each):
            return {}
        group = [requests, *map(run.batch, steps[1:])]
        if (run.epoch, step) in fetched:
            free -= bytes_of(media for at in steps for media in fetched.get((run.epoch, at), ()))
        elif self._remote and not due:
            free -= COPIES * bytes_of(reading.remote for _, reading in self._fetching.readings(group))
        count = free // each if each else 0
        if not due and count < least:
            return {}
        return dict(zip(steps[: max(1, count)], group, strict=False))

    def _allocate(
        self,
        source: SpecMaker,
        epoch: int,
        group: dict[int, list[ClipRequest]],
        shapes: list[Shapes],
        each: int,
    ) -> list[Task]:
        slots = shapes if self._workers is None else [{}]  # its workers cannot write into them
        batches = [PendingBatch(self._sources, requests, slots, self._device) for requests in group.values()]
        started = [_DecodedBatch(batch, each, self._stats) for batch in batches]
        fetched = [self._fetching.fetched.pop((epoch, step), None) for step in group]
        tasks: list[Task] = []
        for places, requests in video_reads(list(group.values()), source.tiled):
            (first, slot), source = places[0], self._sources[requests[0].dataset]
            media, own = fetched[first], [(batches[i], at) for i, at in places]
            if self._workers is None:
                tasks.append(InPlaceTask(source, own, self._threads, media[slot] if media else None))
            else:
                tasks.append(ExecutorTask(source, own, self._threads, self._workers))
            for i, _ in places:
                started[i].tasks.append(tasks[-1])
        self.pending |= {(epoch, step): batch for step, batch in zip(group, started, strict=True)}
        return tasks

    def _tasks(self) -> list[Task]:
        return list(dict.fromkeys(task for batch in self.pending.values() for task in batch.tasks))

    def _warn_if_too_large(self, source: SpecMaker, each: int) -> None:
        limit = self.options.prefetch_bytes
        if self._threads.count and 0 < limit < each and not source.warned_of_size:
            source.warned_of_size = True
            warn(
                f"one batch takes {each:,} bytes, and prefetch_bytes is {limit:,}, "
                "so it is not read ahead and the trainer waits for it; raise prefetch_bytes"
            )
