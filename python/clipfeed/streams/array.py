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
from clipfeed.formats.blob import INLINE, Blob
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
from clipfeed.storage.source import ByteSource
from clipfeed.storage.wrappers import Keeping
from clipfeed.streams.base import AttachedReader, OpenStream, Shapes, StreamOptions, Tensors
from clipfeed.streams.fetching import RemoteMedia, RemoteStretch, Shown
from clipfeed.streams.video import steady_timeline


class _RowType(NamedTuple):
    """One row of an array. A record has it as its `layout`."""

    dtype: torch.dtype
    shape: tuple[int, ...]

    @classmethod
    def parse(cls, layout: str) -> "_RowType":
        dtype, shape = layout.split(" ", 1)
        return cls(dtype_named(dtype), tuple(json.loads(shape)))

    def __str__(self) -> str:
        return f"{str(self.dtype).removeprefix('torch.')} {list(self.shape)}"


class ArrayReader(AttachedReader):
    def __init__(self, view: IndexView, options: StreamOptions, name: str) -> None:
        super().__init__(view, options, name)
        self._row = _RowType.parse(view.streams[name].form or "float32 []")  # it has none without samples

    @classmethod
    def probe(cls, name: str) -> Probe:
        return Probe(f"array {name}", partial(_examine, name), [LATENT_SUFFIXES], _from_cell)

    @classmethod
    def fit(cls, view: IndexView, name: str, partners: Partners) -> IndexView:
        codes, layouts = partners.categories("layout")
        codes, types = view.pick(codes), list(map(_RowType.parse, layouts))
        rows, frames = view.pick(partners.values("num_frames", np.int64)), view.stored("num_frames", np.int64)
        usual = _usual(types, np.bincount(codes[rows == frames], minlength=len(types)).tolist())
        has_shape = np.array([each.shape == usual.shape for each in types], bool)
        fits, left_out = (rows == frames) & has_shape[codes], []
        for sample in np.flatnonzero(~fits).tolist():
            key, record = view.record(sample).key, partners.record(view.position(sample))
            why = f"has {rows[sample]:,} rows, but the video has {frames[sample]:,} frames"
            if rows[sample] == frames[sample]:
                own = list(_RowType.parse(record.layout).shape)
                why = f"has rows of {own}, but most have {list(usual.shape)}"
            left_out.append(Rejected(key, f"{key}: its {name}: {record.blob.name or 'the list'} {why}"))
        return view.select(fits, left_out).attach(name, view.streams[name]._replace(form=str(usual)))

    def shapes(self, view: IndexView, sample: int, bucket: Bucket) -> Shapes:
        return {self.name: ((bucket.frames, *self._row.shape), self._row.dtype)}

    def record(self, view: IndexView, sample: int) -> Record:
        return super().record(view, sample)._replace(fps=view.record(sample).fps)

    def remote(self, record: Record, shape: Bucket, windows: int, shown: Shown) -> RemoteMedia | None:
        if record.blob.is_in_place or record.blob.packing == INLINE:
            return None
        return _RemoteRows(record, windows * shape.frames / record.num_frames, self.name, shown)

    @contextmanager
    def open(self, record: Record, file: ByteSource | None = None) -> Iterator[OpenStream]:
        with record.blob.open(file) as source:
            stored = _as_indexed(record, self.name, source)
            yield OpenStream(Timeline(np.empty(0), []), partial(self._read, source, stored))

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


class _RemoteRows(RemoteStretch):
    """An array's header, and the rows that some windows take."""

    def __init__(self, record: Record, share: float, name: str, shown: Shown) -> None:
        super().__init__(record, share)
        self._record, self._name, self._shown = record, name, shown

    def _prepare(self, job: object) -> None:
        rows = list(self._shown(steady_timeline(self._record)))
        with self._record.blob.open(Keeping(self.file, self._first)) as source:
            stored = _as_indexed(self._record, self._name, source)
        window = stored.narrow(0, min(rows), max(rows) - min(rows) + 1)
        with self._record.blob.open(self.file) as source:
            source.fetch(window.offset, window.span)


def _usual(types: Sequence[_RowType], counts: Sequence[int]) -> _RowType:
    """The shape that most samples have, in a dtype that holds all of those."""
    by_shape = Counter[tuple[int, ...]]()
    for each, count in zip(types, counts, strict=True):
        by_shape[each.shape] += count
    shape = max(by_shape, key=by_shape.__getitem__, default=())
    dtypes = {each.dtype for each, count in zip(types, counts, strict=True) if count and each.shape == shape}
    if len(dtypes) == 1:
        return _RowType(dtypes.pop(), shape)
    if any(dtype.is_complex for dtype in dtypes):
        return _RowType(torch.complex128, shape)
    are_whole = not any(dtype.is_floating_point or dtype == torch.uint64 for dtype in dtypes)
    return _RowType(torch.int64 if are_whole else torch.float64, shape)


def _as_indexed(record: Record, name: str, source: ByteSource) -> StoredTensor:
    row = _RowType.parse(record.layout)
    shape = (record.num_frames, *row.shape)
    if record.blob.packing == INLINE:
        return StoredTensor(shape, row.dtype, 0, dense_strides(shape))
    stored = _find(name, source)
    if (stored.shape, stored.dtype) != (shape, row.dtype):
        raise ChangedFileError.of(source.name)
    return stored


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
    layout = str(_RowType(stored.dtype, stored.shape[1:]))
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
    layout, data = str(_RowType(dtype_named(array.dtype.name), array.shape[1:])), array.tobytes()
    blob = Blob(packing=INLINE, packets=data, content=hashed([layout.encode(), data]))
    return Record(blob=blob, num_frames=len(array), layout=layout)
