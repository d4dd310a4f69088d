"""How one sample's windows are read, and how samples join into a batch: for videos, and for latents."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from clipfeed.bucketing.collate import STACK, Batch, Sample, collate_latents
from clipfeed.errors import VideoError
from clipfeed.index import Index
from clipfeed.index.index import Row
from clipfeed.index.samples import holds_latents, open_media, read_latent
from clipfeed.plan.settings import Bucket, Settings
from clipfeed.plan.windows import Draw, choose_frames
from clipfeed.video import open_video
from clipfeed.video.canvas import Canvas
from clipfeed.video.clip import ClipFormat
from clipfeed.video.containers.base import Video
from clipfeed.video.decoding import paint
from clipfeed.video.framing import Framing


@dataclass
class Reader(ABC):
    index: Index
    settings: Settings
    pin_memory: bool
    decoders: set[str] = field(default_factory=set, init=False)  #: those that have been used

    @abstractmethod
    def nbytes(self, bucket: Bucket) -> int:
        """The memory that one clip takes while it waits."""

    def allocate(self, bucket: Bucket, count: int) -> torch.Tensor | None:
        """The batch's video, if clips can be read straight into it."""
        return None

    @abstractmethod
    def read(
        self,
        sample: int,
        row: Row,
        bucket: Bucket,
        draws: Sequence[Draw],
        outs: Sequence[torch.Tensor | None],
    ) -> list[Sample]:
        """One window for each draw."""

    def agree(self, samples: list[Sample], repeats: list[bool]) -> list[Sample]:
        """The samples, with any stand-in that cannot join the others exchanged."""
        return samples

    @abstractmethod
    def join(self, samples: Sequence[Sample]) -> Batch: ...


@dataclass
class VideoReader(Reader):
    form: ClipFormat

    def nbytes(self, bucket: Bucket) -> int:
        return 3 * math.prod(bucket) * self.form.dtype.itemsize

    def allocate(self, bucket: Bucket, count: int) -> torch.Tensor:
        return self.form.empty(
            (count, *self.form.shape(bucket.frames, bucket.width, bucket.height)), self.pin_memory
        )

    def read(
        self,
        sample: int,
        row: Row,
        bucket: Bucket,
        draws: Sequence[Draw],
        outs: Sequence[torch.Tensor | None],
    ) -> list[Sample]:
        samples, canvases = [], []
        with open_media(self.index, sample) as source, open_video(source) as video:
            times, keyframes = self._timeline(video, row)
            for chance, out in zip(draws, outs, strict=True):
                frames = choose_frames(self.settings, chance, bucket.frames, times, keyframes)
                if out is None:
                    out = self.form.empty(self.form.shape(bucket.frames, bucket.width, bucket.height))
                framing = Framing(self.form.fit, chance.flip, chance.anchor)
                canvases.append(Canvas(video.display, frames.tolist(), self.form.by_frame(out), framing))
                samples.append({"video": out, "text": row.text, "frame_indices": torch.from_numpy(frames)})
            try:
                self.decoders |= paint(video, canvases, self.form.decoding)
            except IndexError as error:
                raise VideoError(f"{error}; it has changed since it was indexed") from None
        return samples

    def _timeline(self, video: Video, row: Row) -> tuple[np.ndarray, list[int]]:
        if self.settings.fps or self.settings.start == "keyframe":
            return video.info.times, video.info.keyframes
        return np.empty(row.num_frames), []  # only the count matters, and some files take a decode to count

    def join(self, samples: Sequence[Sample]) -> Batch:
        return STACK.collate(samples, self.pin_memory)


class LatentReader(Reader):
    _largest = 0

    def nbytes(self, bucket: Bucket) -> int:
        # The index knows neither dtypes nor embeddings, so this learns from what it has read.
        return max(self._largest, 64 * math.prod(bucket))

    def read(
        self,
        sample: int,
        row: Row,
        bucket: Bucket,
        draws: Sequence[Draw],
        outs: Sequence[torch.Tensor | None],
    ) -> list[Sample]:
        samples = []
        for chance in draws:
            length, every = min(bucket.frames, row.num_frames), range(row.num_frames)
            frames = choose_frames(
                self.settings, chance, length, np.arange(row.num_frames, dtype=float), every
            )
            latent = read_latent(self.index, sample, int(frames[0]), length)
            self._largest = max(self._largest, sum(getattr(value, "nbytes", 0) for value in latent.values()))
            samples.append(latent | {"frame_indices": torch.from_numpy(frames)[None]})
        return samples

    def agree(self, samples: list[Sample], repeats: list[bool]) -> list[Sample]:
        # A latent from another bucket cannot be resized, so a neighbour in the batch stands in for it.
        model = samples[repeats.index(False) if False in repeats else 0]
        return [
            model if repeat and sample["video"].shape != model["video"].shape else sample
            for sample, repeat in zip(samples, repeats, strict=True)
        ]

    def join(self, samples: Sequence[Sample]) -> Batch:
        return collate_latents(samples, pin_memory=self.pin_memory, complete=False)


def new_reader(index: Index, settings: Settings, form: ClipFormat, pin_memory: bool) -> Reader:
    if pin_memory and not torch.cuda.is_available():
        warnings.warn("pin_memory is ignored, as torch finds no GPU", stacklevel=3)
        pin_memory = False
    if not holds_latents(index):
        return VideoReader(index, settings, pin_memory, form)
    for_pixels = {
        "sizes": settings.sizes,
        "fps": settings.fps,
        "bucket_weights": settings.bucket_weights,
        "random_crop": settings.random_crop,
        "random_flip": settings.random_flip,
        "dtype": form.dtype != torch.uint8,
        "device": form.decoding.device.type != "cpu",
    }
    if given := [name for name, value in for_pixels.items() if value]:
        raise ValueError(f"the source holds latents, which come as stored; leave out {', '.join(given)}")
    return LatentReader(index, settings, pin_memory)
