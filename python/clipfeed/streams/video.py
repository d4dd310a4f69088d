"""Videos and images, decoded straight into the batch."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import clip, plan, rendition
from clipfeed._native.rendition import Recipe
from clipfeed.errors import ChangedFileError
from clipfeed.index.view import IndexView
from clipfeed.media.clip import decode_into, job_decoders
from clipfeed.media.containers import open_video
from clipfeed.media.containers.base import Video, video_errors
from clipfeed.media.containers.demuxed import SequentialVideo
from clipfeed.media.decoders.cpu import names_of
from clipfeed.media.framing import WHOLE, Framing
from clipfeed.media.info import Display, Orientation
from clipfeed.media.traits import Trait
from clipfeed.media.writer import ClipWriter
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window, WindowRandomness, rule
from clipfeed.records.record import Record
from clipfeed.storage.source import ByteSource
from clipfeed.streams.base import Arrays, MainReader, NativeReader, OpenStream, Shapes, StreamOptions, Tensors
from clipfeed.streams.fetching import (
    LeadIn,
    RemoteFrames,
    RemoteMedia,
    Shown,
    as_opened,
)
from clipfeed.streams.renditions.base import Original, Renditions
from clipfeed.streams.renditions.frame_cache import FrameCache
from clipfeed.streams.renditions.proxies import Proxies

_SRGB_PROFILE = int(Trait.SRGB_PROFILE)  # a flag's own arithmetic is slow
Choice = plan.WindowRule | list[int]  #: a job's frames; none if the video's times choose them


class PictureReader(NativeReader):
    """The sample's own pictures, or a partner's."""

    is_mask = False

    def __init__(self, view: IndexView, options: StreamOptions, name: str = "video") -> None:
        super().__init__(view, options, name)
        self._is_timed = bool(view.ranges or view.streams or options.fps or options.start == "keyframe")
        self.renditions: Renditions | None = None
        if options.frame_cache:
            if rival := "crop_scale" if options.crop_scale else options.crop and "crop":
                raise ValueError(f"frame_cache keeps whole pictures at one scale, so leave out {rival}")
            self.renditions = FrameCache(
                options.frame_cache, options.frame_cache_bytes, options, self.is_mask
            )
        elif options.proxies:
            self.renditions = Proxies(
                options.proxies,
                options.proxy_bytes,
                options,
                self.is_mask,
                self._is_exact(view, name),
                single_frames=options.frames == [1],
            )
        self.fetches = bool(self.renditions and self.renditions.is_remote)
        self._lead_in = LeadIn()
        zoom = options.crop_scale[0] if options.crop_scale else 1
        self._closest = [Framing(options.fit, zoom=zoom, ratio=x) for x in options.crop_ratio or [1]]

    def shapes(self, view: IndexView, sample: int, bucket: Bucket) -> Shapes:
        return {
            self.name: (
                self.options.shape(*self._shape(bucket), 1 if self.is_mask else 3),
                self.options.dtype,
            )
        }

    def job(self, record: Record, shape: Bucket, draws: Sequence[WindowRandomness]) -> clip.Job | None:
        path = record.blob.path
        maybe_mp4 = record.num_frames > 1 and not (path and record.blob.packets)
        decoders = job_decoders(self.options, maybe_mp4)
        if self.fetches or not decoders:
            return None
        windows = [
            (self._choice(record, drawn, shape), self._framed(record, drawn.framing).native())
            for drawn in draws
        ]
        job = clip.Job(decoders, path or "", as_opened(record), windows)
        job.has_srgb_profile = bool(record.traits & _SRGB_PROFILE)
        if self.renditions and (recipe := self.recipe(record, shape)):
            self.renditions.offer(job, record, recipe)
        return job

    def recipe(self, record: Record, shape: Bucket) -> Recipe | None:
        """That of its rendition, if it is read from one."""
        if not self.renditions or not self._has_rendition(record):
            return None
        closest = tuple([self._framed(record, framing) for framing in self._closest])
        return self.renditions.recipe(record, self._shape(shape), closest)

    def remote(self, record: Record, shape: Bucket, windows: int, shown: Shown) -> RemoteMedia | None:
        options, frames = self.options, self._shape(shape).frames
        if record.blob.is_folder:
            return RemoteFrames(record, frames * windows, shown)
        if record.blob.is_in_place:
            return None
        if windows > 1 or options.sampling == "even":  # they are spread out
            span = list(shown(steady_timeline(record)))
            return RemoteMedia(record, max(span) - min(span), self._lead_in)
        covered = int(frames * (record.fps / options.fps if options.fps else options.stride))
        return RemoteMedia(record, covered, self._lead_in)

    def revisions(self, view: IndexView) -> NDArray[np.int64]:
        traits, look = self._traits(view), self.options.look
        corrected = traits & int(look.corrects(self.is_mask, self.options.dtype.is_floating_point))
        # Where the index tells no traits, the options must stand for them.
        chosen = look.as_coded + 2 * (look.untagged != "bt601")
        return np.where(traits, corrected, -chosen)

    def write_to(self, job: clip.StreamJob, slots: Sequence[Arrays]) -> None:
        assert isinstance(job, clip.Job)
        job.write_to(
            [self.options.by_frame(slot[self.name]) for slot in slots], self.options.levels(self.is_mask)
        )

    def collect(self, job: clip.StreamJob, record: Record, slots: Sequence[Tensors]) -> list[Tensors]:
        assert isinstance(job, clip.Job)
        self.decoders |= names_of(job.verdict)
        return list(slots)

    @contextmanager
    def original(self, record: Record, file: ByteSource | None = None) -> Iterator[Original]:
        with ExitStack() as stack:
            yield Original(record, cache(lambda: stack.enter_context(_open(record, file))), self.decoders)

    @contextmanager
    def open(self, record: Record, file: ByteSource | None = None) -> Iterator[OpenStream]:
        with self.original(record, file) as original:
            stored = (
                self.renditions.timeline(original)
                if self.renditions and self._has_rendition(record)
                else None
            )
            timeline = Timeline(stored.times, stored.keyframes) if stored else self._timeline(original)
            yield OpenStream(timeline, partial(self._read, original, stored, timeline))

    def _timeline(self, original: Original) -> Timeline:
        video = original.open()
        if isinstance(video, SequentialVideo) and not self._uses_times():  # it would take a decode to count
            return steady_timeline(original.record)
        if video.info.num_frames != original.record.num_frames:
            raise ChangedFileError.of(video.source.name)
        return Timeline(video.info.times, video.info.keyframes)

    def _read(
        self,
        original: Original,
        stored: rendition.Timeline | None,
        timeline: Timeline,
        windows: Sequence[Window],
        slots: Sequence[Tensors],
    ) -> list[Tensors]:
        record, left = original.record, None

        def writers(display: Display, **framed: Any) -> list[ClipWriter]:
            return [
                ClipWriter(
                    display,
                    self.frames_at(record, timeline, window),
                    self.options.by_frame(slot[self.name]),
                    replace(self._framed(record, window.framing), **framed),
                    self.options.levels(self.is_mask),
                )
                for window, slot in zip(windows, slots, strict=True)
            ]

        if self.renditions and stored and (recipe := self.recipe(record, windows[0].shape)):
            upright = Display(recipe.width, recipe.height, 1, Orientation(), 0)
            left = self.renditions.read(original, recipe, stored, writers(upright, aspect=record.aspect))
            if not left:
                return list(slots)
        video = original.open()
        try:
            self.decoders |= decode_into(video, writers(video.display), self.options, left)
        except IndexError:
            raise ChangedFileError.of(video.source.name) from None
        return list(slots)

    def _framed(self, record: Record, framing: Framing) -> Framing:
        own = self._framing(record, framing)
        return own if record.region == WHOLE else replace(own, region=record.region)

    # A subclass may have its own answers to these.

    @classmethod
    def _is_exact(cls, view: IndexView, name: str) -> bool:
        """Whether its proxies must be lossless."""
        return False

    def _traits(self, view: IndexView) -> NDArray[np.int64]:
        return view.stored("traits", np.int64)

    def _uses_times(self) -> bool:
        return self._is_timed

    def _shape(self, bucket: Bucket) -> Bucket:
        return bucket

    def _framing(self, record: Record, framing: Framing) -> Framing:
        return framing

    def _choice(self, record: Record, drawn: WindowRandomness, shape: Bucket) -> Choice:
        return list(drawn.frames) or rule(self.options, drawn, shape.frames)

    def _has_rendition(self, record: Record) -> bool:
        return True


class VideoReader(MainReader, PictureReader):
    resizes, batch_axis = True, False

    @classmethod
    def default_start(cls, options: StreamOptions) -> Literal["random", "head", "center"]:
        return "center" if options.views else "random"

    def _uses_times(self) -> bool:
        return self.needs_times or super()._uses_times()


def steady_timeline(record: Record) -> Timeline:
    """What it would be at a constant frame rate."""
    return Timeline(np.arange(record.num_frames) / (record.fps or 1), [])


@contextmanager
def _open(record: Record, file: ByteSource | None) -> Iterator[Video]:
    with record.blob.open(file) as source:
        with video_errors(source.name):
            known = record.blob.as_opened().packets or record.blob.header_offset
            track = clip.open_track(source, record) if known else None
        with open_video(source, track) as video:
            if video.display.upright_size != (record.width, record.height):
                raise ChangedFileError.of(source.name)
            yield video
