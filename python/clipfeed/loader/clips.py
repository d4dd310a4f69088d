"""From requests to clips: resolve the window, read the streams, run the transform. Holds no position."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from clipfeed._native.plan import TooFewFrames
from clipfeed.collate import Sample
from clipfeed.errors import ClipfeedError, VideoError, on_bad_sample
from clipfeed.index.record import Record
from clipfeed.loader.columns import Columns
from clipfeed.loader.device import slot_bytes
from clipfeed.loader.faults import too_many_failures
from clipfeed.loader.options import LoaderOptions
from clipfeed.loader.reading import Attachment, Reading, RemoteSample
from clipfeed.media.writer import as_array
from clipfeed.plan.captions import draw_caption, draws_captions
from clipfeed.plan.options import Bucket
from clipfeed.plan.schedule import ClipRequest
from clipfeed.plan.windows import Timeline, Window, WindowRandomness, draw, resolve
from clipfeed.storage.source import ByteSource
from clipfeed.streams import attached_to
from clipfeed.streams.base import Arrays, Shapes, StreamReader, Tensors
from clipfeed.streams.video import steady_timeline

Files = Sequence[ByteSource | None]  #: see `Reading.files`


class Clip(NamedTuple):
    sample: Sample
    repeat: bool
    failures: dict[str, str]  #: the keys that were tried first, and what was wrong with them
    seed: int = 0  #: for the user's transform


class ClipReader:
    """For one dataset, with that dataset's options."""

    def __init__(self, stream: StreamReader, options: LoaderOptions, columns: Columns) -> None:
        self.stream, self.options, self._view, self.columns = stream, options, stream.view, columns
        self.attached = attached_to(stream)  #: the readers of the partners and the sound
        self.streams = [stream, *self.attached]
        self.tiled, self.warned_of_size = options.start == "tile", False

    def shapes(self, sample: int, bucket: Bucket) -> Shapes:
        """Of a clip's slots."""
        return {name: x for stream in self.streams for name, x in stream.shapes(sample, bucket).items()}

    def loose_bytes(self, sample: int, bucket: Bucket) -> int:
        """What a clip takes beside its slots."""
        return sum(stream.loose_bytes(sample, bucket) for stream in self.attached)

    def batch_bytes(self, requests: Sequence[ClipRequest], shapes: Shapes) -> int:
        loose = sum(self.loose_bytes(x.sample, x.bucket) for x in requests) if self.attached else 0
        return slot_bytes(self.options, len(requests), shapes) + loose

    def draws(self, sample: int, key: str, requests: Sequence[ClipRequest]) -> list[WindowRandomness]:
        options, extent = self.options, self._view.extent(sample)
        return [draw(options, x.epoch, key, x.window, extent, options.interpolation) for x in requests]

    def caption(self, request: ClipRequest, record: Record) -> str:
        if request.caption is not None:
            return request.caption
        if not draws_captions(self._view, self.options):
            return record.text
        return draw_caption(
            self._view, self.options, request.epoch, request.sample, record.key, request.window
        )

    def read(self, requests: Sequence[ClipRequest]) -> list[Clip]:
        """Windows of one sample, in memory of their own and on the calling thread."""
        reading = self.begin(requests)
        if reading.remote:
            reading.fetch()
        shapes = self.shapes(requests[0].sample, requests[0].bucket) if self.stream.resizes else {}
        slots = [{name: self.options.empty(*shape) for name, shape in shapes.items()} for _ in requests]
        if reading.job and self.options.device.type == "cpu":
            self.aim(reading, [{name: as_array(x) for name, x in slot.items()} for slot in slots])
            reading.job.run()
        return self.finish(reading, slots)

    def begin(self, requests: Sequence[ClipRequest], remote: RemoteSample | None = None) -> Reading:
        """No I/O. `remote` is that of an earlier reading of the same sample."""
        sample, shape = requests[0].sample, requests[0].bucket
        record = self._view.record(sample)
        draws = self.draws(sample, record.key, requests)
        job, attached = self.stream.job(record, shape, draws), []
        for stream in self.attached:
            own = stream.record(sample)
            attached.append(Attachment(stream, own, job and stream.follower(own, shape, draws)))
            if job and (follower := attached[-1].job):
                job.lead(follower)
        if job and not remote:
            remote = self._remote(record, attached, shape, draws)
        return Reading(requests, record, draws, attached, job, remote)

    def _remote(
        self, record: Record, attached: Sequence[Attachment], shape: Bucket, draws: Sequence[WindowRandomness]
    ) -> RemoteSample | None:
        def shown(stream: StreamReader, timeline: Timeline) -> list[int]:
            with suppress(TooFewFrames):
                windows = [
                    resolve(
                        self.options, x, shape, timeline if stream is self.stream else steady_timeline(record)
                    )
                    for x in draws
                ]
                return stream.frames_at(timeline, np.concatenate([window.times for window in windows]))
            return [0]

        files = [
            stream.remote(own, shape, len(draws), partial(shown, stream))
            for stream, own, _ in (Attachment(self.stream, record), *attached)
        ]
        return RemoteSample(files) if any(files) else None

    def _resolve(
        self, record: Record, shape: Bucket, draws: Sequence[WindowRandomness], timeline: Timeline
    ) -> list[Window]:
        try:
            return [resolve(self.options, drawn, shape, timeline) for drawn in draws]
        except TooFewFrames as error:
            raise VideoError(f"{record.key}: {error}") from None

    def aim(self, reading: Reading, slots: Sequence[Arrays]) -> None:
        for stream, job in zip(self.streams, reading.jobs, strict=True):
            if job:
                stream.aim(job, slots)

    def finish(self, reading: Reading, slots: Sequence[Tensors]) -> list[Clip]:
        """The clips that the jobs have written. Otherwise they are read here, with stand-ins if need be."""
        requests, job, files, shape = reading.requests, reading.job, reading.files, reading.requests[0].bucket
        if job and _has_succeeded(Attachment(self.stream, reading.record, job), shape, files[0]):
            windows = [
                Window(shape, np.array(job.frames(i), np.int64), np.array(job.times(i)), drawn.framing)
                for i, drawn in enumerate(reading.draws)
            ]
            with on_bad_sample(lambda _: None):
                return self._clips(reading, windows, self.stream.collect(job, reading.record, slots), files)
        if len(requests) > 1:
            with on_bad_sample(lambda _: None):
                return self._read(requests[0].sample, requests, slots, files)
        # Each window by itself, so that results do not depend on the grouping.
        return [self._read_or_replace(*window, files) for window in zip(requests, slots, strict=True)]

    def transform(self, clip: Clip) -> Clip:
        if self.options.transform is None:
            return clip
        text = clip.sample["text"]
        result = self.options.transform(clip.sample, torch.Generator().manual_seed(clip.seed))
        if not isinstance(result, Mapping):
            raise TypeError(f"transform must return the sample's dict, not {type(result).__name__}")
        return clip._replace(sample=self.stream.transformed(dict(result), text))

    def _read_or_replace(self, request: ClipRequest, slots: Tensors, files: Files) -> Clip:
        failures: dict[str, str] = {}
        for sample in request.candidates(lambda x: self._shape(x, request.bucket) == request.bucket):
            errors: list[ClipfeedError] = []
            with on_bad_sample(errors.append):
                (clip,) = self._read(sample, [request], [slots], [None] * len(files) if failures else files)
                return clip._replace(repeat=True, failures=failures) if failures else clip
            if self.options.on_error == "raise":
                raise errors[0]
            failures[self._view.record(sample).key] = str(errors[0])
        raise too_many_failures("no stand-in for a bad sample could be read", failures)

    def _shape(self, sample: int, bucket: Bucket) -> Bucket:
        if self.stream.resizes:
            return bucket
        own = self._view.record(sample)
        return Bucket(own.width, own.height, min(own.num_frames, bucket.frames))

    def _read(
        self, sample: int, requests: Sequence[ClipRequest], slots: Sequence[Tensors], files: Files
    ) -> list[Clip]:
        record, shape = self._view.record(sample), self._shape(sample, requests[0].bucket)
        draws = self.draws(sample, record.key, requests)
        with self.stream.open(record, files[0]) as opened:
            windows = self._resolve(record, shape, draws, opened.timeline)
            tensors = opened.read(windows, slots)
        attached = [Attachment(stream, stream.record(sample)) for stream in self.attached]
        reading = Reading([request._replace(sample=sample) for request in requests], record, draws, attached)
        return self._clips(reading, windows, tensors, files)

    def _clips(
        self, reading: Reading, windows: Sequence[Window], tensors: list[Tensors], files: Files
    ) -> list[Clip]:
        """Cuts the attached streams to the video's windows, unless their jobs have."""
        for each, file in zip(reading.attached, files[1:], strict=True):
            if each.job and _has_succeeded(each, windows[0].shape, file):
                tensors = each.stream.collect(each.job, each.record, tensors)
            else:
                with each.stream.open(each.record, file) as opened:
                    tensors = opened.read(windows, tensors)
        clips, record = [], reading.record
        for request, drawn, window, read in zip(
            reading.requests, reading.draws, windows, tensors, strict=True
        ):
            indices = torch.from_numpy(window.frames[None] if self.stream.batch_axis else window.frames)
            sample = read | {
                "text": self.caption(request, record),
                "frame_indices": indices,
                "key": record.key,
            }
            columns = self.columns.of(request.sample, record, window.times)
            clips.append(Clip(sample | columns | read, request.repeat, {}, drawn.seed))
        return clips


def _has_succeeded(each: Attachment, shape: Bucket, file: ByteSource | None) -> bool:
    """Whether its job has, perhaps at a second try."""
    assert each.job
    if not each.job.succeeded and each.stream.mend(each.record, shape, file):
        each.job.run()
    return each.job.succeeded
