"""From specs to clips: resolve the window, read the streams, run the transform. It needs no index."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import torch

from clipfeed._native import clip
from clipfeed._native.plan import TooFewFrames
from clipfeed.errors import ClipfeedError, VideoError, attempt
from clipfeed.executors.cores import off_core
from clipfeed.loader.options import LoaderOptions, Transform
from clipfeed.loader.reading import Reading, RemoteSample
from clipfeed.loader.spec import Clip, ClipSpec
from clipfeed.media.writer import as_array
from clipfeed.plan.windows import Timeline, Window, WindowRandomness, real_frames, resolve, views_of
from clipfeed.records.record import Record
from clipfeed.storage.source import ByteSource
from clipfeed.streams.base import (
    Arrays,
    AttachedReader,
    MainReader,
    NativeReader,
    Shapes,
    StreamReader,
    Tensors,
)
from clipfeed.streams.video import steady_timeline

Slot = TypeVar("Slot", torch.Tensor, np.ndarray)
Outcome = list[Clip] | ClipfeedError  #: the clips, or what is wrong with their sample


class ClipReader:
    """For one dataset, with that dataset's options. The specs of one call are windows of one sample."""

    def __init__(
        self, stream: MainReader, attached: Sequence[AttachedReader], options: LoaderOptions
    ) -> None:
        self.stream, self.attached, self.options = stream, attached, options
        self.streams: list[StreamReader] = [stream, *attached]
        #: By their places among the streams. An attached job needs the video's.
        self._native = {i: x for i, x in enumerate(self.streams) if isinstance(x, NativeReader)}

    def read(self, specs: Sequence[ClipSpec], shapes: Shapes) -> Outcome:
        """In memory of their own, and on the calling thread."""
        reading = self.begin(specs)
        if reading.remote:
            with off_core():
                reading.fetch()
        slots = [{name: self.options.empty(*shape) for name, shape in shapes.items()} for _ in specs]
        if reading.job and self.options.device.type == "cpu":
            self.write_to(reading, [{name: as_array(x) for name, x in slot.items()} for slot in slots])
            reading.job.run()
        return self.collect(reading, slots) or attempt(self.decode, specs, slots, reading.remote)

    def begin(self, specs: Sequence[ClipSpec], remote: RemoteSample | None = None) -> Reading:
        """No I/O. `remote` is that of an earlier reading of the same sample."""
        records, shape, draws = specs[0].records, specs[0].shape, self._draws(specs)
        jobs: list[clip.StreamJob | None] = [None] * len(records)
        main = self._native[0].job(records[0], shape, draws) if 0 in self._native else None
        if not isinstance(main, clip.Job):
            return Reading(specs, None, jobs)
        for i, stream in self._native.items():
            if stream.lacks(records[i]):
                continue
            job = jobs[i] = stream.job(records[i], shape, draws) if i else main
            if job and i:
                main.attach(job)
        return Reading(specs, main, jobs, remote or self._remote(specs))

    def write_to(self, reading: Reading, slots: Sequence[Arrays]) -> None:
        for i, stream in self._native.items():
            if job := reading.jobs[i]:
                stream.write_to(job, self._by_view(slots))

    def collect(self, reading: Reading, slots: Sequence[Tensors]) -> list[Clip] | None:
        """The clips, if the video's native job has written its part."""
        job, shape = reading.job, reading.specs[0].shape
        tensors = self._collect(reading, 0, self._by_view(slots))
        if not job or tensors is None:
            return None
        all_times = job.all_times
        windows = [
            Window(
                shape,
                np.array(job.frames(i), np.int64),
                np.array(job.times(i)),
                drawn.framing,
                drawn.extent,
                all_times,
            )
            for i, drawn in enumerate(self._draws(reading.specs))
        ]
        clips = attempt(self._clips, reading, windows, tensors, slots)
        return None if isinstance(clips, ClipfeedError) else clips

    def decode(
        self, specs: Sequence[ClipSpec], slots: Sequence[Tensors], remote: RemoteSample | None
    ) -> list[Clip]:
        """Without native jobs. It gives the same clips, and raises for a bad sample."""
        reading, record = Reading(specs, None, [None] * len(self.streams), remote), specs[0].records[0]
        with self.stream.open(record, self._file(reading, 0)) as opened:
            try:
                windows = self._windows(specs, opened.timeline)
            except TooFewFrames as error:
                raise VideoError(f"{record.key}: {error}") from None
            tensors = opened.read(windows, self._by_view(slots))
        return self._clips(reading, windows, tensors, slots)

    def transformed(self, clips: list[Clip], transform: Transform | None) -> list[Clip]:
        return [self._transformed(each, transform) for each in clips] if transform else clips

    def _transformed(self, given: Clip, transform: Transform) -> Clip:
        text = given.sample["text"]
        result = transform(given.sample, torch.Generator().manual_seed(given.seed))
        if not isinstance(result, Mapping):
            raise TypeError(f"transform must return the sample's dict, not {type(result).__name__}")
        return given._replace(sample=self.stream.transformed(dict(result), text))

    def _windows(self, specs: Sequence[ClipSpec], timeline: Timeline) -> list[Window]:
        return [resolve(self.options, drawn, specs[0].shape, timeline) for drawn in self._draws(specs)]

    def _draws(self, specs: Sequence[ClipSpec]) -> list[WindowRandomness]:
        """Of the windows to read: one for each spec, or for each of its views."""
        if views := self.options.views:
            return [view for spec in specs for view in views_of(views, spec.draws)]
        return [spec.draws for spec in specs]

    def _by_view(self, slots: Sequence[dict[str, Slot]]) -> Sequence[dict[str, Slot]]:
        if not self.options.views:
            return slots
        views = range(self.options.view_count)
        return [{name: x[view] for name, x in slot.items()} for slot in slots for view in views]

    def _remote(self, specs: Sequence[ClipSpec]) -> RemoteSample | None:
        records, shape = specs[0].records, specs[0].shape
        count = len(specs) * (self.options.views or (1,))[0]

        def shown(i: int, timeline: Timeline) -> list[int]:
            with suppress(TooFewFrames):
                windows = self._windows(specs, steady_timeline(records[0]) if i else timeline)
                return [x for each in windows for x in self.streams[i].frames_at(records[i], timeline, each)]
            return [0]

        files = [
            None if x.lacks(records[i]) else x.remote(records[i], shape, count, partial(shown, i))
            for i, x in enumerate(self.streams)
        ]
        return RemoteSample(files) if any(files) else None

    def _file(self, reading: Reading, i: int) -> ByteSource | None:
        """That of a stream, if it is open already."""
        if not reading.remote:
            return None
        media = reading.remote.files[0 if i and self.attached[i - 1].shares_file else i]
        return media.file if media else None

    def _collect(self, reading: Reading, i: int, slots: Sequence[Tensors]) -> list[Tensors] | None:
        """What a stream's job has read, if it has succeeded."""
        job = reading.jobs[i]
        return self._native[i].collect(job, reading.records[i], slots) if job and job.succeeded else None

    def _clips(
        self, reading: Reading, windows: Sequence[Window], tensors: list[Tensors], slots: Sequence[Tensors]
    ) -> list[Clip]:
        """Cuts the attached streams to the video's windows, unless their jobs have."""
        for i, stream in enumerate(self.attached, 1):
            if collected := self._collect(reading, i, tensors):
                tensors = collected
            elif not stream.lacks(reading.records[i]):
                with stream.open(reading.records[i], self._file(reading, i)) as opened:
                    tensors = opened.read(windows, tensors)
            tensors = stream.completed(reading.records[i], windows, tensors)
        record, clips = reading.records[0], []
        told = [
            {
                name: self._tensor(self._told(name, record, x))
                for name in ("frame_indices", *reading.specs[0].of_window)
            }
            for x in windows
        ]
        if self.options.views:
            told, tensors = _stacked(told, [{}] * len(slots)), _stacked(tensors, slots)
        for spec, facts, read in zip(reading.specs, told, tensors, strict=True):
            own = {"text": spec.text, "frame_indices": None, "key": record.key}
            # The tensors come first, and take the place of a column of their name.
            sample = dict.fromkeys(read) | own | spec.columns | facts | read
            clips.append(Clip(sample, spec.repeat, {}, spec.draws.seed, spec.tokens))
        return clips

    def _tensor(self, by_frame: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(by_frame[None] if self.stream.batch_axis else by_frame)

    def _told(self, name: str, record: Record, window: Window) -> np.ndarray:
        if name == "frame_indices":
            return window.frames
        if name == "times":
            return window.times
        if name == "flip":
            return np.array(window.framing.flip)
        if name == "is_pad":
            return np.arange(window.shape.frames) >= real_frames(self.options, window)
        framing = replace(window.framing, region=record.region)
        return np.array(framing.box(record.width, record.height, record.aspect, window.shape[:2]))


def _stacked(by_view: list[Tensors], slots: Sequence[Tensors]) -> list[Tensors]:
    """Each clip's views as one tensor. Those that have slots lie there already."""
    count = len(by_view) // len(slots)
    return [
        {
            name: slot[name]
            if name in slot
            else torch.stack([x[name] for x in by_view[i * count : (i + 1) * count]])
            for name in by_view[0]
        }
        for i, slot in enumerate(slots)
    ]
