"""One sample's windows, on their way into the same slot of one or more batches."""

import threading
import time
from collections.abc import Sequence

from clipfeed._native import clip
from clipfeed.errors import attempt
from clipfeed.loader.batch import PendingBatch
from clipfeed.loader.clips import Outcome
from clipfeed.loader.faults import LoaderStats
from clipfeed.loader.reading import Reading, RemoteSample
from clipfeed.loader.source import ClipSource
from clipfeed.loader.spec import Clip, ClipSpec
from clipfeed.loader.threads import Workers
from clipfeed.records.record import Record
from clipfeed.streams.base import Tensors

_DECODER_BYTES_PER_PIXEL = 20  # 170 MB at 4K
_ORDINARY_PIXELS = 1920 * 1088


def decoder_bytes(record: Record) -> int:
    """What a decoder of this video takes beyond one of an ordinary video."""
    return (
        _DECODER_BYTES_PER_PIXEL
        * max(0, record.width * record.height - _ORDINARY_PIXELS)
        * (record.num_frames > 1)
    )


class Task:
    """It passes the fetchers if it is remote or packed, then the workers, and the trainer collects it."""

    def __init__(
        self, source: ClipSource, places: list[tuple[PendingBatch, int]], remote: RemoteSample | None
    ) -> None:
        self._source, self._places = source, places
        self._requests = [batch.requests[slot] for batch, slot in places]
        reading = source.begin(self._requests, remote)
        self._reading: Reading | None = reading
        self.key, self.remote = reading.record.key, reading.remote
        self.memory = max(map(decoder_bytes, [reading.record, *(each.record for each in reading.attached)]))
        self.is_local = not self.remote and reading.record.blob.path is not None
        self._job = reading.job if source.options.device.type == "cpu" else None
        if self._job:
            source.reader.aim(reading, [batch.arrays(slot) for batch, slot in places])
        self.done = clip.Event()
        self.error: BaseException | None = None
        self._clips: list[Clip] = []
        self._seconds = LoaderStats()
        self._lock, self._ticket = threading.Lock(), -1
        self._epoch_begun = self._held_back = False

    def start(self, workers: Workers, fetchers: Workers) -> None:
        if self.is_local:
            self._decode(workers)
        else:  # a latent needs no decoder, so fetching it is all there is to do
            fetchers.submit((lambda: self._fetch(workers)) if self.remote else self._work)

    def begin_epoch(self, workers: Workers) -> None:
        """The user's transform waits for this, since scripts change state between epochs."""
        with self._lock:
            self._epoch_begun, held_back, self._held_back = True, self._held_back, False
        if held_back:
            workers.submit(self._work)

    def collect(self, workers: Workers, stats: LoaderStats) -> None:
        """Once it is done, in the trainer's thread. Raises what went wrong."""
        if self.error:
            raise self.error
        if (reading := self._reading) is None:
            return
        if self._places:  # the job did it all
            self._deliver(reading)
        stats.fetching_seconds += (
            self.remote.seconds if self.remote else reading.job.seconds_reading if reading.job else 0
        )
        stats.decoding_seconds += self._seconds.decoding_seconds + (
            reading.job.seconds_decoding if reading.job else 0
        )
        stats.transforming_seconds += self._seconds.transforming_seconds
        workers.forget(self._ticket)
        self._reading = self._job = self.remote = None

    def _fetch(self, workers: Workers) -> None:
        assert self._reading
        try:
            self._reading.fetch()
        except BaseException as error:
            return self._fail(error)
        self._decode(workers)

    def _decode(self, workers: Workers) -> None:
        alone = self._source.options.transform is None and self._reading and all(self._reading.jobs)
        self._ticket = workers.new_ticket()  # before the trainer can collect it
        workers.submit(self._work, self._job, self.done if alone else None, self.memory, self._ticket)

    def _work(self) -> None:
        assert self._reading
        try:
            with self._places[0][0].device.working():
                delivered = self._deliver(self._reading)
            if delivered:
                self.done.set()
        except BaseException as error:
            self._fail(error)

    def _deliver(self, reading: Reading) -> bool:
        if not self._clips:
            began, written = time.perf_counter(), all(job and job.succeeded for job in reading.jobs)
            self._clips = self._read(reading, [batch.slots(slot, written) for batch, slot in self._places])
            self._seconds.decoding_seconds = time.perf_counter() - began
        if self._source.options.transform:
            with self._lock:
                if not self._epoch_begun:
                    self._held_back = True
                    return False
            began = time.perf_counter()
            self._clips = list(map(self._source.reader.transform, self._clips))
            self._seconds.transforming_seconds = time.perf_counter() - began
        for (batch, slot), read in zip(self._places, self._clips, strict=True):
            batch.fill(slot, read)
        self._places, self._clips = [], []
        return True

    def _read(self, reading: Reading, slots: list[Tensors]) -> list[Clip]:
        """What the jobs have written. Otherwise the clips are decoded here, with stand-ins if need be."""
        reader = self._source.reader

        def decode(specs: Sequence[ClipSpec], place: slice) -> Outcome:
            is_own = specs[0].records[0] == reading.record  # a stand-in has other files
            files = reading.files if is_own else [None] * len(reader.streams)
            return attempt(reader.decode, specs, slots[place], files)

        return reader.collect(reading, slots) or self._source.read_or_replace(self._requests, decode)

    def _fail(self, error: BaseException) -> None:
        self.error = error  # the trainer's thread raises it when the batch is due
        self.done.set()
        if not isinstance(error, Exception) and threading.current_thread() is threading.main_thread():
            raise error  # Ctrl-C, where the caller decodes
