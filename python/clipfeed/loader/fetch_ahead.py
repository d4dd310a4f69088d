"""Fetches remote bytes for batches that have no memory yet. They are small, so it runs far ahead."""

from collections.abc import Container, Iterable, Iterator
from functools import partial

from clipfeed.loader.clips import ClipReader, Reading
from clipfeed.loader.threads import Workers
from clipfeed.plan.schedule import EpochRun
from clipfeed.storage.overlap import REQUESTS_AT_ONCE
from clipfeed.streams.media import RemoteMedia

Step = tuple[int, int]  # an epoch, and a step in it


def bytes_of(media: Iterable[RemoteMedia | None]) -> int:
    return sum(one.nbytes for one in set(media) if one)


class FetchAhead:
    def __init__(self, reader: ClipReader, threads: bool) -> None:
        self._reader = reader
        self.workers = Workers(REQUESTS_AT_ONCE * threads, reader.options.timeout, "clipfeed-fetch")
        self.fetched: dict[Step, list[RemoteMedia | None]] = {}  #: for each slot

    @property
    def nbytes(self) -> int:
        return bytes_of(media for slots in self.fetched.values() for media in slots)

    def stop(self) -> None:
        self.workers.stop()
        self.fetched.clear()

    def extend(
        self, steps: Iterator[tuple[EpochRun, int]], started: Container[Step], busy: int, room: int
    ) -> None:
        """Fetch for the steps that have not `started`, within `room` bytes. Those need `busy` threads."""
        windows, clips = self._reader.options.clips_per_video, 0
        for run, step in steps:
            epoch = run.origin.epoch
            if clips >= REQUESTS_AT_ONCE * windows:
                return
            if (epoch, step) not in started and (epoch, step) not in self.fetched:
                family = [at for at in run.family(step, windows) if (epoch, at) not in started]
                readings = self.readings(run, family)
                if (room := room - 2 * bytes_of(reading.remote for reading in readings)) < 0:
                    return
                self.fetched |= {(epoch, at): [x.remote for x in readings] for at in family}
                for reading in readings:
                    if reading.remote and reading.job:
                        self.workers.submit(partial(reading.remote.fetch_ahead, reading.job))
            clips += len(self.fetched.get((epoch, step), ()))
            self.workers.add(clips + busy)

    def readings(self, run: EpochRun, family: list[int]) -> list[Reading]:
        return [self._reader.begin(requests) for requests in zip(*map(run.batch, family), strict=True)]
