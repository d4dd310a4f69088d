"""The rows of an index that train, as the planner and the stream readers see them. No I/O."""

import json
import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clipfeed.errors import printable
from clipfeed.index.index import Index, Rejected, Row
from clipfeed.index.lists import Items, as_captions, as_list
from clipfeed.index.partners import Attached
from clipfeed.index.ranges import Extent, Ranges, count_frames
from clipfeed.index.windows import ChosenWindows
from clipfeed.properties import cached_property
from clipfeed.records import extras
from clipfeed.records.arrow import TEXT, cell_bytes, from_numpy, lengths, numbers
from clipfeed.records.record import Record
from clipfeed.sources.tables.columns import ROW_FIELDS, TEXT_COLUMNS, column_name

_SHAPES = dict.fromkeys(("num_frames", "width", "height"), np.int32) | dict.fromkeys(
    ("fps", "duration", "aspect"), np.float64
)


@dataclass(frozen=True, eq=False)
class IndexView:
    """A sample is a position in the view. Only this class knows which row of the index that is."""

    index: Index
    name: str = ""
    rows: NDArray[np.int32] | None = None  #: each sample's, rising; by default every row once
    ranges: Ranges | None = None
    in_frames: bool = False  #: whether the ranges are frame numbers
    counts: NDArray[np.int32] | None = None  #: by row of the index, how many ranges it lists
    #: The columns with an item for each range, each with the rows of the index in which it has a list.
    by_range: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    splits: tuple[NDArray[np.int32], list[str]] | None = None  #: by row of the index, if paths name them
    until: NDArray[np.float64] | None = None  #: each sample's last time that all its streams cover
    ended_by: NDArray[np.int16] | None = None  #: the place among the `streams` of the one that ends there
    #: For the streams that have a `start`, the second of its partner at which each sample begins.
    starts: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    boxes: NDArray[np.int32] | None = None  #: the left, top, width and height to keep of each sample
    extra_tokens: NDArray[np.int32] | None = None
    windows: ChosenWindows | None = None
    #: Columns from elsewhere than the index, as Arrow arrays with a cell for each sample.
    added: Mapping[str, Any] = field(default_factory=dict)
    captions: Mapping[str, float] = field(default_factory=dict)  #: the columns to draw from, with weights
    text_columns: tuple[str, ...] = TEXT_COLUMNS  #: those that the index may have taken as `text`
    filtered: int = 0  #: the samples that the user chose to do without
    left_out: tuple[Rejected, ...] = ()  #: beside those that the index rejected
    streams: Mapping[str, Attached] = field(default_factory=dict)  #: by their names in the batch
    claimed: frozenset[Rejected] = frozenset()  #: the files that the index rejected and that are partners
    unpaired: int = 0  #: the samples that were left out for lack of a partner

    def __len__(self) -> int:
        return len(self.index) if self.rows is None else len(self.rows)

    @cached_property
    def kind(self) -> str:
        """Latents have a shape of their own; videos and images take their bucket's."""
        return "latent" if len(self.index) and self.index._table[0].layout else "video"

    @cached_property
    def text_column(self) -> str:
        """The column that gave `text`, if the index has kept some of its cells."""
        return next((name for name in self.text_columns if name in self.index.columns), "")

    @property
    def features(self) -> dict[str, str]:
        """The streams that its source offers by name, with their kinds."""
        return dict(self.index._table.about.get("features", {}))

    def select(self, kept: NDArray[np.bool_], left_out: Iterable[Rejected] = ()) -> "IndexView":
        """Without the other samples, of which those that are `left_out` have a reason."""
        if kept.all():
            return self
        samples = np.flatnonzero(kept).astype(np.int32)
        return replace(
            self,
            rows=samples if self.rows is None else self.rows[samples],
            ranges=self.ranges and self.ranges.take(samples),
            until=None if self.until is None else self.until[samples],
            ended_by=None if self.ended_by is None else self.ended_by[samples],
            starts={name: seconds[samples] for name, seconds in self.starts.items()},
            boxes=None if self.boxes is None else self.boxes[samples],
            extra_tokens=None if self.extra_tokens is None else self.extra_tokens[samples],
            windows=self.windows and self.windows.take(samples),
            added={name: cells.take(from_numpy(samples)) for name, cells in self.added.items()},
            left_out=(*self.left_out, *left_out),
        )

    @property
    def rejected(self) -> list[Rejected]:
        """The samples that the index rejected."""
        return [item for item in self.index.rejected if item not in self.claimed]

    def pick(self, by_row: NDArray[Any]) -> NDArray[Any]:
        """Each sample's value, from one for each row of the index."""
        return by_row if self.rows is None else by_row[self.rows]

    def stored(self, name: str, dtype: Any) -> NDArray[Any]:
        """Each sample's number in a field of its whole file's record; for text and bytes, their length."""
        return self.pick(self.index._table.values(name, dtype))

    def of_sounds(self, measure: Callable[[Any], NDArray[np.int64]]) -> NDArray[np.int64]:
        """A number for the `sound` that each sample is heard with: its partner's, or else its video's.

        `measure` is given pieces of that column.
        """

        def measured(index: Index) -> NDArray[np.int64]:
            return np.concatenate([np.empty(0, np.int64), *map(measure, index._table.column("sound"))])

        by_row = measured(self.index)
        if partners := self.streams["audio"].partners:
            named = partners.values("size", np.int64) > 0
            by_row[named] = measured(partners.index)[named[partners.found]]
        return self.pick(by_row)

    def position(self, sample: int) -> int:
        """The sample's row in the index."""
        return self.index._resolve(sample) if self.rows is None else int(self.rows[sample])

    def record(self, sample: int) -> Record:
        """That of the whole file, under the sample's key. It lacks a `text` that is a list by range."""
        row = self.position(sample)
        record = self.index._table.record(row, "text" not in self.by_range or not self.by_range["text"][row])
        if self.boxes is not None:
            (left, top, width, height), across, down = (
                self.boxes[sample].tolist(),
                record.width,
                record.height,
            )
            region = left / across, top / down, (left + width) / across, (top + height) / down
            record = record._replace(region=region)
        return record._replace(key=self.ranges.key(sample, record.key)) if self.ranges else record

    def attach(self, name: str, attached: Attached) -> "IndexView":
        return replace(self, streams={**self.streams, name: attached})

    def files(self) -> Iterator[tuple["IndexView", NDArray[Any]]]:
        """For the video and each stream's partners: all such files, and each sample's among them or -1."""
        rows = self.pick(np.arange(len(self.index)))
        yield IndexView(self.index), rows
        for name in sorted(self.streams):
            if partners := self.streams[name].partners:
                yield IndexView(partners.index), partners.places(rows)

    @property
    def former(self) -> dict[str, Any]:
        """The `fingerprint` that an earlier release gave the same data, if it was wrong about some files."""
        return dict(self.index._table.about.get("former", {}))

    def keys(self) -> list[str]:
        """Those of all its records."""
        keys = [key for piece in self.column("key", whole_rows=True) for key in piece.to_pylist()]
        return list(map(self.ranges.key, range(len(keys)), keys)) if self.ranges else keys

    def extent(self, sample: int) -> Extent:
        until = math.inf if self.until is None else float(self.until[sample])
        if not self.ranges:
            return Extent(until=until)
        return Extent(float(self.ranges.start[sample]), float(self.ranges.end[sample]), self.in_frames, until)

    def row(self, sample: int) -> Row:
        """As users see it. A range has its own key, length and items of its row's lists."""
        position = self.position(sample)
        listed = [name for name, is_listed in self.by_range.items() if is_listed[position]]
        row = self.index._row(position, listed)
        for name, added in self.added.items():
            setattr(row, name, added[sample].as_py())
        if self.splits:
            row.split = self.splits[1][self.splits[0][position]]
        if not self.ranges:
            return row
        cells = vars(row) | {name: self._item(name, sample) for name in listed}
        frames = int(count_frames(row.num_frames, row.fps, self.extent(sample)))
        own = {"key": self.ranges.key(sample, row.key), "num_frames": frames}
        texts = (cells[x] for x in self._listed_texts if x in listed or as_captions(cells[x]))
        if isinstance(text := next(texts, cells["text"]), list):
            text = text[0] if text else ""
        return Row(
            **cells | own | {"duration": row.duration * frames / row.num_frames, "text": str(text or "")}
        )

    def resolve(self, written: str) -> str:
        """The name of a column. That of the captions stands for `text`."""
        known, name = [*ROW_FIELDS, "has_audio", *self.index.columns, *self.added], column_name(written)
        if self.splits:
            known.append("split")
        for spelling in (written, name):
            if spelling in known:
                return spelling
        if name in self.text_columns:
            return "text"
        raise ValueError(printable(f"{self.name}: there is no column {written!r}; it has {', '.join(known)}"))

    def column(self, name: str, whole_rows: bool = False) -> Iterator[Any]:
        """Each sample's cell, as `row` has it unless `whole_rows`, in Arrow arrays."""
        if name in self.added:
            yield self.added[name]
            return
        if name in _SHAPES and not whole_rows:
            yield from_numpy(self.shapes()[name].astype(np.int64 if _SHAPES[name] is np.int32 else float))
            return
        yield from self._by_sample(self._pieces(name), None if whole_rows else name)

    def _by_sample(self, pieces: Iterable[Any], name: str | None = None) -> Iterator[Any]:
        """From pieces of a column of the index. With its `name`, a range gets its own item of a list."""
        row = sample = 0
        for piece in pieces:
            first, row = row, row + len(piece)
            if self.rows is not None:
                end = int(self.rows.searchsorted(np.int32(row)))
                if name and name in self.by_range:
                    piece = self._items_of(name, piece, first, range(sample, end))
                else:
                    piece = piece.take(from_numpy(self.rows[sample:end] - first))
            sample += len(piece)
            yield piece

    def shapes(self) -> Mapping[str, NDArray[Any]]:
        """One value for each sample. They are read when they are asked for, to spare memory."""
        return _Shapes(self)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What a stored state must know of it beside the index's fingerprint. A whole index needs nothing."""
        found: dict[str, Any] = {}
        if self.rows is not None:
            found["the choice of rows"] = f"{len(self)} with checksum {_crc([self.rows])}"
        if self.ranges:
            found["the choice of ranges"] = f"checksum {_crc([*self.ranges[:3], bytes([self.in_frames])])}"
        if self.windows:
            found["the windows"] = (
                f"checksum {_crc([*self.windows[:4], repr(self.windows.resampling).encode()])}"
            )
        for name, values in (("the boxes", self.boxes), ("the extra tokens", self.extra_tokens)):
            if values is not None:
                found[name] = f"checksum {_crc([np.ascontiguousarray(values)])}"
        for name, attached in self.streams.items():
            partners = attached.partners
            files = [partners.digest(slice(None) if self.rows is None else self.rows)] if partners else []
            if name in self.starts:
                files.append(_crc([self.starts[name]]))
            found["audio" if name == "audio" else f"the stream {name}"] = [*attached.settings, *files]
        own = [name for name in (*self.captions, *self._listed_texts) if name in self.index.columns]
        if self.captions or own:
            pieces = (x for name in own for x in self.index._table.column(extras.PREFIX + name))
            found["captions"] = [dict(self.captions), _crc_of_cells(pieces)]
        return found

    def digests(self) -> dict[str, int]:
        """Enough to say why the fingerprint has changed. It leaves out the captions, which are large."""

        def digest(*names: str) -> int:
            table = self.index._table
            if self.rows is None:
                return _crc(x for name in names for x in table.raw(name))
            return zlib.crc32(str([_crc_of_cells(self._by_sample(table.column(x))) for x in names]).encode())

        return {
            "samples": len(self),
            "keys": _crc(self.ranges[:2] if self.ranges else (), digest("key")),
            "files": digest("num_frames", "width", "height", "fps", "aspect", "size", "layout"),
        }

    @cached_property
    def _listed_texts(self) -> list[str]:
        """The index keeps a list of captions as a column, and takes only its first as `text`."""
        return [x for x in self.text_columns if x in self.index.columns and self.counts is not None]

    def _pieces(self, name: str) -> Iterator[Any]:
        table = self.index._table
        if name == "split" and self.splits:
            return iter([pa.array(self.splits[1], TEXT).take(from_numpy(self.splits[0]))])
        if name == "has_audio" and name not in self.index.columns:
            return map(_has_audio, table.column("sound"), table.column("header_size"))
        return table.column(name if name in ROW_FIELDS else extras.PREFIX + name)

    def _items_of(self, name: str, cells: Any, first: int, samples: range) -> Any:
        """`cells` are those of the index's rows from the `first` on."""
        assert self.ranges and self.rows is not None
        values, is_listed = extras.values_of(cells), self.by_range[name][first:]
        rows, items = ((x[samples.start : samples.stop]).tolist() for x in (self.rows, self.ranges.item))
        lists = {row: as_list(values[row - first]) for row in set(rows) if is_listed[row - first]}
        return extras.typed(
            [
                x[item] if (x := lists.get(row)) else values[row - first]
                for row, item in zip(rows, items, strict=True)
            ]
        )

    def _item(self, name: str, sample: int) -> Any:
        assert self.ranges
        if name not in self._items:
            self._items[name] = Items(partial(self._list_at, name))
        return self._items[name].get(self.position(sample), int(self.ranges.item[sample]))

    def _list_at(self, name: str, row: int) -> memoryview:
        text = self.index._table.text_at(name if name == "text" else extras.PREFIX + name, row)
        # A column of mixed types holds text in JSON's quotes.
        return memoryview(json.loads(bytes(text)).encode()) if bytes(text[:1]) == b'"' else text

    @cached_property
    def _items(self) -> dict[str, Items]:
        return {}


class _Shapes(Mapping[str, NDArray[Any]]):
    def __init__(self, view: IndexView) -> None:
        self._view = view

    def __getitem__(self, name: str) -> NDArray[Any]:
        view = self._view
        if name == "bucket" and view.windows:
            return np.stack([view.windows.width, view.windows.height, view.windows.length])
        if name == "extra_tokens" and view.extra_tokens is not None:
            return view.extra_tokens
        if view.boxes is not None and name in ("width", "height", "aspect"):
            return self._of_boxes(name, *view.boxes[:, 2:].T)
        if name not in ("num_frames", "duration") or (not view.ranges and view.until is None):
            return self._stored(name)
        extent = Extent(*view.ranges[:2], view.in_frames) if view.ranges else Extent()  # type: ignore[arg-type]
        if view.until is not None:
            extent = extent._replace(until=view.until)  # type: ignore[arg-type]
        whole = self._stored("num_frames")
        frames: NDArray[Any] = count_frames(whole, self._stored("fps"), extent)
        return frames if name == "num_frames" else self._stored(name) * (frames / whole)

    def __iter__(self) -> Iterator[str]:
        return iter(_SHAPES)

    def __len__(self) -> int:
        return len(_SHAPES)

    def _of_boxes(self, name: str, width: NDArray[Any], height: NDArray[Any]) -> NDArray[Any]:
        if name != "aspect":
            return np.ascontiguousarray(width if name == "width" else height)
        narrowing = width / self._stored("width") / (height / self._stored("height"))
        return np.asarray(self._stored(name) * narrowing)

    def _stored(self, name: str) -> NDArray[Any]:
        return self._view.stored(name, _SHAPES[name])


def _has_audio(sound: Any, header_size: Any) -> Any:
    """Unknown where the file was not examined in full."""
    return pa.array(lengths(sound) > 0, mask=numbers(header_size) == 0)


def _crc(parts: Iterable[Any], first: int = 0) -> int:
    return reduce(lambda crc, part: zlib.crc32(part, crc), parts, first)


def _crc_of_cells(pieces: Iterable[Any]) -> int:
    """It does not depend on where the pieces end."""
    crcs = [0, 0, 0]
    for piece in pieces:
        for i, data in enumerate(cell_bytes(piece, True)):
            crcs[i] = zlib.crc32(data, crcs[i])
    return zlib.crc32(str(crcs).encode())
