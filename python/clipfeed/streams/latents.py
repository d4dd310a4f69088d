"""Stored latents with their text embeddings, of which only a window is read."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch

from clipfeed import buffers
from clipfeed.collate import Batch, Sample, gather_embeddings
from clipfeed.errors import on_bad_sample, warn
from clipfeed.index.latents import EMBEDDINGS, find_embeddings, find_latent
from clipfeed.index.record import Record
from clipfeed.index.view import IndexView
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window
from clipfeed.storage.source import ByteSource, open_source
from clipfeed.storage.tensors import StoredTensor, describe_tensors, read_tensor
from clipfeed.streams.base import OpenStream, Shapes, StreamOptions, StreamReader, Tensors
from clipfeed.streams.media import changed, open_media

_FOR_PIXELS = (
    "sizes",
    "fps",
    "bucket_weights",
    "random_crop",
    "random_flip",
    "dtype",
    "device",
    "frame_cache",
)
_Stored = dict[str, tuple[ByteSource, StoredTensor]]


class LatentReader(StreamReader):
    resizes, batch_axis = False, True

    def __init__(self, view: IndexView, options: StreamOptions) -> None:
        super().__init__(view, options)
        given = options.changed(StreamOptions)
        if refused := [name for name in _FOR_PIXELS if name in given]:
            raise ValueError(
                f"the source holds latents, which come as stored; leave out {', '.join(refused)}"
            )
        self._shapes: Shapes = {}

    def shapes(self, sample: int, bucket: Bucket) -> Shapes:
        """The index knows neither dtypes nor embeddings, so the first readable header gives them."""
        if not self._shapes:
            with on_bad_sample(lambda _: None), _open_tensors(self.view.record(sample)) as stored:
                self._shapes = {name: (tensor.shape, tensor.dtype) for name, (_, tensor) in stored.items()}
        return {
            name: ((shape[0], *bucket[::-1]) if name == "video" else shape, dtype)
            for name, (shape, dtype) in self._shapes.items()
        }

    @contextmanager
    def open(self, record: Record, file: ByteSource | None = None) -> Iterator[OpenStream]:
        with _open_tensors(record) as stored:
            timeline = Timeline(
                np.arange(record.num_frames, dtype=np.float64), list(range(record.num_frames))
            )
            yield OpenStream(
                timeline, lambda windows, slots: list(map(partial(_read, stored), windows, slots))
            )

    def transformed(self, sample: Sample, text: str) -> Sample:
        edited = sample.get("text", text)
        if "prompt_embed" in sample and not (isinstance(edited, str) and edited == text):
            warn("the transform edits `text`, but the batch carries the stored embeddings in its place")
        # Tensors are joined along their first axis, which a scalar lacks.
        return {
            name: x[None] if isinstance(x, torch.Tensor) and not x.ndim else x for name, x in sample.items()
        }

    def arrange(self, batch: Batch) -> Batch:
        return gather_embeddings(batch, complete=False)


@contextmanager
def _open_tensors(record: Record) -> Iterator[_Stored]:
    """The latent as [C,T,H,W] under "video", and any embeddings, all without a batch axis."""
    with ExitStack() as stack:
        source = beside = stack.enter_context(open_media(record))
        tensors = describe_tensors(source)
        latent = find_latent(tensors, source.name).permute([record.layout.index(axis) - 4 for axis in "CTHW"])
        if latent.shape != (record.channels, record.num_frames, record.height, record.width):
            raise changed(source)
        if record.embeddings:
            beside = stack.enter_context(open_source(record.embeddings))
            tensors = describe_tensors(beside)
        yield {"video": (source, latent)} | {
            name: (beside, tensor.permute(range(1 - EMBEDDINGS[name][0], 0)))
            for name, tensor in find_embeddings(tensors, beside.name, alone=bool(record.embeddings)).items()
        }


def _read(stored: _Stored, window: Window, slots: Tensors) -> Tensors:
    tensors = {}
    for name, (source, tensor) in stored.items():
        part = tensor.narrow(1, int(window.frames[0]), len(window.frames)) if name == "video" else tensor
        out = slots.get(name)
        if out is None or (out.shape[1:], out.dtype) != (part.shape, part.dtype):
            out = buffers.empty((1, *part.shape), part.dtype)
        read_tensor(source, part, out=out[0])
        tensors[name] = out
    return tensors
