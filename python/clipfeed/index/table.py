"""The records of an index, in record batches: those of the samples, and then those of the rejected."""

import bisect
import copy
import hashlib
import itertools
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from clipfeed.index import extras
from clipfeed.index.arrays import (
    BINARY,
    PATHS,
    RECORDS,
    TEXT,
    array_of,
    batch_of,
    characters,
    columns_of,
    lengths,
    numbers,
    paths_in,
)
from clipfeed.index.record import Record
from clipfeed.storage.urls import join, parent, plain_path

_FINGERPRINTED = ("key", "text", "num_frames", "width", "height", "fps", "aspect", "size", "layout")
_Reader = Callable[[int], Any]


class IndexTable:
    def __init__(
        self, batch: Callable[[int], Any], sizes: Sequence[int], about: dict[str, Any], version: int
    ) -> None:
        self._stored, self._starts = batch, [0, *itertools.accumulate(sizes)]
        self.about, self.version, self.length = about, version, self._starts[-1]
        self.descriptor: int | None = None  #: of its file, which it keeps even if that is replaced
        self.unmap: Callable[[], None] = lambda: None  #: gives back the file's pages that have been read
        self.moved: tuple[str, str] | None = None  #: the folder that the data has left, and where it is now
        self._readers: dict[int, tuple[list[_Reader], dict[str, _Reader]]] = {}

    def relocated(self, moved: tuple[str, str] | None) -> "IndexTable":
        table = copy.copy(self)
        table.moved, table._original = moved, self  # type: ignore[attr-defined]  # which owns the descriptor
        return table

    def batch(self, number: int) -> Any:
        """With the columns of the latest version."""
        stored = self._stored(number)
        if self.version > 1 and not self.moved:
            return stored
        columns = columns_of(stored)
        if self.version == 1:
            own = dict.fromkeys(self.about["columns"], pa.nulls(len(stored))) | extras.from_json(
                columns["extra"]
            )
            blank = {
                x: array_of(x, [y] * len(stored))
                for x, y in Record._field_defaults.items()
                if x not in columns
            }
            columns |= blank | {extras.PREFIX + name: own[name] for name in self.about["columns"]}
            del columns["extra"]
        for name in PATHS if self.moved else ():
            columns[name] = array_of(name, list(map(self._follow, paths_in(columns[name]))))
        return batch_of(columns)

    def batches(self, rejected: bool = True) -> Iterator[Any]:
        return self._each(self.batch, rejected)

    def column(self, name: str) -> Iterator[Any]:
        """A field or an extra column of the samples, in pieces."""
        as_stored = name in RECORDS.names[:19] and not (self.moved and name in PATHS)
        return (batch[name] for batch in self._each(self._stored if as_stored else self.batch, False))

    def values(self, name: str, dtype: DTypeLike) -> NDArray[Any]:
        """A field's number for each sample, or the length of its string."""
        found, start = np.empty(self.about["samples"], dtype), 0
        for piece in self.column(name):
            found[start : (start := start + len(piece))] = (
                lengths(piece) if piece.type in (TEXT, BINARY) else numbers(piece)
            )
        return found

    def raw(self, name: str) -> Iterator[Any]:
        """The samples' bytes of a field, as docs/formats.md defines them, whatever the batches."""
        if RECORDS.field(name).type != TEXT:
            yield from map(numbers, self.column(name))
            return
        yield (ends := np.zeros(1, np.int64))
        for piece in self.column(name):
            yield (ends := ends[-1] + lengths(piece).cumsum())
        yield from map(characters, self.column(name))

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for name in _FINGERPRINTED:
            for data in self.raw(name):
                digest.update(data)
        return digest.hexdigest()

    def column_checksums(self) -> list[list[int]]:
        """For each column: of which cells are missing, of its numbers or lengths, and of its text."""
        sums: dict[str, list[int]] = {}
        for batch in self._each(self._stored, True):
            for name, column in columns_of(batch).items():
                crcs = sums.setdefault(name, [0, 0, 0])
                for i, data in enumerate(cell_bytes(column, name.startswith(extras.PREFIX))):
                    crcs[i] = zlib.crc32(data, crcs[i])
        return list(sums.values())

    def __getitem__(self, i: int) -> Record:
        (fields, _), row = self._find(i)
        record = Record(*[read(row) for read in fields])
        if self.moved:
            return record._replace(
                location=self._follow(record.location), embeddings=self._follow(record.embeddings)
            )
        return record

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(self.length))

    def cells(self, i: int, fields: Sequence[int]) -> list[Any]:
        """Some fields of a record, by their numbers."""
        (readers, _), row = self._find(i)
        return [readers[field](row) for field in fields]

    def extra(self, i: int) -> dict[str, Any]:
        (fields, own), row = self._find(i)
        if self.version == 1:
            return dict.fromkeys(self.about["columns"]) | dict(json.loads(fields[2](row) or "{}"))
        return {name: read(row) for name, read in own.items()}

    def folder(self, i: int) -> str | None:
        """Where the paths of a sample's manifest start. Empty if unknown; None if it has no manifest."""
        runs = self._folders()
        folder = runs[bisect.bisect(runs, i, key=lambda run: run[0]) - 1][1]
        return parent(self._follow(join(folder, "_"))) if folder and self.moved else folder

    def unlisted(self, unknown: bool) -> NDArray[np.bool_]:
        """The samples that were found in a folder or shard."""
        starts, folders = zip(*self._folders(), strict=True)
        free = [folder is None or (unknown and not folder) for folder in folders]
        return np.repeat(free, np.diff([*starts, self.about["samples"]]))

    def _folders(self) -> list[tuple[int, str | None]]:
        return [(0, "" if self.version == 1 else None), *self.about.get("folders", ())]

    def _each(self, batch: Callable[[int], Any], rejected: bool) -> Iterator[Any]:
        end = self.length if rejected else self.about["samples"]
        for number in range(bisect.bisect_left(self._starts, end)):
            yield batch(number)
            self.unmap()

    def _find(self, i: int) -> tuple[tuple[list[_Reader], dict[str, _Reader]], int]:
        number = bisect.bisect(self._starts, i) - 1
        if number not in self._readers:
            columns = columns_of(self._stored(number))
            self._readers[number] = (
                [_field_reader(columns.get(name), blank) for name, blank in Record._field_defaults.items()],
                {name: _extra_reader(column) for name, column in extras.among(columns).items()},
            )
        return self._readers[number], i - self._starts[number]

    def _follow(self, location: str) -> str:
        if not self.moved or not location.startswith(self.moved[0]) or not location:
            return location
        return join(self.moved[1], plain_path(location)[len(plain_path(self.moved[0])) :])


def cell_bytes(column: Any, nullable: bool) -> list[Any]:
    if column.type == pa.null():
        return []
    present: Any = b""
    if nullable or column.null_count:
        validity = column.buffers()[0] if column.null_count else None
        bits = validity and pa.Array.from_buffers(
            pa.bool_(), len(column), [None, validity], offset=column.offset
        )
        present = numbers(bits) if validity else np.ones(len(column), bool)
    if column.type in (TEXT, BINARY):
        return [present, lengths(column), characters(column)]
    values = numbers(column)
    return [present, np.where(present, values, values.dtype.type(0)) if column.null_count else values]


def _field_reader(column: Any, blank: Any) -> _Reader:
    """Straight from Arrow's buffers, which is quicker than through its scalars."""
    if column is None:
        return lambda _: blank
    items: Any = numbers(column).data  # gives Python's numbers
    if not isinstance(blank, str | bytes):
        return items.__getitem__  # type: ignore[no-any-return]
    text = memoryview(column.buffers()[2] or b"")
    if isinstance(blank, bytes):
        return lambda i: bytes(text[items[i] : items[i + 1]])
    return lambda i: str(text[items[i] : items[i + 1]], "utf-8", "surrogateescape")


def _extra_reader(column: Any) -> _Reader:
    if column.type == BINARY:
        return lambda i: json.loads(column[i].as_py() or "null")
    return lambda i: column[i].as_py()
