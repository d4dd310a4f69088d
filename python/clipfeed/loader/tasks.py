"""One sample's windows, on their way into the same slot of one or more batches."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from clipfeed._native import clip
from clipfeed.errors import attempt
from clipfeed.loader.batch import PendingBatch
from clipfeed.loader.clips import Outcome
from clipfeed.loader.faults import LoaderStats
from clipfeed.loader.reading import Reading, RemoteSample
from clipfeed.loader.spec import Clip, ClipSpec
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.loader.threads import Threads, raise_if_interrupted
from clipfeed.records.record import Record
from clipfeed.streams.base import Tensors

Places = list[tuple[PendingBatch, int]]  #: for each window, its batch and its slot in that

_DECODER_BYTES_PER_PIXEL = 20  # 170 MB at 4K
_ORDINARY_PIXELS = 1920 * 1088


def decoder_bytes(record: Record) -> int:
    """What a decoder of this video takes beyond one of an ordinary video."""
    pixels = record.width * record.height if record.num_frames > 1 else 0
    return _DECODER_BYTES_PER_PIXEL * max(0, pixels - _ORDINARY_PIXELS)


class Task(ABC):
    """It runs on the loader's threads, and the trainer's thread collects it."""

    remote: RemoteSample | None = None  #: what has been fetched for it
    memory = 0  #: that its decoder takes
    fetches = False  #: whether it starts on the threads that fetch

    def __init__(self, source: SpecMaker, places: Places, threads: Threads) -> None:
        self._source, self._places, self._threads = source, places, threads
        self._requests = [batch.requests[slot] for batch, slot in places]
        self.done = clip.Event()
        self.error: BaseException | None = None
        self._stats = LoaderStats()  # its share of the seconds
        self._lock = threading.Lock()
        self._epoch_begun = self._held_back = False

    @property
    def key(self) -> str:
        return self._source.view.record(self._requests[0].sample).key

    def start(self, fetchers: Threads) -> None:
        self._threads.enqueue(self._work)

    def begin_epoch(self) -> None:
        """The user's transform waits for this, since scripts change state between epochs."""
        with self._lock:
            self._epoch_begun, held_back, self._held_back = True, self._held_back, False
        if held_back:
            self._threads.enqueue(self._work)

    def collect(self, stats: LoaderStats) -> None:
        """Once it is done. Raises what went wrong. A second call adds nothing."""
        if self.error:
            raise self.error
        stats.fetching_seconds += self._stats.fetching_seconds
        stats.decoding_seconds += self._stats.decoding_seconds
        stats.transforming_seconds += self._stats.transforming_seconds
        self._stats = LoaderStats()

    @abstractmethod
    def _run(self) -> list[Clip] | None:
        """None if it is held back."""

    def _is_held_back(self) -> bool:
        """If so, `begin_epoch` will run it again."""
        if not self._source.options.transform:
            return False
        with self._lock:
            self._held_back = not self._epoch_begun
            return self._held_back

    def _work(self) -> None:
        try:
            with self._places[0][0].device.working():
                delivered = self._deliver()
            if delivered:
                self.done.set()
        except BaseException as error:
            self._fail(error)

    def _deliver(self) -> bool:
        clips = self._run()
        if clips is None:
            return False
        for (batch, slot), read in zip(self._places, clips, strict=True):
            batch.fill(slot, read)
        self._places = []
        return True

    def _fail(self, error: BaseException) -> None:
        self.error = error  # the trainer's thread raises it when the batch is due
        self.done.set()
        raise_if_interrupted(error)


class InPlaceTask(Task):
    """It decodes straight into the batches. If it is remote or packed, it passes the fetchers first."""

    def __init__(
        self, source: SpecMaker, places: Places, threads: Threads, remote: RemoteSample | None
    ) -> None:
        super().__init__(source, places, threads)
        reading = source.begin(self._requests, remote)
        self._reading: Reading | None = reading
        self.remote, self.memory = reading.remote, max(map(decoder_bytes, reading.records))
        self.fetches = bool(self.remote) or reading.records[0].blob.path is None or source.stream.fetches
        self._job = reading.job if source.options.device.type == "cpu" else None
        if self._job:
            source.reader.write_to(reading, [batch.arrays(slot) for batch, slot in places])
        self._clips: list[Clip] = []
        self._ticket = -1

    def start(self, fetchers: Threads) -> None:
        if not self.fetches:
            self._decode()
        else:  # for a latent or a remote proxy, fetching is most of the work
            fetchers.enqueue(self._fetch if self.remote else self._work)

    def collect(self, stats: LoaderStats) -> None:
        reading = self._reading
        if reading is None:
            return
        if self._places and not self.error:  # the jobs did it all
            self._deliver()
        if reading.job:
            self._stats.fetching_seconds = self.remote.seconds if self.remote else reading.job.seconds_reading
            self._stats.decoding_seconds += reading.job.seconds_decoding
        super().collect(stats)
        self._threads.forget(self._ticket)
        self._reading = self._job = self.remote = None

    def _fetch(self) -> None:
        assert self._reading
        try:
            self._reading.fetch()
        except BaseException as error:
            return self._fail(error)
        self._decode()

    def _decode(self) -> None:
        alone = self._source.options.transform is None and self._reading and all(self._reading.jobs)
        self._ticket = self._threads.new_ticket()  # before the trainer can collect it
        self._threads.enqueue(self._work, self._job, self.done if alone else None, self.memory, self._ticket)

    def _run(self) -> list[Clip] | None:
        assert self._reading
        if not self._clips:
            began, written = time.perf_counter(), self._reading.has_succeeded
            self._clips = self._read(
                self._reading, [batch.slots(slot, written) for batch, slot in self._places]
            )
            self._stats.decoding_seconds = time.perf_counter() - began
        if self._is_held_back():
            return None
        clips, self._clips = self._clips, []
        if self._source.options.transform:
            began = time.perf_counter()
            clips = self._source.reader.transformed(clips, self._source.options.transform)
            self._stats.transforming_seconds = time.perf_counter() - began
        return clips

    def _read(self, reading: Reading, slots: list[Tensors]) -> list[Clip]:
        """What the jobs have written. Otherwise the clips are decoded here, with stand-ins if need be."""
        reader = self._source.reader

        def decode(specs: Sequence[ClipSpec], place: slice) -> Outcome:
            is_own = specs[0].records[0] == reading.records[0]  # a stand-in has other files
            return attempt(reader.decode, specs, slots[place], reading.remote if is_own else None)

        return reader.collect(reading, slots) or self._source.read_or_replace(self._requests, decode)
