"""Fetches remote bytes for batches that have no memory yet. They are small, so it runs far ahead."""

from collections.abc import Container, Iterable, Iterator, Sequence

from clipfeed.loader.read_ahead import Step
from clipfeed.loader.reading import Reading, RemoteSample
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.loader.threads import Threads
from clipfeed.plan.schedule import ClipRequest, Steps, VideoRead, video_reads
from clipfeed.storage.overlap import REQUESTS_AT_ONCE

COPIES = 2  #: of fetched bytes, since a job that has started has its own


def bytes_of(media: Iterable[RemoteSample | None]) -> int:
    return sum(one.nbytes for one in set(media) if one)


class FetchAhead:
    def __init__(self, sources: Sequence[SpecMaker], threads: bool) -> None:
        self._sources = sources
        self.threads = Threads(
            REQUESTS_AT_ONCE if threads else 0, sources[0].options.timeout, "clipfeed-fetch"
        )
        self.fetched: dict[Step, list[RemoteSample | None]] = {}  #: for each slot

    @property
    def nbytes(self) -> int:
        return bytes_of(media for slots in self.fetched.values() for media in slots)

    def stop(self) -> None:
        self.threads.shutdown()
        self.fetched.clear()

    def extend(
        self, steps: Iterator[tuple[Steps, int]], started: Container[Step], busy: int, room: int
    ) -> None:
        """Fetch for the steps that have not `started`, within `room` bytes. Those need `busy` threads."""
        clips = 0
        for run, step in steps:
            epoch = run.epoch
            if clips >= REQUESTS_AT_ONCE * run.most_windows:
                return
            if (epoch, step) not in started and (epoch, step) not in self.fetched:
                group = [at for at in run.group(step) if (epoch, at) not in started]
                requests = list(map(run.batch, group))
                readings = self.readings(requests)
                if (room := room - COPIES * bytes_of(reading.remote for _, reading in readings)) < 0:
                    return
                self.fetched |= {(epoch, at): [None] * len(requests[0]) for at in group}
                for read, reading in readings:
                    for batch, slot in read.places:
                        self.fetched[epoch, group[batch]][slot] = reading.remote
                    if reading.remote:
                        self.threads.enqueue(reading.fetch_ahead)
            clips += len(self.fetched.get((epoch, step), ()))
            self.threads.add(clips + busy)

    def readings(self, group: list[list[ClipRequest]]) -> list[tuple[VideoRead, Reading]]:
        reads = video_reads(group, self._sources[group[0][0].dataset].tiled)
        return [(read, self._sources[read.requests[0].dataset].begin(read.requests)) for read in reads]
