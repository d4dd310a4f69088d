"""Videos and images, decoded straight into the batch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from clipfeed._native import clip
from clipfeed.index.record import Record
from clipfeed.index.view import IndexView
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window, WindowRandomness, rule
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import local_path
from clipfeed.streams.base import OpenStream, Shapes, StreamOptions, StreamReader, Tensors
from clipfeed.streams.frame_cache import FrameCache
from clipfeed.streams.media import as_opened, changed, open_media
from clipfeed.video.clip import decode_into
from clipfeed.video.containers import open_video
from clipfeed.video.containers.base import Video, video_errors
from clipfeed.video.containers.demuxed import SequentialVideo
from clipfeed.video.decoders.choice import native_decoders
from clipfeed.video.writer import ClipWriter


class VideoReader(StreamReader):
    resizes, batch_axis = True, False

    def __init__(self, view: IndexView, options: StreamOptions) -> None:
        super().__init__(view, options)
        self._cache = None
        if options.frame_cache:
            if options.crop_scale:
                raise ValueError("frame_cache keeps videos at one scale, so leave out crop_scale")
            self._cache = FrameCache(options.frame_cache, options.frame_cache_bytes, options.fit, options)

    def shapes(self, sample: int, bucket: Bucket) -> Shapes:
        return {"video": (self.options.shape(*bucket), self.options.dtype)}

    def job(self, record: Record, shape: Bucket, draws: Sequence[WindowRandomness]) -> clip.Job | None:
        path = local_path(record.location)
        maybe_mp4 = record.num_frames > 1 and not (path and record.packets)
        # With no decoders, a job still fetches and copies from the cache.
        decoders = native_decoders(self.options, maybe_mp4) or clip.Decoders(None, None, False, False)
        windows = [(rule(self.options, drawn, shape.frames), drawn.framing.native()) for drawn in draws]
        job = clip.Job(decoders, path or "", as_opened(record), windows)
        if self._cache:
            self._cache.offer(job, record, shape)
        return job

    def mend(self, record: Record, shape: Bucket, file: ByteSource | None) -> bool:
        return bool(
            self._cache and self._cache.add(record, shape, partial(_open, record, file), self.decoders)
        )

    @contextmanager
    def open(self, record: Record, file: ByteSource | None = None) -> Iterator[OpenStream]:
        options, view = self.options, self.view
        timed = options.fps or options.start == "keyframe" or view.ranges or view.until is not None
        with _open(record, file) as video:
            if isinstance(video, SequentialVideo) and not timed:  # it would take a decode to count
                timeline = Timeline(np.arange(record.num_frames) / (record.fps or 1), [])
            elif video.info.num_frames == record.num_frames:
                timeline = Timeline(video.info.times, video.info.keyframes)
            else:
                raise changed(video.source)
            yield OpenStream(timeline, partial(self._read, video))

    def _read(self, video: Video, windows: Sequence[Window], slots: Sequence[Tensors]) -> list[Tensors]:
        writers = [
            ClipWriter(
                video.display,
                window.frames.tolist(),
                self.options.by_frame(slot["video"]),
                window.framing,
                self.options.levels(),
            )
            for window, slot in zip(windows, slots, strict=True)
        ]
        try:
            self.decoders |= decode_into(video, writers, self.options)
        except IndexError:
            raise changed(video.source) from None
        return list(slots)


@contextmanager
def _open(record: Record, file: ByteSource | None) -> Iterator[Video]:
    with open_media(record, file) as source:
        with video_errors(source.name):
            known = as_opened(record).packets or record.header_offset
            track = clip.open_track(source, record) if known else None
        with open_video(source, track) as video:
            if video.display.upright_size != (record.width, record.height):
                raise changed(source)
            yield video
