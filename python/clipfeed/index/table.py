"""The records of an index, in record batches: those of the samples, and then those of the rejected."""

import bisect
import copy
import hashlib
import itertools
import json
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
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
    cell_bytes,
    characters,
    columns_of,
    lengths,
    numbers,
    paths_in,
)
from clipfeed.index.checks import Checks
from clipfeed.index.record import Record
from clipfeed.index.secrets import Secrets, in_cell, in_column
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
        self.secrets: Secrets | None = None  #: if it was stored without some
        self.checks: Checks | None = None  #: none in a file of an earlier release, which is checked whole
        self._texts: dict[tuple[int, str], tuple[Any, memoryview]] = {}
        self._readers: dict[int, tuple[list[_Reader], dict[str, _Reader]]] = {}

    def relocated(self, moved: tuple[str, str] | None) -> "IndexTable":
        table = copy.copy(self)
        table.moved, table._original = moved, self  # type: ignore[attr-defined]  # which owns the descriptor
        return table

    def batch(self, number: int) -> Any:
        """With the columns of the latest version."""
        stored = self._stored(number)
        if self.version > 1 and not (self.checks or self.moved or self.secrets):
            return stored
        if self.version > 1:
            return batch_of({name: self._column(name, number) for name in stored.schema.names})
        columns = columns_of(stored)
        own = dict.fromkeys(self.about["columns"], pa.nulls(len(stored))) | extras.from_json(columns["extra"])
        blank = {
            x: array_of(x, [y] * len(stored)) for x, y in Record._field_defaults.items() if x not in columns
        }
        columns |= blank | {extras.PREFIX + name: own[name] for name in self.about["columns"]}
        del columns["extra"]
        return batch_of(columns | {name: self._column(name, number) for name in PATHS})

    def batches(self, rejected: bool = True) -> Iterator[Any]:
        return self._each(self.batch, rejected)

    def column(self, name: str) -> Iterator[Any]:
        """A field or an extra column of the samples, in pieces."""
        if self.version == 1 and name not in RECORDS.names[:19]:
            return (batch[name] for batch in self.batches(rejected=False))
        return self._each(partial(self._column, name), False)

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
        return self.record(i)

    def record(self, i: int, with_text: bool = True) -> Record:
        (fields, _), row = self._find(i)
        fields = fields if with_text else [fields[0], lambda _: "", *fields[2:]]
        record = Record(*[read(row) for read in fields])
        if self.moved or self.secrets:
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

    def text_at(self, name: str, i: int) -> memoryview:
        """The bytes of a cell, which are not copied."""
        number = bisect.bisect(self._starts, i) - 1
        if (number, name) not in self._texts:
            column = self.batch(number)[name] if self.version == 1 else self._column(name, number)
            self._texts[number, name] = numbers(column).data, memoryview(column.buffers()[2] or b"")
        (ends, text), row = self._texts[number, name], i - self._starts[number]
        return text[ends[row] : ends[row + 1]]

    def extra(self, i: int, without: Collection[str] = ()) -> dict[str, Any]:
        """The cells of the columns that it is to do `without` are None."""
        (fields, own), row = self._find(i)
        if self.version == 1:
            return dict.fromkeys(self.about["columns"]) | dict(json.loads(fields[2](row) or "{}"))
        cells = {name: None if name in without else read(row) for name, read in own.items()}
        if self.secrets:
            return {name: _revealed(self.secrets, cell) for name, cell in cells.items()}
        return cells

    def folder(self, i: int) -> str | None:
        """Where the paths of a sample's manifest start. Empty if unknown; None if it has no manifest."""
        runs = self._folders()
        folder = runs[bisect.bisect(runs, i, key=lambda run: run[0]) - 1][1]
        if folder and self.secrets:
            folder = self.secrets.reveal(folder)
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

    def _column(self, name: str, number: int) -> Any:
        if self.checks:
            self.checks.column(number, name)
        column = self._stored(number)[name]
        if name in PATHS and (self.moved or self.secrets):
            return array_of(name, list(map(self._follow, paths_in(column))))
        if name.startswith(extras.PREFIX) and self.secrets:
            return in_column(self.secrets.reveal, column)
        return column

    def _find(self, i: int) -> tuple[tuple[list[_Reader], dict[str, _Reader]], int]:
        number = bisect.bisect(self._starts, i) - 1
        if self.checks:
            self.checks.row(number, i - self._starts[number])
        if number not in self._readers:
            columns = columns_of(self._stored(number))
            self._readers[number] = (
                [_field_reader(columns.get(name), blank) for name, blank in Record._field_defaults.items()],
                {name: _extra_reader(column) for name, column in extras.among(columns).items()},
            )
        return self._readers[number], i - self._starts[number]

    def _follow(self, location: str) -> str:
        location = self.secrets.reveal(location) if self.secrets else location
        if not self.moved or not location.startswith(self.moved[0]) or not location:
            return location
        return join(self.moved[1], plain_path(location)[len(plain_path(self.moved[0])) :])


def _revealed(secrets: Secrets, cell: Any) -> Any:
    if isinstance(cell, list | dict):
        return json.loads(in_cell(secrets.reveal, json.dumps(cell)))
    return in_cell(secrets.reveal, cell) if isinstance(cell, str) else cell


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
