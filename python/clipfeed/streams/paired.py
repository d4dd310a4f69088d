"""Control videos, masks and references: a partner's pictures, cut to its video's windows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from clipfeed.index.partners import Partners, Stream
from clipfeed.index.record import Record
from clipfeed.index.view import IndexView
from clipfeed.media.framing import Framing
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window, WindowRandomness
from clipfeed.streams.base import StreamOptions
from clipfeed.streams.video import Choice, VideoReader


class AlignedReader(VideoReader):
    def __init__(
        self, view: IndexView, options: StreamOptions, name: str, stream: Stream, partners: Partners
    ) -> None:
        self.name, self.is_mask, self._size, self._partners = (
            name,
            stream.kind == "mask",
            stream.size,
            partners,
        )
        super().__init__(view, options)

    def record(self, sample: int) -> Record:
        """It has its video's aspect, so that the same crop shows the same region."""
        return self._partners.record(self.view.position(sample))._replace(
            aspect=self.view.record(sample).aspect
        )

    def _framing(self, record: Record, framing: Framing) -> Framing:
        return replace(framing, aspect=record.aspect)

    def _choice(self, drawn: WindowRandomness, shape: Bucket) -> Choice:
        return []  # the video's job gives the times

    def _frames(self, timeline: Timeline, window: Window) -> Sequence[int]:
        return self.frames_at(timeline, window.times)


class ReferenceReader(AlignedReader):
    def record(self, sample: int) -> Record:
        return self._partners.record(self.view.position(sample))

    def frames_at(self, timeline: Timeline, times: NDArray[np.float64]) -> list[int]:
        return [0]

    def _shape(self, bucket: Bucket) -> Bucket:
        return Bucket(*self._size or bucket[:2], 1)

    def _framing(self, record: Record, framing: Framing) -> Framing:
        return Framing(interpolation=framing.interpolation)

    def _choice(self, drawn: WindowRandomness, shape: Bucket) -> Choice:
        return [0]

    def _is_cached(self, record: Record) -> bool:
        return record.num_frames == 1 and self.options.fit == "crop"
