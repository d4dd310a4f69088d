"""Control videos, masks and references: a partner's pictures, cut to its video's windows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from clipfeed._native.plan import TIME_SLACK
from clipfeed.errors import warn
from clipfeed.index.partners import Partners
from clipfeed.index.view import IndexView
from clipfeed.media.framing import Framing
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window, WindowRandomness
from clipfeed.records.probing import VIDEO, Probe
from clipfeed.records.record import Record
from clipfeed.streams.base import AttachedReader, StreamOptions
from clipfeed.streams.video import Choice, PictureReader


class _PartnerReader(AttachedReader, PictureReader):
    is_exact = True

    @classmethod
    def probe(cls, name: str) -> Probe:
        return VIDEO

    def _frames(self, timeline: Timeline, window: Window) -> Sequence[int]:
        return self.frames_at(timeline, window.times)


class AlignedReader(_PartnerReader):
    is_moving = True

    @classmethod
    def fit(cls, view: IndexView, name: str, partners: Partners) -> IndexView:
        """Keeps the windows to the partners' time. A still covers any."""
        frames = view.pick(partners.values("num_frames", np.int32))
        seconds = view.pick(partners.values("duration", np.float64))
        own_frames, own_seconds = view.stored("num_frames", np.int32), view.stored("duration", np.float64)
        moves = frames > 1
        retimed = moves & (frames == own_frames) & (abs(seconds - own_seconds) * frames > own_seconds)
        if retimed.any():
            first = partners.record(view.position(int(retimed.argmax())))
            warn(
                f"{view.name}: {retimed.sum():,} files of the stream {name} have as many frames as their "
                "video, but at another rate. They are aligned by time, not by frame number. "
                f"The first: {first.blob.name}"
            )
        short = moves & (seconds < own_seconds - TIME_SLACK)
        if not short.any():
            return view
        until = np.where(short, seconds - TIME_SLACK, np.inf)
        return replace(view, until=until if view.until is None else np.minimum(until, view.until))

    def record(self, view: IndexView, sample: int) -> Record:
        """It has its video's aspect, so that the same crop shows the same region."""
        return super().record(view, sample)._replace(aspect=view.record(sample).aspect)

    def _framing(self, record: Record, framing: Framing) -> Framing:
        return replace(framing, aspect=record.aspect)

    def _choice(self, drawn: WindowRandomness, shape: Bucket) -> Choice:
        return []  # the video's job gives the times

    def _has_rendition(self, record: Record) -> bool:
        return not self.options.crop_scale  # resized twice, it would not be exact


class MaskReader(AlignedReader):
    is_mask = True


class ReferenceReader(_PartnerReader):
    def __init__(self, view: IndexView, options: StreamOptions, name: str) -> None:
        super().__init__(view, options, name)
        self._size: tuple[int, int] | None = view.streams[name].stream.size

    def frames_at(self, timeline: Timeline, times: NDArray[np.float64]) -> list[int]:
        return [0]

    def _shape(self, bucket: Bucket) -> Bucket:
        return Bucket(*self._size or bucket[:2], 1)

    def _framing(self, record: Record, framing: Framing) -> Framing:
        return Framing(interpolation=framing.interpolation)

    def _choice(self, drawn: WindowRandomness, shape: Bucket) -> Choice:
        return [0]

    def _has_rendition(self, record: Record) -> bool:
        return record.num_frames == 1
