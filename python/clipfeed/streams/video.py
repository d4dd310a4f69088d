"""Videos and images, decoded straight into the batch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from clipfeed.index.record import Record
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window
from clipfeed.streams.base import OpenStream, Shapes, StreamReader, Tensors, changed, open_media
from clipfeed.video.clip import decode_into
from clipfeed.video.containers import open_video
from clipfeed.video.containers.base import Video
from clipfeed.video.containers.demuxed import SequentialVideo
from clipfeed.video.writer import ClipWriter


class VideoReader(StreamReader):
    resizes, batch_axis = True, False

    def shapes(self, sample: int, bucket: Bucket) -> Shapes:
        return {"video": (self.pixels.shape(*bucket), self.pixels.dtype)}

    @contextmanager
    def open(self, record: Record) -> Iterator[OpenStream]:
        with open_media(record) as source, open_video(source) as video:
            timed = self.plan.fps or self.plan.start == "keyframe"
            if video.display.upright_size != (record.width, record.height):
                raise changed(source)
            if isinstance(video, SequentialVideo) and not timed:  # it would take a decode to count
                timeline = Timeline(np.arange(record.num_frames) / (record.fps or 1), [])
            elif video.info.num_frames == record.num_frames:
                timeline = Timeline(video.info.times, video.info.keyframes)
            else:
                raise changed(source)
            yield OpenStream(timeline, partial(self._read, video))

    def _read(self, video: Video, windows: Sequence[Window], slots: Sequence[Tensors]) -> list[Tensors]:
        pixels = self.pixels
        clips = [
            slot or {"video": pixels.empty(pixels.shape(*window.shape), pixels.dtype)}
            for window, slot in zip(windows, slots, strict=True)
        ]
        writers = [
            ClipWriter(video.display, window.frames.tolist(), pixels.by_frame(clip["video"]), window.framing)
            for window, clip in zip(windows, clips, strict=True)
        ]
        try:
            self.decoders |= decode_into(video, writers, pixels)
        except IndexError:
            raise changed(video.source) from None
        return clips
