"""Reads batches ahead of the trainer, into the next epoch, within a bound on their bytes."""

import itertools
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence

from clipfeed.collate import Batch
from clipfeed.errors import StorageError, warn
from clipfeed.loader.batch import PendingBatch
from clipfeed.loader.device import PassDevice
from clipfeed.loader.faults import LoaderStats
from clipfeed.loader.fetch_ahead import FetchAhead, Step, bytes_of
from clipfeed.loader.source import ClipSource
from clipfeed.loader.tasks import Task
from clipfeed.loader.threads import Workers
from clipfeed.plan.schedule import EpochRun, strands
from clipfeed.plan.state import Position
from clipfeed.storage.overlap import REQUESTS_AT_ONCE
from clipfeed.storage.retry import patience

_SIGNAL_SECONDS = 0.1  # a wait in native code hears no Ctrl-C


class ReadAhead:
    """Its threads end when it is dropped. A fork may go on with it, and gets threads of its own."""

    def __init__(
        self,
        sources: Sequence[ClipSource],
        stats: LoaderStats,
        num_workers: int,
        plan: Callable[[Position], EpochRun],
        device: PassDevice,
        clips_per_worker: int = 3,
    ) -> None:
        self._sources, self._options, self._stats, self._plan = sources, sources[0].options, stats, plan
        self.num_workers, self._device, self._wanted = num_workers, device, clips_per_worker * num_workers
        self.following: EpochRun | None = None  #: the next epoch, once it is being read
        self._reset()

    def __del__(self) -> None:
        self.stop()

    def stop(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if finalizing():  # the threads have been stopped, and modules may be gone
            return
        self._workers.cancel()
        self._fetching.stop()
        self._workers.stop()
        self._pending.clear()
        self._device.close()

    def has_read_ahead(self, run: EpochRun, device: PassDevice) -> bool:
        """Whether what it holds is the beginning of this pass, and sound."""
        if not self.following or self._workers.process != os.getpid() or self._device.device != device.device:
            return False
        mine, theirs = ((x.origin, x.rank, x.ranks) for x in (self.following, run))
        return mine == theirs and not any(task.error for task in self._tasks())

    def batches(self, run: EpochRun) -> Iterator[tuple[Batch, dict[str, str]]]:
        """Each batch, with the failures that were replaced in it."""
        self.following = None
        for task in self._tasks():
            task.begin_epoch(self._workers)
        for step in run.steps:
            yield self._take(run, step)

    def _reset(self) -> None:
        self._workers = Workers(self.num_workers, self._options.timeout)
        self._fetching = FetchAhead(self._sources, bool(self.num_workers))
        self._pending: dict[Step, tuple[PendingBatch, list[Task]]] = {}
        self._each = 0  # the bytes of the latest batch
        self._remote = False  # whether any sample has been
        self._workers.add(self.num_workers)

    def _take(self, run: EpochRun, step: int) -> tuple[Batch, dict[str, str]]:
        began = time.perf_counter()
        if self._workers.process != os.getpid():
            self._reset()
        self._admit(run, step, due=True)
        batch, tasks = self._pending[run.origin.epoch, step]
        deadline = time.monotonic() + (self._options.timeout or math.inf)
        for task in tasks:
            while not task.done.wait(max(0, min(_SIGNAL_SECONDS, left := deadline - time.monotonic()))):
                if left <= 0:
                    late = ", ".join([task.key for task in tasks if not task.done.wait(0)][:10])
                    raise StorageError(
                        f"gave up after {self._options.timeout:g} s of waiting for {late}; "
                        "raise the loader's timeout to wait longer"
                    )
            task.collect(self._workers, self._stats)
        del self._pending[run.origin.epoch, step]
        self._admit(run, step + 1, due=False)  # the batch that the trainer holds does not count
        self._stats.waiting_seconds += time.perf_counter() - began
        self._device.hand_over(batch.result, batch.finished)
        return batch.result, batch.failures

    def _ahead(self, run: EpochRun, first: int) -> Iterator[tuple[EpochRun, int]]:
        yield from zip(itertools.repeat(run), range(first, run.steps.stop))
        self.following = self.following or self._plan(Position(run.origin.epoch + 1))
        yield from zip(itertools.repeat(self.following), self.following.steps)

    def _admit(self, run: EpochRun, first: int, due: bool) -> None:
        """Start on the batch that is due, and on as many more as keep the workers busy and fit."""
        if due and (run.origin.epoch, first) not in self._pending:
            self._start(run, first, begun=True, due=True)
        if not self.num_workers or not self._options.prefetch_bytes:
            return
        windows, clips, wanted = run.mixture.most_windows, 0, self._wanted
        if self._remote and not all(x.stream.resizes for x in self._sources):
            wanted = max(wanted, REQUESTS_AT_ONCE)  # latents are fetched straight into the batch
        steps = self._ahead(run, first)
        for count, (later, step) in enumerate(steps):
            key = later.origin.epoch, step
            busy = count > 2 * windows and clips >= wanted * windows
            if busy or not (key in self._pending or self._start(later, step, begun=later is run, due=False)):
                if self._remote:
                    rest, room = itertools.chain([(later, step)], steps), self._room() - self._each
                    self._fetching.extend(rest, self._pending, len(self._tasks()), room)
                break
            clips += len(self._pending[key][0].requests)
        self._workers.limit(max(0, self._room()))

    def _tasks(self) -> list[Task]:
        return list(dict.fromkeys(task for _, tasks in self._pending.values() for task in tasks))

    def _room(self) -> int:
        """What is left of `prefetch_bytes`. A started job holds a copy of the bytes that it has fetched."""
        held = sum(batch.nbytes for batch, _ in self._pending.values())
        if self._remote:
            held += 2 * bytes_of(task.remote for task in self._tasks()) + self._fetching.nbytes
        return self._options.prefetch_bytes - held

    def _start(self, run: EpochRun, step: int, begun: bool, due: bool) -> bool:
        """Start a batch together with the later ones that show the same videos."""
        epoch, requests = run.origin.epoch, run.batch(step)
        source, fetched = self._sources[requests[0].dataset], self._fetching.fetched
        with patience(self._options.timeout):  # a latent's shapes may take a request
            shapes = source.shapes(requests[0].sample, requests[0].bucket)
        each = self._each = source.batch_bytes(requests, shapes)
        steps = [at for at in run.family(step) if (epoch, at) not in self._pending]
        if source.tiled:  # two families take turns, and the next is read meanwhile
            steps = steps[: max(1, self._options.prefetch_bytes // 3 // max(1, each))]
        free = self._room()
        if self._pending:  # the first comes before the decoders of large videos, and those before the rest
            free -= self.num_workers * max(task.memory for task in self._tasks())
        least = 0 if due else len(steps) if self._pending else 1
        if least and (not each or free < least * each):
            return False
        family = [requests, *map(run.batch, steps[1:])]
        if (epoch, step) in fetched:
            free -= bytes_of(media for at in steps for media in fetched.get((epoch, at), ()))
        elif self._remote and not due:
            free -= 2 * bytes_of(reading.remote for _, reading in self._fetching.readings(family))
        room = free // each if each else 0
        if due:
            self._warn_if_too_large(source, each)
        elif room < least:
            return False
        del family[max(1, room) :], steps[max(1, room) :]
        batches, tasks = [PendingBatch(source, own, shapes, self._device) for own in family], []
        self._pending |= {(epoch, at): (batch, []) for at, batch in zip(steps, batches, strict=True)}
        for places, _ in strands(family, source.tiled):
            first, slot = places[0]
            media = fetched.get((epoch, steps[first]))
            tasks.append(Task(source, [(batches[i], at) for i, at in places], media[slot] if media else None))
            for i, _ in places:
                self._pending[epoch, steps[i]][1].append(tasks[-1])
        for at in steps:
            fetched.pop((epoch, at), None)
        self._workers.limit(max(0, self._room()))
        if not all(task.is_local for task in tasks):
            self._remote = True
            self._fetching.workers.add(len(self._tasks()))
        for task in tasks:
            if begun:
                task.begin_epoch(self._workers)
            task.start(self._workers, self._fetching.workers)
        return True

    def _warn_if_too_large(self, source: ClipSource, nbytes: int) -> None:
        if self.num_workers and 0 < self._options.prefetch_bytes < nbytes and not source.warned_of_size:
            source.warned_of_size = True
            warn(
                f"one batch takes {nbytes:,} bytes, and prefetch_bytes is {self._options.prefetch_bytes:,}, "
                "so it is not read ahead and the trainer waits for it; raise prefetch_bytes"
            )
