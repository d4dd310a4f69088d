"""From specs to clips: resolve the window, read the streams, run the transform. It needs no index."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import torch

from clipfeed._native.plan import TooFewFrames
from clipfeed.errors import ClipfeedError, VideoError, attempt
from clipfeed.loader.options import LoaderOptions
from clipfeed.loader.reading import Attachment, Reading, RemoteSample
from clipfeed.loader.spec import Clip, ClipSpec
from clipfeed.media.writer import as_array
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window, resolve
from clipfeed.storage.source import ByteSource
from clipfeed.streams.base import Arrays, Shapes, StreamReader, Tensors
from clipfeed.streams.video import steady_timeline

Files = Sequence[ByteSource | None]  #: see `Reading.files`
Outcome = list[Clip] | ClipfeedError  #: the clips, or what is wrong with their sample


class ClipReader:
    """For one dataset, with that dataset's options. The specs of one call are windows of one sample."""

    def __init__(self, streams: Sequence[StreamReader], options: LoaderOptions) -> None:
        self.streams, self.options = streams, options
        self.stream, *self.attached = streams  #: the video or latent; its partners and its audio

    def read(self, specs: Sequence[ClipSpec], shapes: Shapes) -> Outcome:
        """In memory of their own, and on the calling thread."""
        reading = self.begin(specs)
        if reading.remote:
            reading.fetch()
        slots = [{name: self.options.empty(*shape) for name, shape in shapes.items()} for _ in specs]
        if reading.job and self.options.device.type == "cpu":
            self.aim(reading, [{name: as_array(x) for name, x in slot.items()} for slot in slots])
            reading.job.run()
        return self.collect(reading, slots) or attempt(self.decode, specs, slots, reading.files)

    def begin(self, specs: Sequence[ClipSpec], remote: RemoteSample | None = None) -> Reading:
        """No I/O. `remote` is that of an earlier reading of the same sample."""
        (record, *others), shape, draws = specs[0].records, specs[0].shape, [spec.draws for spec in specs]
        job, attached = self.stream.job(record, shape, draws), []
        for stream, own in zip(self.attached, others, strict=True):
            follower = stream.follower(own, shape, draws) if job else None
            attached.append(Attachment(stream, own, follower))
            if job and follower:
                job.lead(follower)
        if job and not remote:
            remote = self._remote(specs)
        return Reading(specs, attached, job, remote)

    def aim(self, reading: Reading, slots: Sequence[Arrays]) -> None:
        for stream, job in zip(self.streams, reading.jobs, strict=True):
            if job:
                stream.aim(job, slots)

    def collect(self, reading: Reading, slots: Sequence[Tensors]) -> list[Clip] | None:
        """The clips that the native jobs have written, if they have."""
        job, files, shape = reading.job, reading.files, reading.specs[0].shape
        if not job or not _has_succeeded(Attachment(self.stream, reading.record, job), shape, files[0]):
            return None
        windows = [
            Window(shape, np.array(job.frames(i), np.int64), np.array(job.times(i)), spec.draws.framing)
            for i, spec in enumerate(reading.specs)
        ]
        tensors = self.stream.collect(job, reading.record, slots)
        clips = attempt(self._clips, reading, windows, tensors, files)
        return None if isinstance(clips, ClipfeedError) else clips

    def decode(self, specs: Sequence[ClipSpec], slots: Sequence[Tensors], files: Files) -> list[Clip]:
        """Without native jobs. It gives the same clips, and raises for a bad sample."""
        record, *others = specs[0].records
        with self.stream.open(record, files[0]) as opened:
            try:
                windows = self._windows(specs, opened.timeline)
            except TooFewFrames as error:
                raise VideoError(f"{record.key}: {error}") from None
            tensors = opened.read(windows, slots)
        return self._clips(
            Reading(specs, list(map(Attachment, self.attached, others))), windows, tensors, files
        )

    def transform(self, clip: Clip) -> Clip:
        if self.options.transform is None:
            return clip
        text = clip.sample["text"]
        result = self.options.transform(clip.sample, torch.Generator().manual_seed(clip.seed))
        if not isinstance(result, Mapping):
            raise TypeError(f"transform must return the sample's dict, not {type(result).__name__}")
        return clip._replace(sample=self.stream.transformed(dict(result), text))

    def _windows(self, specs: Sequence[ClipSpec], timeline: Timeline) -> list[Window]:
        return [resolve(self.options, spec.draws, spec.shape, timeline) for spec in specs]

    def _remote(self, specs: Sequence[ClipSpec]) -> RemoteSample | None:
        records, shape = specs[0].records, specs[0].shape

        def shown(stream: StreamReader, timeline: Timeline) -> list[int]:
            with suppress(TooFewFrames):
                windows = self._windows(
                    specs, timeline if stream is self.stream else steady_timeline(records[0])
                )
                return stream.frames_at(timeline, np.concatenate([window.times for window in windows]))
            return [0]

        files = [
            stream.remote(record, shape, len(specs), partial(shown, stream))
            for stream, record in zip(self.streams, records, strict=True)
        ]
        return RemoteSample(files) if any(files) else None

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
        clips = []
        for spec, window, read in zip(reading.specs, windows, tensors, strict=True):
            own = {"text": spec.text, "frame_indices": self._tensor(window.frames), "key": reading.record.key}
            times = {"times": self._tensor(window.times)} if spec.with_times else {}
            clips.append(Clip(read | own | spec.columns | times | read, spec.repeat, {}, spec.draws.seed))
        return clips

    def _tensor(self, by_frame: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(by_frame[None] if self.stream.batch_axis else by_frame)


def _has_succeeded(each: Attachment, shape: Bucket, file: ByteSource | None) -> bool:
    """Whether its job has, perhaps at a second try."""
    assert each.job
    if not each.job.succeeded and each.stream.mend(each.record, shape, file):
        each.job.run()
    return each.job.succeeded
