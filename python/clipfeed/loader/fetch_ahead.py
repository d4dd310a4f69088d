"""Fetches remote bytes for batches that have no memory yet. They are small, so it runs far ahead."""

from collections.abc import Container, Iterable, Iterator, Sequence

from clipfeed.loader.reading import Reading, RemoteSample
from clipfeed.loader.source import ClipSource
from clipfeed.loader.threads import Workers
from clipfeed.plan.schedule import ClipRequest, EpochRun, Strand, strands
from clipfeed.storage.overlap import REQUESTS_AT_ONCE

Step = tuple[int, int]  # an epoch, and a step in it


def bytes_of(media: Iterable[RemoteSample | None]) -> int:
    return sum(one.nbytes for one in set(media) if one)


class FetchAhead:
    def __init__(self, sources: Sequence[ClipSource], threads: bool) -> None:
        self._sources = sources
        self.workers = Workers(REQUESTS_AT_ONCE * threads, sources[0].options.timeout, "clipfeed-fetch")
        self.fetched: dict[Step, list[RemoteSample | None]] = {}  #: for each slot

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
        clips = 0
        for run, step in steps:
            epoch = run.origin.epoch
            if clips >= REQUESTS_AT_ONCE * run.mixture.most_windows:
                return
            if (epoch, step) not in started and (epoch, step) not in self.fetched:
                family = [at for at in run.family(step) if (epoch, at) not in started]
                requests = list(map(run.batch, family))
                readings = self.readings(requests)
                if (room := room - 2 * bytes_of(reading.remote for _, reading in readings)) < 0:
                    return
                self.fetched |= {(epoch, at): [None] * len(requests[0]) for at in family}
                for strand, reading in readings:
                    for batch, slot in strand.places:
                        self.fetched[epoch, family[batch]][slot] = reading.remote
                    if reading.remote:
                        self.workers.submit(reading.fetch_ahead)
            clips += len(self.fetched.get((epoch, step), ()))
            self.workers.add(clips + busy)

    def readings(self, family: list[list[ClipRequest]]) -> list[tuple[Strand, Reading]]:
        source = self._sources[family[0][0].dataset]
        return [(strand, source.begin(strand.requests)) for strand in strands(family, source.tiled)]
