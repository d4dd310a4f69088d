"""From the plan's requests to specs, and to stand-ins for bad samples. It is the last to see the index."""

import math
import pickle
from collections.abc import Callable, Sequence

from clipfeed.errors import ClipfeedError
from clipfeed.index.view import IndexView
from clipfeed.loader.clips import ClipReader, Outcome
from clipfeed.loader.columns import BatchColumns
from clipfeed.loader.device import slot_bytes
from clipfeed.loader.faults import too_many_failures
from clipfeed.loader.options import LoaderOptions
from clipfeed.loader.reading import Reading, RemoteSample
from clipfeed.loader.spec import Clip, ClipSpec, Tokens
from clipfeed.plan.captions import draw_caption, draws_captions
from clipfeed.plan.options import Bucket
from clipfeed.plan.schedule import ClipRequest
from clipfeed.plan.tokens import TokenCounter
from clipfeed.plan.windows import draw
from clipfeed.properties import cached_property
from clipfeed.records.record import Record
from clipfeed.streams.base import MainReader, Shapes

#: Reads specs, which stand for the requests at this place among a sample's.
Read = Callable[[Sequence[ClipSpec], slice], Outcome]


class SpecMaker:
    """For one dataset, with that dataset's options. The requests of one call are windows of one sample."""

    def __init__(
        self,
        view: IndexView,
        stream: MainReader,
        options: LoaderOptions,
        columns: BatchColumns,
        is_filling: bool = False,
    ) -> None:
        """While a cache `is_filling`, its batches are no packs, and an executor runs no transform."""
        self.view, self.stream, self.columns = view, stream, columns
        self.options = options
        options = options.for_readers()
        attached = [x.stream._reader(view, options, name) for name, x in view.streams.items()]
        for reader in attached:
            reader.decoders = stream.decoders
        self.reader = ClipReader(stream, attached, options)
        self.packs, self.transforms_here = options.pack and not is_filling, is_filling
        self.tiled = options.start == "tile" and not self.packs
        self._counter = TokenCounter(options, stream.resizes)
        self.warned_of_size = False  #: it outlasts each pass

    @cached_property
    def pickled_reader(self) -> bytes:
        return pickle.dumps(self.reader)

    def shapes(self, sample: int, bucket: Bucket) -> Shapes:
        """Of a clip's slots."""
        shapes: Shapes = {}
        for stream in self.reader.streams:
            shapes |= stream.shapes(self.view, sample, bucket)
        if self.options.views:
            return {name: ((self.options.view_count, *x), dtype) for name, (x, dtype) in shapes.items()}
        return shapes

    def tokens(self, sample: int, shape: Bucket) -> Tokens:
        counter, extras = self._counter, self.view.extra_tokens
        extra = self.options.extra_tokens if extras is None else int(extras[sample])
        length = counter.length(counter.own_tokens(shape), extra)
        return Tokens(counter.grid(shape), length, math.ceil(counter.cost(length)))

    def costs_no_more(self, sample: int, request: ClipRequest) -> bool:
        """Whether a stand-in adds no more tokens than the sample that was planned."""
        extras = self.view.extra_tokens
        return extras is None or bool(extras[sample] <= extras[request.sample])

    def own_shapes(self, request: ClipRequest) -> Shapes:
        """Those to allocate for a clip that is in no batch yet. A latent's stand-in may have others."""
        return self.shapes(request.sample, request.bucket) if self.stream.resizes else {}

    def loose_bytes(self, sample: int, bucket: Bucket) -> int:
        """What a clip takes beside its slots."""
        each = sum(stream.loose_bytes(self.view, sample, bucket) for stream in self.reader.attached)
        return each * self.options.view_count

    def batch_bytes(self, requests: Sequence[ClipRequest], shapes: Shapes) -> int:
        loose = sum(self.loose_bytes(x.sample, x.bucket) for x in requests) if self.reader.attached else 0
        return slot_bytes(self.options, len(requests), shapes) + loose

    def caption(self, request: ClipRequest, record: Record) -> str:
        if request.caption is not None:
            return request.caption
        if not draws_captions(self.view, self.options):
            return record.text
        return draw_caption(
            self.view, self.options, request.epoch, request.sample, record.key, request.window
        )

    def specs(self, requests: Sequence[ClipRequest]) -> list[ClipSpec]:
        sample, options = requests[0].sample, self.options
        records = tuple([stream.record(self.view, sample) for stream in self.reader.streams])
        record, extent = records[0], self.view.extent(sample)
        shape = self.stream.shape_of(self.view, sample, requests[0].bucket)
        draws = [
            draw(options, x.epoch, record.key, x.window, extent, options.interpolation) for x in requests
        ]
        if self.view.windows:
            frames = self.view.windows.frames(sample, shape.frames, record.num_frames, record.fps)
            draws = [drawn._replace(frames=frames) for drawn in draws]
        return [
            ClipSpec(
                records,
                shape,
                drawn,
                self.caption(request, record),
                self.columns.of(sample, record),
                self.columns.of_window,
                request.repeat,
                self.tokens(sample, shape) if self.packs else None,
            )
            for request, drawn in zip(requests, draws, strict=True)
        ]

    def begin(self, requests: Sequence[ClipRequest], remote: RemoteSample | None = None) -> Reading:
        return self.reader.begin(self.specs(requests), remote)

    def read(self, requests: Sequence[ClipRequest]) -> list[Clip]:
        """In memory of their own, and on the calling thread."""
        shapes = self.own_shapes(requests[0])
        return self.read_or_replace(requests, lambda specs, _: self.reader.read(specs, shapes))

    def read_or_replace(self, requests: Sequence[ClipRequest], read: Read) -> list[Clip]:
        if len(requests) > 1:
            clips = read(self.specs(requests), slice(None))
            if not isinstance(clips, ClipfeedError):
                return clips
        # Each window by itself, so that results do not depend on the grouping.
        return [self._first_good(request, slice(i, i + 1), read) for i, request in enumerate(requests)]

    def _first_good(self, request: ClipRequest, place: slice, read: Read) -> Clip:
        failures: dict[str, str] = {}
        bucket = request.bucket

        def fits(sample: int) -> bool:
            return self.stream.shape_of(self.view, sample, bucket) == bucket and self.costs_no_more(
                sample, request
            )

        for sample in request.candidates(fits):
            clips = read(self.specs([request._replace(sample=sample)]), place)
            if not isinstance(clips, ClipfeedError):
                return clips[0]._replace(repeat=True, failures=failures) if failures else clips[0]
            if self.options.on_error == "raise":
                raise clips
            failures[self.view.record(sample).key] = str(clips)
        raise too_many_failures("no stand-in for a bad sample could be read", failures)
