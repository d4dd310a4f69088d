"""Control videos, masks and references: a partner's pictures, cut to its video's windows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clipfeed._native.plan import TIME_SLACK
from clipfeed.index.index import Rejected
from clipfeed.index.partners import Partners
from clipfeed.index.view import IndexView
from clipfeed.media.framing import Framing
from clipfeed.media.traits import Trait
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

    def _traits(self, view: IndexView) -> NDArray[np.int64]:
        return self._of_partners(view, "traits", np.int64)

    def _of_partners(self, view: IndexView, field: str, dtype: type) -> NDArray[Any]:
        partners = view.streams[self.name].partners
        return view.pick(partners.values(field, dtype)) if partners else view.stored(field, dtype)

    def _frames(self, record: Record, timeline: Timeline, window: Window) -> Sequence[int]:
        return self.frames_at(record, timeline, window.frames, window.times)


class AlignedReader(_PartnerReader):
    is_moving = True

    @classmethod
    def fit(cls, view: IndexView, name: str, partners: Partners) -> IndexView:
        """Keeps the windows to the time of those that are paired by time. A still covers any."""
        frames = view.pick(partners.values("num_frames", np.int32))
        by_time = (frames > 1) & (frames != view.stored("num_frames", np.int32))
        gapped = by_time & (view.pick(partners.values("traits", np.int64)) & Trait.GAPS > 0)
        if gapped.any():
            left_out = []
            for sample in np.flatnonzero(gapped).tolist():
                key, folder = view.record(sample).key, partners.record(view.position(sample)).blob.name
                why = "the numbers of its frames have gaps, and they are not as many as the video's"
                left_out.append(Rejected(key, f"{key}: its {name}: {folder}: {why}"))
            view, by_time = view.select(~gapped, left_out), by_time[~gapped]
        seconds = view.pick(partners.values("duration", np.float64))
        short = by_time & (seconds < view.stored("duration", np.float64) - TIME_SLACK)
        if not short.any():
            return view
        until = np.where(short, seconds - TIME_SLACK, np.inf)
        return replace(view, until=until if view.until is None else np.minimum(until, view.until))

    def record(self, view: IndexView, sample: int) -> Record:
        """It has its video's aspect, so that the same crop shows the same region."""
        own, video = super().record(view, sample), view.record(sample)
        return own._replace(aspect=video.aspect, by_number=own.num_frames == video.num_frames)

    def revisions(self, view: IndexView) -> NDArray[np.int64]:
        """Earlier releases paired by time even a partner with as many frames."""
        frames, seconds = view.stored("num_frames", np.int64), view.stored("duration", np.float64)
        drifts = abs(self._of_partners(view, "duration", np.float64) - seconds) * frames > seconds / 2
        wobbles = (self._traits(view) | view.stored("traits", np.int64)) & Trait.VARIABLE_RATE > 0
        renumbered = (self._of_partners(view, "num_frames", np.int64) == frames) & (drifts | wobbles)
        return super().revisions(view) ^ np.where(renumbered, int(Trait.VARIABLE_RATE), 0)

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

    def frames_at(
        self, record: Record, timeline: Timeline, frames: ArrayLike, times: NDArray[np.float64]
    ) -> list[int]:
        return [0]

    def _shape(self, bucket: Bucket) -> Bucket:
        return Bucket(*self._size or bucket[:2], 1)

    def _framing(self, record: Record, framing: Framing) -> Framing:
        return Framing(interpolation=framing.interpolation)

    def _choice(self, drawn: WindowRandomness, shape: Bucket) -> Choice:
        return [0]

    def _has_rendition(self, record: Record) -> bool:
        return record.num_frames == 1
