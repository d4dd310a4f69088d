"""Poses, actions and other numbers that have a row for each frame of their video, or a rate of their own."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from clipfeed import buffers
from clipfeed._native.plan import RANGE_SLACK
from clipfeed.errors import ChangedFileError, ClipfeedError, VideoError
from clipfeed.formats.blob import INLINE, Blob
from clipfeed.formats.tensors import StoredTensor, describe_tensors, read_tensor
from clipfeed.formats.tensors.stored import dense_strides, dtype_named
from clipfeed.index.index import Rejected
from clipfeed.index.lists import as_list
from clipfeed.index.partners import Partners
from clipfeed.index.view import IndexView
from clipfeed.media.writer import as_array
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window
from clipfeed.records.content import hashed, sampled
from clipfeed.records.latents import LATENT_SUFFIXES
from clipfeed.records.probing import Probe, check_tensors
from clipfeed.records.record import Placing, Record, Rejection, Result
from clipfeed.storage.source import ByteSource
from clipfeed.storage.wrappers import Keeping
from clipfeed.streams.base import OpenStream, Shapes, StreamOptions, Tensors
from clipfeed.streams.fetching import RemoteMedia, RemoteStretch, Shown
from clipfeed.streams.partner import PartnerReader, beginnings, kept_within

_NO_TIMES = Timeline(np.empty(0), [])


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


class ArrayReader(PartnerReader):
    def __init__(self, view: IndexView, options: StreamOptions, name: str) -> None:
        super().__init__(view, options, name)
        self._row = _RowType.parse(view.streams[name].form or "float32 []")  # it has none without partners
        self._layout = str(self._row)

    @classmethod
    def probe(cls, name: str) -> Probe:
        return Probe(f"array {name}", partial(_examine, name), [LATENT_SUFFIXES], _from_cell)

    @classmethod
    def fit(cls, view: IndexView, name: str, partners: Partners) -> IndexView:
        codes, layouts = partners.categories("layout")
        codes, types = view.pick(codes), list(map(_RowType.parse, layouts))
        rows, frames = view.pick(partners.values("num_frames", np.int64)), view.stored("num_frames", np.int64)
        rate, is_there = view.streams[name].stream.rate, codes >= 0
        is_timed = bool(rate) or name in view.starts
        has_length = (rows == frames) | is_timed | (view.pick(partners.values("span_frames", np.int64)) > 0)
        usual = _usual(types, np.bincount(codes[has_length & is_there], minlength=len(types)).tolist())
        has_shape = np.array([*(each.shape == usual.shape for each in types), True])
        fits, left_out = ~is_there | (has_length & has_shape[codes]), []
        for sample in np.flatnonzero(~fits).tolist():
            key, record = view.record(sample).key, partners.record(view.position(sample))
            why = f"has {rows[sample]:,} rows, but the video has {frames[sample]:,} frames"
            if has_length[sample]:
                own = list(_RowType.parse(record.layout).shape)
                why = f"has rows of {own}, but most have {list(usual.shape)}"
            left_out.append(Rejected(key, f"{key}: its {name}: {record.blob.name or 'the list'} {why}"))
        if is_timed:
            view = kept_within(view, name, rows / rate if rate else _seconds(view, name, rows), is_there)
        form = str(usual) if is_there.any() else None
        return view.select(fits, left_out).attach(name, view.streams[name]._replace(form=form))

    def shapes(self, view: IndexView, sample: int, bucket: Bucket) -> Shapes:
        return {self.name: ((self.length(bucket), *self._row.shape), self._row.dtype)}

    def remote(self, record: Record, shape: Bucket, windows: int, shown: Shown) -> RemoteMedia | None:
        if record.blob.is_in_place or record.blob.packing == INLINE:
            return None
        return _RemoteRows(record, windows * self.length(shape) / record.num_frames, self.name, shown)

    @contextmanager
    def open(self, record: Record, file: ByteSource | None = None) -> Iterator[OpenStream]:
        if (
            record.blob.packing == INLINE
            and record.layout == self._layout
            and self.options.device.type == "cpu"
        ):
            yield OpenStream(_NO_TIMES, partial(self._copy, record))
            return
        with record.blob.open(file) as source:
            stored = _as_indexed(record, self.name, source)
            yield OpenStream(_NO_TIMES, partial(self._read, record, source, stored))

    def _paired(self, own: Record, video: Record, view: IndexView, sample: int) -> Record:
        start = own.placing.start
        if start is None or self.stream.rate:
            return own
        extent = view.extent(sample)
        first = _first_row(start, 0 if extent.in_frames else max(0, extent.start), video.fps)
        return own._replace(placing=Placing(True, int(first), None, own.placing.steady_fps))

    def _rows(self, record: Record, window: Window) -> NDArray[np.int64]:
        rows = self.frames_at(record, _NO_TIMES, window)
        if max(rows) >= record.num_frames:  # the index cannot foresee it where the frame rate varies
            raise VideoError(f"{record.key}: its {self.name} has too few rows after its start")
        return np.array(rows)

    def _copy(self, record: Record, windows: Sequence[Window], slots: Sequence[Tensors]) -> list[Tensors]:
        """Of rows that the record holds in the batch's own dtype."""
        for window, slot in zip(windows, slots, strict=True):
            out = as_array(slot[self.name])
            out[:] = np.frombuffer(record.blob.packets, out.dtype).reshape(-1, *self._row.shape)[
                self._rows(record, window)
            ]
        return list(slots)

    def _read(
        self,
        record: Record,
        source: ByteSource,
        stored: StoredTensor,
        windows: Sequence[Window],
        slots: Sequence[Tensors],
    ) -> list[Tensors]:
        for window, slot in zip(windows, slots, strict=True):
            wanted = self._rows(record, window)
            first, last = int(wanted.min()), int(wanted.max())
            span = read_tensor(source, stored.narrow(0, first, last - first + 1))
            # As bytes, since NumPy lacks some dtypes, and torch would start threads of its own.
            rows = span.view(last - first + 1, -1).view(torch.uint8).numpy()[wanted - first]
            out = slot[self.name]
            buffers.copy_into(out, torch.from_numpy(rows).view(stored.dtype).view(out.shape))
        return list(slots)


def _first_row(start: Any, beginning: Any, fps: Any) -> Any:
    """The row that goes with the first frame of a sample, which may come a little after its beginning."""
    return np.rint((start - beginning) * fps + np.ceil((beginning - RANGE_SLACK) * fps))


def _seconds(view: IndexView, name: str, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """How long arrays last that have a row for each frame, once their starts are rounded to a row."""
    fps, starts = np.maximum(view.stored("fps", np.float64), 1e-9), view.starts[name]
    beginning = beginnings(view)
    shift = _first_row(starts, beginning, fps) - _first_row(beginning, beginning, fps)
    seconds: NDArray[np.float64] = (rows - shift) / fps + starts - beginning
    return seconds


class _RemoteRows(RemoteStretch):
    """An array's header, and the rows that some windows take."""

    def __init__(self, record: Record, share: float, name: str, shown: Shown) -> None:
        super().__init__(record, share)
        self._record, self._name, self._shown = record, name, shown

    def _prepare(self, job: object) -> None:
        rows = [min(row, self._record.num_frames - 1) for row in self._shown(_NO_TIMES)]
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
    items = cell if isinstance(cell, np.ndarray) else as_list(cell)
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
