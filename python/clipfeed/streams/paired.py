"""Control videos, masks, cameras and references: a partner's pictures, cut to its video's windows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from clipfeed._native import clip
from clipfeed.index.index import Rejected
from clipfeed.index.partners import Partners
from clipfeed.index.view import IndexView
from clipfeed.media.framing import Framing
from clipfeed.media.traits import Trait
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window, WindowRandomness
from clipfeed.records.probing import VIDEO, Probe
from clipfeed.records.record import Record
from clipfeed.storage.source import ByteSource
from clipfeed.streams.base import OpenStream, Shapes, StreamOptions, Tensors
from clipfeed.streams.fetching import RemoteMedia, Shown
from clipfeed.streams.partner import PartnerReader, kept_within
from clipfeed.streams.video import Choice, PictureReader

_DEEP = int(Trait.DEEP)


class _PairedPictures(PartnerReader, PictureReader):
    @classmethod
    def _is_exact(cls, view: IndexView, name: str) -> bool:
        return bool(view.streams[name].partners)  # or else it shares its video's

    @classmethod
    def probe(cls, name: str) -> Probe:
        return VIDEO

    def _traits(self, view: IndexView) -> NDArray[np.int64]:
        return self._of_partners(view, "traits", np.int64)

    def _of_partners(self, view: IndexView, field: str, dtype: type) -> NDArray[Any]:
        partners = view.streams[self.name].partners
        return view.pick(partners.values(field, dtype)) if partners else view.stored(field, dtype)

    def _shape(self, bucket: Bucket) -> Bucket:
        return Bucket(*self.stream.size or bucket[:2], self.length(bucket))


class AlignedReader(_PairedPictures):
    is_moving = True

    @classmethod
    def fit(cls, view: IndexView, name: str, partners: Partners) -> IndexView:
        """Keeps the windows to the time of those that are paired by time. A still covers any."""
        frames = view.pick(partners.values("num_frames", np.int32))
        by_time = (frames != view.stored("num_frames", np.int32)) | (name in view.starts)
        by_time &= (frames > 1) & (view.pick(partners.values("span_frames", np.int32)) == 0)
        gapped = by_time & (view.pick(partners.values("traits", np.int64)) & Trait.GAPS > 0)
        if gapped.any():
            left_out = []
            for sample in np.flatnonzero(gapped).tolist():
                key, folder = view.record(sample).key, partners.record(view.position(sample)).blob.name
                why = "the numbers of its frames have gaps, and they are not as many as the video's"
                left_out.append(Rejected(key, f"{key}: its {name}: {folder}: {why}"))
            view, by_time = view.select(~gapped, left_out), by_time[~gapped]
        return kept_within(view, name, view.pick(partners.values("duration", np.float64)), by_time)

    def job(self, record: Record, shape: Bucket, draws: Sequence[WindowRandomness]) -> clip.Job | None:
        job = super().job(record, shape, draws)
        if job:
            job.alignment, job.shares_decoder = self.alignment(record), self._shares_decoder()
        return job

    def remote(self, record: Record, shape: Bucket, windows: int, shown: Shown) -> RemoteMedia | None:
        return None if self.shares_file else super().remote(record, shape, windows, shown)

    def revisions(self, view: IndexView) -> NDArray[np.int64]:
        """Earlier releases paired by time even a partner with as many frames."""
        frames, seconds = view.stored("num_frames", np.int64), view.stored("duration", np.float64)
        drifts = abs(self._of_partners(view, "duration", np.float64) - seconds) * frames > seconds / 2
        wobbles = (self._traits(view) | view.stored("traits", np.int64)) & Trait.VARIABLE_RATE > 0
        renumbered = (self._of_partners(view, "num_frames", np.int64) == frames) & (drifts | wobbles)
        return super().revisions(view) ^ np.where(renumbered, int(Trait.VARIABLE_RATE), 0)

    def _paired(self, own: Record, video: Record, view: IndexView, sample: int) -> Record:
        """It has its video's aspect and region, so that the same crop shows the same part."""
        return own._replace(aspect=video.aspect, region=video.region)

    def _shares_decoder(self) -> bool:
        return self.shares_file

    def _framing(self, record: Record, framing: Framing) -> Framing:
        return replace(framing, aspect=record.aspect)

    def _choice(self, record: Record, drawn: WindowRandomness, shape: Bucket) -> Choice:
        return []  # the video's job gives the times

    def _has_rendition(self, record: Record) -> bool:
        is_resized_twice = self.options.crop_scale or self.options.crop  # it would not be exact
        return self.shares_file or not is_resized_twice


class MaskReader(AlignedReader):
    is_mask, blank = True, 1


class RedMaskReader(AlignedReader):
    """A mask as diffusion-pipe reads one: its red, whatever its other channels hold."""

    blank = 1

    def __init__(self, view: IndexView, options: StreamOptions, name: str) -> None:
        to_one = ((0.0,) * 3, (1.0,) * 3) if options.dtype.is_floating_point else None
        plain = replace(options, normalize=to_one, as_coded=True, frame_cache=None, proxies=None)
        super().__init__(view, plain, name)

    def shapes(self, view: IndexView, sample: int, bucket: Bucket) -> Shapes:
        return {self.name: (self.options.shape(*self._shape(bucket), 1), self.options.dtype)}

    def job(self, record: Record, shape: Bucket, draws: Sequence[WindowRandomness]) -> None:
        return None

    @contextmanager
    def open(self, record: Record, file: ByteSource | None = None) -> Iterator[OpenStream]:
        options = self.options

        def read(windows: Sequence[Window], slots: Sequence[Tensors]) -> list[Tensors]:
            shape = options.shape(*self._shape(windows[0].shape))
            colours = opened.read(windows, [{self.name: options.empty(shape, options.dtype)} for _ in slots])
            for slot, own in zip(slots, colours, strict=True):
                options.by_frame(slot[self.name]).copy_(options.by_frame(own[self.name])[:, :1])
            return list(slots)

        with super().open(record, file) as opened:
            yield OpenStream(opened.timeline, read)

    def _framing(self, record: Record, framing: Framing) -> Framing:
        return replace(super()._framing(record, framing), interpolation="nearest")


class CameraReader(AlignedReader):
    """It has another point of view, so the video's crop means nothing to it."""

    @classmethod
    def _is_exact(cls, view: IndexView, name: str) -> bool:
        return False

    def _paired(self, own: Record, video: Record, view: IndexView, sample: int) -> Record:
        return own

    def _shares_decoder(self) -> bool:
        return self.shares_file and not self.renditions  # the video's may be too small

    def _framing(self, record: Record, framing: Framing) -> Framing:
        return Framing(framing.fit, framing.flip, interpolation=framing.interpolation)

    def _has_rendition(self, record: Record) -> bool:
        return not (self.options.dtype.is_floating_point and record.traits & _DEEP)


class DepthReader(CameraReader):
    """Its levels are measurements, which no dtype, normalisation or filter may change."""

    def __init__(self, view: IndexView, options: StreamOptions, name: str) -> None:
        exact = replace(options, dtype=torch.float32, normalize=None, frame_cache=None, proxies=None)
        super().__init__(view, exact, name)

    def _framing(self, record: Record, framing: Framing) -> Framing:
        return Framing(framing.fit, framing.flip, interpolation="nearest")


class ReferenceReader(_PairedPictures):
    def frames_at(
        self, record: Record, timeline: Timeline, window: Window, with_offsets: bool = True
    ) -> list[int]:
        return [record.span_start]

    def length(self, bucket: Bucket) -> int:
        return 1

    def _framing(self, record: Record, framing: Framing) -> Framing:
        return Framing(interpolation=framing.interpolation)

    def _choice(self, record: Record, drawn: WindowRandomness, shape: Bucket) -> Choice:
        return [record.span_start]

    def _has_rendition(self, record: Record) -> bool:
        return record.num_frames == 1
