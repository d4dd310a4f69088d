"""From requests to clips: resolve the window, read the streams, run the transform. Holds no position."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import torch

from clipfeed.collate import Sample
from clipfeed.errors import ClipfeedError, on_bad_sample, printable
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
    seed: int = 0  #: for the user's transform


class ClipReader:
    def __init__(self, stream: StreamReader, options: LoaderOptions) -> None:
        self.stream, self.options, self._view = stream, options, stream.view
        known = [name for name in self._view.row(0) if name not in _BATCH_KEYS]
        for name in options.columns:
            if name not in known and column_name(name) not in known:
                raise ValueError(
                    printable(f"there is no column {name!r} to add; the index has {', '.join(known)}")
                )

    def read(self, requests: Sequence[ClipRequest], slots: Sequence[Tensors]) -> list[Clip]:
        """Windows of one sample, from one pass of the decoder if all goes well."""
        if len(requests) > 1:
            with on_bad_sample(lambda _: None):
                return self._read(requests[0].sample, requests, slots)
        # Each window by itself, so that results do not depend on the grouping.
        return list(map(self._read_or_replace, requests, slots))

    def transform(self, clip: Clip) -> Clip:
        if self.options.transform is None:
            return clip
        text = clip.sample["text"]
        result = self.options.transform(clip.sample, torch.Generator().manual_seed(clip.seed))
        if not isinstance(result, Mapping):
            raise TypeError(f"transform must return the sample's dict, not {type(result).__name__}")
        return clip._replace(sample=self.stream.transformed(dict(result), text))

    def _read_or_replace(self, request: ClipRequest, slots: Tensors) -> Clip:
        failures: dict[str, str] = {}
        for sample in self._candidates(request):
            errors: list[ClipfeedError] = []
            with on_bad_sample(errors.append):
                (clip,) = self._read(sample, [request], [slots])
                return clip._replace(repeat=True, failures=failures) if failures else clip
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

    def _read(self, sample: int, requests: Sequence[ClipRequest], slots: Sequence[Tensors]) -> list[Clip]:
        record, shape = self._view.record(sample), self._shape(sample, requests[0].bucket)
        draws = [draw(self.options, request.epoch, record.key, request.window) for request in requests]
        with self.stream.open(record) as opened:
            windows = [resolve(self.options, drawn, shape, opened.timeline) for drawn in draws]
            clips = opened.read(windows, slots)
        row = self._view.row(sample) if self.options.columns else Row()
        rest = {"key": record.key} | {name: row[name] for name in self.options.columns}
        frames = [torch.from_numpy(x.frames[None] if self.stream.batch_axis else x.frames) for x in windows]
        return [
            Clip(
                tensors | {"text": record.text, "frame_indices": numbers} | rest,
                request.repeat,
                {},
                drawn.seed,
            )
            for tensors, numbers, request, drawn in zip(clips, frames, requests, draws, strict=True)
        ]
