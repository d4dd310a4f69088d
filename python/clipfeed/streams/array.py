"""Poses, actions and other numbers that have a row for each frame of their video."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from clipfeed import buffers
from clipfeed.errors import ChangedFileError, ClipfeedError
from clipfeed.formats.blob import Blob
from clipfeed.formats.tensors import StoredTensor, describe_tensors, read_tensor
from clipfeed.formats.tensors.stored import dense_strides, dtype_named
from clipfeed.index.index import Rejected
from clipfeed.index.lists import as_list
from clipfeed.index.partners import Partners
from clipfeed.index.view import IndexView
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window
from clipfeed.records.content import hashed, sampled
from clipfeed.records.latents import LATENT_SUFFIXES
from clipfeed.records.probing import Probe, check_tensors
from clipfeed.records.record import Record, Rejection, Result
from clipfeed.storage.source import ByteSource, MemorySource
from clipfeed.streams.base import AttachedReader, OpenStream, Shapes, StreamOptions, Tensors


class _Row(NamedTuple):
    """One row of an array. A record has it as its `layout`."""

    dtype: torch.dtype
    shape: tuple[int, ...]

    @classmethod
    def parse(cls, layout: str) -> "_Row":
        dtype, shape = layout.split(" ", 1)
        return cls(dtype_named(dtype), tuple(json.loads(shape)))

    def __str__(self) -> str:
        return f"{str(self.dtype).removeprefix('torch.')} {list(self.shape)}"


class ArrayReader(AttachedReader):
    def __init__(self, view: IndexView, options: StreamOptions, name: str) -> None:
        super().__init__(view, options, name)
        partners = view.streams[name].partners
        self._row = _usual_row(partners)[0] if partners else _Row(torch.float32, ())  # it has no samples

    @classmethod
    def probe(cls, name: str) -> Probe:
        return Probe(f"array {name}", partial(_examine, name), [LATENT_SUFFIXES], _from_cell)

    @classmethod
    def fit(cls, view: IndexView, name: str, partners: Partners) -> IndexView:
        usual, has_usual_shape = _usual_row(partners)
        rows, frames = view.pick(partners.values("num_frames", np.int64)), view.stored("num_frames", np.int64)
        fits, left_out = (rows == frames) & view.pick(has_usual_shape), []
        for sample in np.flatnonzero(~fits).tolist():
            key, record = view.record(sample).key, partners.record(view.position(sample))
            why = f"has {rows[sample]:,} rows, but the video has {frames[sample]:,} frames"
            if rows[sample] == frames[sample]:
                why = (
                    f"has rows of {list(_Row.parse(record.layout).shape)}, but most have {list(usual.shape)}"
                )
            left_out.append(Rejected(key, f"{key}: its {name}: {record.blob.name or 'the list'} {why}"))
        return view.select(fits, left_out)

    def shapes(self, view: IndexView, sample: int, bucket: Bucket) -> Shapes:
        return {self.name: ((bucket.frames, *self._row.shape), self._row.dtype)}

    @contextmanager
    def open(self, record: Record, file: ByteSource | None = None) -> Iterator[OpenStream]:
        row, timeline = _Row.parse(record.layout), Timeline(np.empty(0), [])
        shape = (record.num_frames, *row.shape)
        if not record.blob.location:
            stored = StoredTensor(shape, row.dtype, 0, dense_strides(shape))
            yield OpenStream(
                timeline, partial(self._read, MemorySource(bytearray(record.blob.packets)), stored)
            )
            return
        with record.blob.open(file) as source:
            stored = _find(self.name, source)
            if (stored.shape, stored.dtype) != (shape, row.dtype):
                raise ChangedFileError.of(source.name)
            yield OpenStream(timeline, partial(self._read, source, stored))

    def _read(
        self, source: ByteSource, stored: StoredTensor, windows: Sequence[Window], slots: Sequence[Tensors]
    ) -> list[Tensors]:
        for window, slot in zip(windows, slots, strict=True):
            first, last = int(window.frames.min()), int(window.frames.max())
            span = read_tensor(source, stored.narrow(0, first, last - first + 1))
            # As bytes, since NumPy lacks some dtypes, and torch would start threads of its own.
            rows = span.view(last - first + 1, -1).view(torch.uint8).numpy()[window.frames - first]
            out = slot[self.name]
            buffers.copy_into(out, torch.from_numpy(rows).view(stored.dtype).view(out.shape))
        return list(slots)


def _usual_row(partners: Partners) -> tuple[_Row, np.ndarray]:
    """Of the shape that most have, in a dtype that holds them all; and by row of the index, who has it."""
    codes, layouts = partners.categories("layout")
    rows, counts = list(map(_Row.parse, layouts)), Counter[tuple[int, ...]]()
    for row, count in zip(rows, np.bincount(codes[codes >= 0]).tolist(), strict=True):
        counts[row.shape] += count
    shape = max(counts, key=counts.__getitem__, default=())
    dtypes = {row.dtype for row in rows if row.shape == shape}
    if len(dtypes) == 1:
        dtype = dtypes.pop()
    elif any(dtype.is_complex for dtype in dtypes):
        dtype = torch.complex128
    else:
        dtype = torch.float64 if any(dtype.is_floating_point for dtype in dtypes) else torch.int64
    return _Row(dtype, shape), np.isin(codes, [i for i, row in enumerate(rows) if row.shape == shape])


def _find(name: str, source: ByteSource) -> StoredTensor:
    """The file's only tensor, or the one that is named like the stream."""
    tensors = describe_tensors(source)
    if name not in tensors and len(tensors) != 1:
        held = ", ".join(list(tensors)[:10]) or "no tensors"
        raise ClipfeedError(f"{source.name}: it holds {held}; name the stream after one")
    stored = tensors[name] if name in tensors else next(iter(tensors.values()))
    if stored.refusal:
        raise ClipfeedError(f"{source.name}: {stored.refusal}")
    if not stored.shape or 0 in stored.shape:
        raise ClipfeedError(f"{source.name}: its shape is {list(stored.shape)}, so it has no rows of numbers")
    return stored


def _examine(name: str, source: ByteSource, verify: bool) -> Record:
    stored = _find(name, source)
    if verify:
        check_tensors(source, [stored])
    layout = str(_Row(stored.dtype, stored.shape[1:]))
    return Record(blob=Blob(content=sampled(source)), num_frames=stored.shape[0], layout=layout)


def _from_cell(cell: Any) -> Result | None:
    """A list of numbers has no file, so its record keeps the bytes. An empty place in it is NaN."""
    items = as_list(cell)
    if items is None or (len(items) == 1 and isinstance(items[0], str)):
        return None
    try:
        array = np.array(items)
        array = array.astype(np.float64) if array.dtype == object else array
    except (ValueError, TypeError, OverflowError):
        array = np.array("")
    if array.dtype.kind not in "biuf" or not array.size:
        return Rejection("unusable", "the list does not hold numbers in rows of one shape")
    layout, data = str(_Row(dtype_named(array.dtype.name), array.shape[1:])), array.tobytes()
    blob = Blob(packets=data, content=hashed([layout.encode(), data]))
    return Record(blob=blob, num_frames=len(array), layout=layout)
