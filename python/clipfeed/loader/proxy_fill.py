"""Makes a loader's proxies ahead of time: all that any epoch could read."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import numpy as np

from clipfeed._native.rendition import stretches_of
from clipfeed.errors import ClipfeedError, attempt
from clipfeed.executors.workers import cannot_see
from clipfeed.index.ranges import Extent
from clipfeed.loader.executor import reader_of
from clipfeed.loader.pipeline import LoadedDataset, Pipeline
from clipfeed.media.framing import Framing
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window
from clipfeed.records.record import Record
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.retry import retrying_for
from clipfeed.streams.partner import PartnerReader
from clipfeed.streams.renditions.proxies import Proxies
from clipfeed.streams.video import PictureReader

_PIECE_FRAMES = 2048  # so that a long video is shared among the workers


class Piece(NamedTuple):
    """Every `pieces`-th stretch of one sample's proxies. It needs no index."""

    reader: bytes  #: pickled
    records: tuple[Record, ...]
    shape: Bucket
    extent: Extent
    number: int
    pieces: int

    def fill(self) -> str | None:
        """Returns what is wrong with the sample, if anything. A folder that cannot be written raises."""
        with retrying_for(reader_of(self.reader).options.timeout):
            outcome = attempt(self._fill)
        return str(outcome) if isinstance(outcome, ClipfeedError) else outcome

    def _fill(self) -> str | None:
        trouble, whole = None, Window(self.shape, np.zeros(1, np.int64), np.zeros(1), Framing())
        for stream, record in zip(reader_of(self.reader).streams, self.records, strict=True):
            if not isinstance(stream, PictureReader) or stream.lacks(record):
                continue
            if not (recipe := stream.recipe(record, self.shape)):
                continue
            assert isinstance(stream.renditions, Proxies)
            with stream.original(record) as original:
                stored = stream.renditions.timeline(original)
                assert stored
                if isinstance(stream, PartnerReader):
                    timeline = Timeline(stored.times, stored.keyframes)
                    frames = stream.frames_at(record, timeline, whole, with_offsets=False)
                    # Offsets may fall between the video's frames, and find any of the partner's.
                    frames = list(range(min(frames), max(frames) + 1)) if stream.stream.offsets else frames
                else:
                    frames = self._frames_within(stored.times)
                    whole = whole._replace(
                        frames=np.array(frames), extent=self.extent, all_times=stored.times
                    )
                for stretch in stretches_of(recipe, stored, frames)[self.number :: self.pieces]:
                    if not stream.renditions.fill(original, stretch):
                        last = stretch.first + stretch.count - 1
                        trouble = (
                            f"{record.blob.name}: frames {stretch.first} to {last} are damaged or change "
                            "their size, and are read from the original"
                        )
        return trouble

    def _frames_within(self, times: np.ndarray) -> list[int]:
        """With one more at the start, since a range's times may have been rounded."""
        places = np.arange(len(times)) if self.extent.in_frames else times
        first, stop = places.searchsorted([self.extent.start, self.extent.end])
        return list(range(max(0, first - (not self.extent.in_frames)), stop))


class Pieces:
    """One rank's share."""

    def __init__(self, pipeline: Pipeline, rank: int, world_size: int) -> None:
        self._parts, self._rank, self._world_size = pipeline.parts, rank, world_size

    def __len__(self) -> int:
        total = sum(int(counts.sum()) for _, _, counts in self._assignments())
        return len(range(self._rank, total, self._world_size))

    def __iter__(self) -> Iterator[Piece]:
        every = (
            (part, sample, assigned[sample], number, counts[sample])
            for part, assigned, counts in self._assignments()
            for sample in map(int, np.flatnonzero(counts))
            for number in range(counts[sample])
        )
        for part, sample, bucket, number, count in itertools.islice(
            every, self._rank, None, self._world_size
        ):
            reader, view = part.clips.reader, part.view
            records = tuple(stream.record(view, sample) for stream in reader.streams)
            yield Piece(
                part.clips.pickled_reader,
                records,
                part.planner.buckets[bucket],
                view.extent(sample),
                number,
                int(count),
            )

    def _assignments(self) -> Iterator[tuple[LoadedDataset, np.ndarray, np.ndarray]]:
        """With each sample's number of pieces."""
        for part in self._parts:
            counts = -(-part.planner.shapes["num_frames"] // _PIECE_FRAMES)
            for assigned in part.planner.possible():
                yield part, assigned, np.where(assigned < 0, 0, counts)


def fill(pipeline: Pipeline, pieces: Pieces, folder: str) -> Iterator[str | None]:
    """What is wrong with each piece's sample, if anything."""
    if not pipeline.workers:
        yield from overlapped(Piece.fill, pieces, max(1, pipeline.num_workers))
        return
    Path(folder).mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=folder, prefix=".filling-") as sign:
        # Pieces differ widely in their cost, and one that is slow must leave no worker idle.
        yield from pipeline.workers.map(
            partial(_fill_beside, sign.name), pieces, 8 * pipeline.workers.at_once
        )


def _fill_beside(sign: str, piece: Piece) -> str | None:
    """A worker that lacks the shared folder would make one of its own."""
    if not Path(sign).exists():
        raise cannot_see(f"they do not share the folder {Path(sign).parent}")
    return piece.fill()
