"""Stored latents with their text embeddings, of which only a window is read."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Literal

import numpy as np
import torch

from clipfeed import buffers
from clipfeed.collate import Batch, Padding, Sample, gather_embeddings, varying_axes
from clipfeed.errors import ClipfeedError, StorageError, attempt, printable
from clipfeed.formats.tensors import read_tensor
from clipfeed.index.view import IndexView
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window
from clipfeed.properties import cached_property
from clipfeed.records.record import Record
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.source import ByteSource
from clipfeed.streams.base import MainReader, OpenStream, Shapes, StreamOptions, Tensors
from clipfeed.streams.latent_files import NoSuchTensor, Stored, open_stored

_FOR_PIXELS = (
    "sizes",
    "max_pixels",
    "views",
    "short",
    "crop",
    "fps",
    "stride",
    "sampling",
    "interpolation",
    "caption_dropout",
    "caption_prefix",
    "bucket_weights",
    "random_crop",
    "random_flip",
    "dtype",
    "device",
    "frame_cache",
    "proxies",
    "as_coded",
    "untagged",
)
_SURVEYED = 16  # files, to learn what they hold and whether its lengths differ


class LatentReader(MainReader):
    resizes, batch_axis = False, True

    def __init__(self, view: IndexView, options: StreamOptions) -> None:
        super().__init__(view, options)
        given = options.changed(StreamOptions)
        if refused := [name for name in _FOR_PIXELS if name in given]:
            raise ValueError(
                f"the source holds latents, which come as stored; leave out {', '.join(refused)}"
            )
        if view.ranges and not view.in_frames:
            raise ValueError("latents have no times, so their segments need segment_unit='frames'")
        self._shapes: Shapes = {}
        self._columns: list[str] = []
        spread = np.unique(np.linspace(0, len(view) - 1, min(len(view), _SURVEYED)).astype(int))
        self._surveyed = list(map(view.record, spread.tolist()))

    @classmethod
    def default_start(cls, options: StreamOptions) -> Literal["random", "head"]:
        """A causal VAE's first latent frame is an image and the rest are motion, so only a head is valid."""
        if not options.frames:  # nothing is cut
            return "random"
        if options.clips_per_video > 1:
            raise ValueError(
                "clips_per_video would cut latents in the middle, which is wrong for a causal VAE. "
                "If yours is not causal, give start='random'"
            )
        return "head"

    def shape_of(self, view: IndexView, sample: int, bucket: Bucket) -> Bucket:
        own = view.record(sample)
        return Bucket(own.width, own.height, min(own.num_frames, bucket.frames))

    def take_columns(self, wanted: Sequence[str], known: Collection[str]) -> list[str]:
        """The files give what the index lacks, and `fps` if they hold one, since the index has it as 0."""
        self._columns = [name for name in wanted if name not in known]
        if "fps" in wanted and any(isinstance(x, Stored) for x in self._survey(["fps"])):
            self._columns.append("fps")
        found = self._survey(self._columns) if self._columns else []
        if found and all(isinstance(x, NoSuchTensor) for x in found):
            raise ValueError(
                printable(f"there is no column to add: {found[0]}; the index has {', '.join(known)}")
            )
        return self._columns

    def shapes(self, view: IndexView, sample: int, bucket: Bucket) -> Shapes:
        """The index knows neither dtypes nor embeddings, so the first readable header gives them."""
        stored = None if self._shapes else attempt(_header, view.record(sample), self._columns)
        if isinstance(stored, Stored):
            self._shapes = {name: (x.tensor.shape, x.tensor.dtype) for name, x in stored.parts.items()}
        own = self._shapes["video"][0][1:] if self._shapes else None
        return {  # a tensor that is as large as its latent follows the bucket too
            name: ((shape[0], *bucket[::-1]) if shape[1:] == own else shape, dtype)
            for name, (shape, dtype) in self._shapes.items()
        }

    @contextmanager
    def open(self, record: Record, file: ByteSource | None = None) -> Iterator[OpenStream]:
        with open_stored(record, self._columns) as stored:
            timeline = Timeline(
                np.arange(record.num_frames, dtype=np.float64), list(range(record.num_frames))
            )
            yield OpenStream(
                timeline, lambda windows, slots: list(map(partial(_read, stored), windows, slots))
            )

    def transformed(self, sample: Sample, text: str) -> Sample:
        edited = sample.get("text", text)
        if "prompt_embed" in sample and not (isinstance(edited, str) and edited == text):
            raise ValueError(
                "the transform edits `text`, but the batch carries the stored embeddings in its place; "
                "edit `prompt_embed`, or remove it from the sample"
            )
        # Tensors are joined along their first axis, which a scalar lacks.
        return {
            name: x[None] if isinstance(x, torch.Tensor) and not x.ndim else x for name, x in sample.items()
        }

    def paddings(self, samples: Sequence[Sample]) -> dict[str, Padding]:
        found = {}
        for name in ("prompt_embed", *self._columns):
            tensors = [x for sample in samples if isinstance(x := sample.get(name), torch.Tensor)]
            if len(tensors) < len(samples) or len({x.ndim for x in tensors}) > 1 or tensors[0].ndim < 2:
                continue
            mask = "prompt_attention_mask" if name == "prompt_embed" else f"{name}_mask"
            axes = varying_axes(x.shape[1:] for x in tensors)
            if not axes and mask not in samples[0]:
                axes = self._varying.get(name, [])
            # Embeddings of another width come from another encoder, which collating refuses.
            if len(axes) == 1 and axes[0] + 1 < tensors[0].ndim and (name != "prompt_embed" or axes == [0]):
                found[name] = Padding(axes[0] + 1, mask)
        return found

    def arrange(self, batch: Batch) -> Batch:
        return gather_embeddings(batch, complete=False)

    @cached_property
    def _varying(self) -> dict[str, list[int]]:
        """The axes that differ among the files, so that a batch whose lengths agree has its mask too."""
        found = [x.parts for x in self._survey(self._columns) if isinstance(x, Stored)]
        axes = {}
        for name in {name for parts in found for name in parts}:
            parts = [each[name] for each in found if name in each and each[name].time_axis is None]
            said = [part.varying_axis for part in parts[:1] if part.varying_axis is not None]
            axes[name] = said or varying_axes(
                part.tensor.shape for part in parts if len(part.tensor.shape) < 4
            )
        return axes

    def _survey(self, columns: Sequence[str]) -> list[Stored | ClipfeedError]:
        def look(record: Record) -> Stored | ClipfeedError:
            try:
                return attempt(_header, record, columns)
            except StorageError as error:  # raised when its batch is due
                return error

        return list(overlapped(look, self._surveyed))


def _header(record: Record, columns: Sequence[str]) -> Stored:
    with open_stored(record, columns) as stored:
        return stored


def _read(stored: Stored, window: Window, slots: Tensors) -> Sample:
    sample: Sample = {}
    cut = len(window.frames) < stored.parts["video"].tensor.shape[1]
    for name, (source, tensor, time_axis, _) in stored.parts.items():
        if time_axis is not None:
            tensor = tensor.narrow(time_axis, int(window.frames[0]), len(window.frames))
        elif cut and name in ("audio_latents", "audio_masks"):
            raise ValueError(
                f"{source.name}: {name} cannot be cut to a window of the latent; leave out frames"
            )
        out = slots.get(name)
        if out is None or (out.shape[1:], out.dtype) != (tensor.shape, tensor.dtype):
            out = buffers.empty((1, *tensor.shape), tensor.dtype)
        read_tensor(source, tensor, out=out[0])
        sample[name] = out
    return sample | stored.numbers
