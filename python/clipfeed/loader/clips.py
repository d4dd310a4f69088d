"""From requests to clips: resolve the window, read the streams, run the transform. Holds no position."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from clipfeed._native.clip import Job
from clipfeed._native.plan import TooFewFrames
from clipfeed.collate import Sample
from clipfeed.errors import ClipfeedError, VideoError, on_bad_sample
from clipfeed.index.ranges import count_frames
from clipfeed.index.record import Record
from clipfeed.loader.columns import Columns
from clipfeed.loader.faults import too_many_failures
from clipfeed.loader.options import LoaderOptions
from clipfeed.plan.captions import draw_caption, draws_captions
from clipfeed.plan.options import Bucket
from clipfeed.plan.schedule import ClipRequest
from clipfeed.plan.windows import Timeline, Window, WindowRandomness, draw, resolve
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import local_path
from clipfeed.streams.base import StreamReader, Tensors
from clipfeed.streams.media import RemoteFrames, RemoteMedia
from clipfeed.video.containers.frames import FRAMES
from clipfeed.video.decoders.choice import names_of
from clipfeed.video.writer import as_array


class Clip(NamedTuple):
    sample: Sample
    repeat: bool
    failures: dict[str, str]  #: the keys that were tried first, and what was wrong with them
    seed: int = 0  #: for the user's transform


class Reading(NamedTuple):
    """The windows of one sample, on their way."""

    requests: Sequence[ClipRequest]
    record: Record
    draws: Sequence[WindowRandomness]
    job: Job | None = None
    remote: RemoteMedia | None = None


class ClipReader:
    """For one dataset, with that dataset's options."""

    def __init__(self, stream: StreamReader, options: LoaderOptions, columns: Columns) -> None:
        self.stream, self.options, self._view, self.columns = stream, options, stream.view, columns
        self.warned_of_size = False

    def draws(self, sample: int, key: str, requests: Sequence[ClipRequest]) -> list[WindowRandomness]:
        options, extent = self.options, self._view.extent(sample)
        return [draw(options, x.epoch, key, x.window, extent, options.interpolation) for x in requests]

    def caption(self, request: ClipRequest, record: Record) -> str:
        if not draws_captions(self._view, self.options):
            return record.text
        return draw_caption(
            self._view, self.options, request.epoch, request.sample, record.key, request.window
        )

    def read(self, requests: Sequence[ClipRequest]) -> list[Clip]:
        """Windows of one sample, in memory of their own and on the calling thread."""
        reading = self.begin(requests)
        if reading.remote and reading.job:
            reading.remote.fetch(reading.job)
        slots: list[Tensors] = [{} for _ in requests]
        if reading.job:
            shape, dtype = self.stream.shapes(requests[0].sample, requests[0].bucket)["video"]
            slots = [{"video": self.options.empty(shape, dtype)} for _ in requests]
            if self.options.device.type == "cpu":
                self.aim(reading, [as_array(slot["video"]) for slot in slots])
                reading.job.run()
        return self.finish(reading, slots)

    def begin(self, requests: Sequence[ClipRequest], remote: RemoteMedia | None = None) -> Reading:
        """No I/O. `remote` is that of an earlier reading of the same sample."""
        record = self._view.record(requests[0].sample)
        draws = self.draws(requests[0].sample, record.key, requests)
        job = self.stream.job(record, requests[0].bucket, draws)
        if job and not remote and (record.packing or local_path(record.location) is None):
            remote = self._remote(record, requests[0].bucket, draws)
        return Reading(requests, record, draws, job, remote)

    def _remote(self, record: Record, shape: Bucket, draws: Sequence[WindowRandomness]) -> RemoteMedia:
        def shown(timeline: Timeline) -> list[int]:
            return [
                x for window in self._resolve(record, shape, draws, timeline) for x in window.frames.tolist()
            ]

        if record.packing == FRAMES:
            return RemoteFrames(record, shape.frames * len(draws), shown)
        pace = record.fps / self.options.fps if self.options.fps else self.options.stride
        whole = int(count_frames(record.num_frames, record.fps, draws[0].extent))
        spread = len(draws) > 1 or self.options.sampling == "even"
        return RemoteMedia(record, int(pace * shape.frames) + whole * spread)

    def _resolve(
        self, record: Record, shape: Bucket, draws: Sequence[WindowRandomness], timeline: Timeline
    ) -> list[Window]:
        try:
            return [resolve(self.options, drawn, shape, timeline) for drawn in draws]
        except TooFewFrames as error:
            raise VideoError(f"{record.key}: {error}") from None

    def aim(self, reading: Reading, clips: Sequence[np.ndarray]) -> None:
        assert reading.job
        reading.job.write_to([self.options.by_frame(pixels) for pixels in clips], self.options.levels())

    def finish(self, reading: Reading, slots: Sequence[Tensors]) -> list[Clip]:
        """The clips that the job has written. Otherwise they are read here, with stand-ins if need be."""
        requests, record, _, job, remote = reading
        file = remote.file if remote else None
        if job and (job.succeeded or (self.stream.mend(record, requests[0].bucket, file) and job.run())):
            self.stream.decoders |= names_of(job.used)
            return self._clips(
                reading,
                [(np.array(job.frames(i), np.int64), np.array(job.times(i))) for i in range(len(slots))],
                slots,
            )
        if len(requests) > 1:
            with on_bad_sample(lambda _: None):
                return self._read(requests[0].sample, requests, slots, file)
        # Each window by itself, so that results do not depend on the grouping.
        return [self._read_or_replace(*window, file) for window in zip(requests, slots, strict=True)]

    def transform(self, clip: Clip) -> Clip:
        if self.options.transform is None:
            return clip
        text = clip.sample["text"]
        result = self.options.transform(clip.sample, torch.Generator().manual_seed(clip.seed))
        if not isinstance(result, Mapping):
            raise TypeError(f"transform must return the sample's dict, not {type(result).__name__}")
        return clip._replace(sample=self.stream.transformed(dict(result), text))

    def _read_or_replace(self, request: ClipRequest, slots: Tensors, file: ByteSource | None) -> Clip:
        failures: dict[str, str] = {}
        for sample in request.candidates(lambda x: self._shape(x, request.bucket) == request.bucket):
            errors: list[ClipfeedError] = []
            with on_bad_sample(errors.append):
                (clip,) = self._read(sample, [request], [slots], None if failures else file)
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
        self, sample: int, requests: Sequence[ClipRequest], slots: Sequence[Tensors], file: ByteSource | None
    ) -> list[Clip]:
        record, shape = self._view.record(sample), self._shape(sample, requests[0].bucket)
        draws = self.draws(sample, record.key, requests)
        with self.stream.open(record, file) as opened:
            windows = self._resolve(record, shape, draws, opened.timeline)
            tensors = opened.read(windows, slots)
        reading = Reading([request._replace(sample=sample) for request in requests], record, draws)
        return self._clips(reading, [(window.frames, window.times) for window in windows], tensors)

    def _clips(
        self, reading: Reading, chosen: Sequence[tuple[np.ndarray, np.ndarray]], tensors: Sequence[Tensors]
    ) -> list[Clip]:
        """`chosen` has each window's frames and their times."""
        clips, record = [], reading.record
        for request, drawn, (frames, times), read in zip(
            reading.requests, reading.draws, chosen, tensors, strict=True
        ):
            indices = torch.from_numpy(frames[None] if self.stream.batch_axis else frames)
            sample = read | {
                "text": self.caption(request, record),
                "frame_indices": indices,
                "key": record.key,
            }
            clips.append(
                Clip(sample | self.columns.of(request.sample, record, times), request.repeat, {}, drawn.seed)
            )
        return clips
