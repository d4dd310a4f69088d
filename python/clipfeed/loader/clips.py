"""From requests to clips: resolve the window, read the streams, run the transform. Holds no position."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import torch

from clipfeed.collate import Sample
from clipfeed.errors import ClipfeedError, on_bad_sample
from clipfeed.index.index import Row
from clipfeed.index.tables.columns import column_name
from clipfeed.loader.faults import too_many_failures
from clipfeed.loader.options import LoaderOptions
from clipfeed.plan.options import Bucket
from clipfeed.plan.schedule import ClipRequest
from clipfeed.plan.windows import draw, resolve
from clipfeed.streams.base import StreamReader, Tensors

_BATCH_KEYS = ("video", "text", "key", "frame_indices", "repeat")


class Clip(NamedTuple):
    sample: Sample
    repeat: bool
    failures: dict[str, str]  #: the keys that were tried first, and what was wrong with them


class ClipReader:
    def __init__(self, stream: StreamReader, options: LoaderOptions) -> None:
        self.stream, self.options, self._view = stream, options, stream.view
        known = [name for name in self._view.row(0) if name not in _BATCH_KEYS]
        for name in options.columns:
            if name not in known and column_name(name) not in known:
                raise ValueError(f"there is no column {name!r} to add; the index has {', '.join(known)}")

    def read(self, requests: Sequence[ClipRequest], slots: Sequence[Tensors]) -> list[Clip]:
        """Windows of one sample, from one pass of the decoder if all goes well."""
        read = []
        if len(requests) > 1:
            with on_bad_sample(lambda _: None):
                read = self._read(requests[0].sample, requests, slots)
        if not read:  # each window by itself, so that results do not depend on the grouping
            return list(map(self._read_or_replace, requests, slots))
        return [
            Clip(self._transform(*x), request.repeat, {}) for x, request in zip(read, requests, strict=True)
        ]

    def _read_or_replace(self, request: ClipRequest, slots: Tensors) -> Clip:
        failures: dict[str, str] = {}
        for sample in self._candidates(request):
            errors: list[ClipfeedError] = []
            with on_bad_sample(errors.append):
                (read,) = self._read(sample, [request], [slots])
            if not errors:
                return Clip(self._transform(*read), request.repeat or bool(failures), failures)
            if self.options.on_error == "raise":
                raise errors[0]
            failures[self._view.row(sample).key] = str(errors[0])
        raise too_many_failures("no stand-in for a bad sample could be read", failures)

    def _candidates(self, request: ClipRequest) -> Iterator[int]:
        """The sample, then its stand-ins. Those that cannot take the bucket's shape come last.

        Every slot of a batch tries the same samples before those, and then those in the same order, so that
        all end with one shape.
        """
        yield request.sample
        others = dict.fromkeys([request.sample, *request.stand_ins, *request.spares])
        del others[request.sample]
        yield from (x for x in others if self._shape(x, request.bucket) == request.bucket)
        yield from (
            x for x in dict.fromkeys(request.spares) if self._shape(x, request.bucket) != request.bucket
        )

    def _shape(self, sample: int, bucket: Bucket) -> Bucket:
        if self.stream.resizes:
            return bucket
        own = self._view.record(sample)
        return Bucket(own.width, own.height, min(own.num_frames, bucket.frames))

    def _read(
        self, sample: int, requests: Sequence[ClipRequest], slots: Sequence[Tensors]
    ) -> list[tuple[Sample, int]]:
        """Each window's sample, and the seed for its transform."""
        record, shape = self._view.record(sample), self._shape(sample, requests[0].bucket)
        draws = [draw(self.options, request.epoch, record.key, request.window) for request in requests]
        with self.stream.open(record) as opened:
            windows = [resolve(self.options, drawn, shape, opened.timeline) for drawn in draws]
            clips = opened.read(windows, slots)
        row = self._view.row(sample) if self.options.columns else Row()
        rest = {"key": record.key} | {name: row[name] for name in self.options.columns}
        frames = [torch.from_numpy(x.frames[None] if self.stream.batch_axis else x.frames) for x in windows]
        return [
            (tensors | {"text": record.text, "frame_indices": numbers} | rest, drawn.seed)
            for tensors, numbers, drawn in zip(clips, frames, draws, strict=True)
        ]

    def _transform(self, sample: Sample, seed: int) -> Sample:
        if self.options.transform is None:
            return sample
        result = self.options.transform(sample, torch.Generator().manual_seed(seed))
        if not isinstance(result, Mapping):
            raise TypeError(f"transform must return the sample's dict, not {type(result).__name__}")
        return dict(result)
