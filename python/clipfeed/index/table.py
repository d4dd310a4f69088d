"""The records of an index, in record batches: those of the samples, and then those of the rejected."""

import bisect
import copy
import hashlib
import itertools
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clipfeed.formats.blob import Blob
from clipfeed.index.checks import Checks
from clipfeed.index.secrets import Secrets, in_cell, in_column
from clipfeed.records import extras
from clipfeed.records.arrow import (
    BINARY,
    PATHS,
    RECORDS,
    TEXT,
    Columns,
    array_of,
    batch_of,
    characters,
    columns_of,
    lengths,
    numbers,
    paths_in,
)
from clipfeed.records.record import Record, Rejection
from clipfeed.storage.urls import join, parent, plain_path

_FINGERPRINTED = ("key", "text", "num_frames", "width", "height", "fps", "aspect", "size", "layout")
_Reader = Callable[[int], Any]


class _Readers(NamedTuple):
    """Each gives a cell of one batch."""

    fields: dict[str, _Reader]
    blob: list[_Reader]
    probed: list[_Reader]  #: those of a record's fields that follow its blob
    extra: dict[str, _Reader]

    @classmethod
    def of(cls, columns: Columns) -> "_Readers":
        fields = {name: _field_reader(name, columns[name]) for name in RECORDS.names}
        probed = [fields[name] for name in Record._fields[3:] if name in fields]
        extra = {name: _extra_reader(column) for name, column in extras.among(columns).items()}
        return cls(fields, [fields[name] for name in Blob._fields], probed, extra)


class IndexTable:
    def __init__(
        self, batch: Callable[[int], Any], sizes: Sequence[int], about: dict[str, Any], version: int
    ) -> None:
        """`batch` has the columns of the latest version, whatever the `version` of its file."""
        self._stored, self._starts = batch, [0, *itertools.accumulate(sizes)]
        self.about, self.version, self.length = about, version, self._starts[-1]
        self.descriptor: int | None = None  #: of its file, which it keeps even if that is replaced
        self.unmap: Callable[[], None] = lambda: None  #: gives back the file's pages that have been read
        self.moved: tuple[str, str] | None = None  #: the folder that the data has left, and where it is now
        self.secrets: Secrets | None = None  #: if it was stored without some
        self.checks: Checks | None = None  #: unless it has been checked whole
        self._texts: dict[tuple[int, str], tuple[Any, memoryview]] = {}
        self._readers: dict[int, _Readers] = {}

    def relocated(self, moved: tuple[str, str] | None) -> "IndexTable":
        table = copy.copy(self)
        table.moved, table._original = moved, self  # type: ignore[attr-defined]  # which owns the descriptor
        return table

    def batch(self, number: int) -> Any:
        stored = self._stored(number)
        if not (self.checks or self.moved or self.secrets):
            return stored
        return batch_of({name: self._column(name, number) for name in stored.schema.names})

    def batches(self, rejected: bool = True) -> Iterator[Any]:
        return self._each(self.batch, rejected)

    def column(self, name: str) -> Iterator[Any]:
        """A field or an extra column of the samples, in pieces."""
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

    def __getitem__(self, i: int) -> Record:
        return self.record(i)

    def record(self, i: int, with_text: bool = True) -> Record:
        readers, row = self._find(i)
        blob = Blob._make([read(row) for read in readers.blob])
        key, text = readers.fields["key"](row), readers.fields["text"](row) if with_text else ""
        record = Record(key, text, blob, *[read(row) for read in readers.probed])
        if not (self.moved or self.secrets):
            return record
        blob = blob._replace(location=self._follow(blob.location))
        return record._replace(blob=blob, embeddings=self._follow(record.embeddings))

    def rejection(self, i: int) -> Rejection:
        record, (code, reason) = self[i], self.cells(i, ["code", "reason"])
        return Rejection(code, reason, record.blob, record.key, may_pass=not record.blob.signature)

    def rejections(self) -> Iterator[Rejection]:
        return map(self.rejection, range(self.about["samples"], self.length))

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(self.length))

    def cells(self, i: int, fields: Sequence[str]) -> list[Any]:
        readers, row = self._find(i)
        return [readers.fields[name](row) for name in fields]

    def text_at(self, name: str, i: int) -> memoryview:
        """The bytes of a cell, which are not copied."""
        number = bisect.bisect(self._starts, i) - 1
        if (number, name) not in self._texts:
            column = self._column(name, number)
            self._texts[number, name] = numbers(column).data, memoryview(column.buffers()[2] or b"")
        (ends, text), row = self._texts[number, name], i - self._starts[number]
        return text[ends[row] : ends[row + 1]]

    def extra(self, i: int, without: Collection[str] = ()) -> dict[str, Any]:
        """The cells of the columns that it is to do `without` are None."""
        readers, row = self._find(i)
        cells = {name: None if name in without else read(row) for name, read in readers.extra.items()}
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
        return [(0, None), *self.about.get("folders", ())]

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

    def _find(self, i: int) -> tuple[_Readers, int]:
        number = bisect.bisect(self._starts, i) - 1
        if self.checks:
            self.checks.row(number, i - self._starts[number])
        if number not in self._readers:
            self._readers[number] = _Readers.of(columns_of(self._stored(number)))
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


def _field_reader(name: str, column: Any) -> _Reader:
    """Straight from Arrow's buffers, which is quicker than through its scalars."""
    items: Any = numbers(column).data  # gives Python's numbers
    if column.type not in (TEXT, BINARY):
        return items.__getitem__  # type: ignore[no-any-return]
    text = memoryview(column.buffers()[2] or b"")
    if column.type == BINARY and name not in PATHS:
        return lambda i: bytes(text[items[i] : items[i + 1]])
    return lambda i: str(text[items[i] : items[i + 1]], "utf-8", "surrogateescape")


def _extra_reader(column: Any) -> _Reader:
    if column.type == BINARY:
        return lambda i: json.loads(column[i].as_py() or "null")
    return lambda i: column[i].as_py()
