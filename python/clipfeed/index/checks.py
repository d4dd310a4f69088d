"""Checksums of the parts of an index, so that a large one is checked as it is read, and opens at once."""

import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from clipfeed._native import cache as native
from clipfeed.errors import ClipfeedError
from clipfeed.records import extras
from clipfeed.records.arrow import BINARY, TEXT, cell_bytes, columns_of

_STRIPE_ROWS = 1024
_NAMED = ("samples", "columns", "fingerprint", "former", "root")


class DamagedIndex(ClipfeedError):
    """An index whose bytes have changed, which is safe to replace."""


def check_columns(schema: Any, about: dict[str, Any], fields: list[Any]) -> None:
    """Raises `ValueError` unless it has the `fields`, and then the user's own columns."""
    own = [extras.PREFIX + column for column in about["columns"]]
    kinds = {pa.null(), pa.bool_(), pa.int64(), pa.float64(), TEXT, BINARY}
    if (
        list(schema)[: len(fields)] != fields
        or schema.names[len(fields) :] != own
        or set(schema.types) - kinds
    ):
        raise ValueError("its columns are not those of its version")


def checksum(about: dict[str, Any], batches: Iterable[Any]) -> int:
    """Of a whole index. It has three sums for each column, whatever the batches."""
    sums: dict[str, list[int]] = {}
    for batch in batches:
        for name, column in columns_of(batch).items():
            crcs = sums.setdefault(name, [0, 0, 0])
            for i, data in enumerate(cell_bytes(column, name.startswith(extras.PREFIX))):
                crcs[i] = zlib.crc32(data, crcs[i])
    return zlib.crc32(json.dumps([*(about.get(name) for name in _NAMED), list(sums.values())]).encode())


def checksums_of(batch: Any) -> list[list[int]]:
    """Those of a record batch's columns, and those of its stripes of rows."""
    stripes = [_stripe(batch, first) for first in range(0, len(batch), _STRIPE_ROWS)]
    return [[_checksum([column]) for column in batch.columns], list(map(_checksum, stripes))]


class Checks:
    """Each part is checked once."""

    def __init__(self, name: str, batches: Sequence[Any], checksums: Sequence[list[list[int]]]) -> None:
        """Raises `ValueError` unless there is a checksum for each part."""
        parts = [[batch.num_columns, -(-len(batch) // _STRIPE_ROWS)] for batch in batches]
        if parts != [list(map(len, each)) for each in checksums]:
            raise ValueError("it has other parts than its metadata lists")
        self._name, self._batches, self._checksums = name, batches, checksums
        self._columns: set[tuple[int, str]] = set()
        self._stripes: set[tuple[int, int]] = set()

    def column(self, number: int, name: str) -> None:
        if (number, name) not in self._columns:
            batch = self._batches[number]
            self._compare([batch[name]], self._checksums[number][0][batch.schema.get_field_index(name)])
            self._columns.add((number, name))

    def row(self, number: int, row: int) -> None:
        if (number, stripe := row // _STRIPE_ROWS) not in self._stripes:
            columns = _stripe(self._batches[number], stripe * _STRIPE_ROWS)
            self._compare(columns, self._checksums[number][1][stripe])
            self._stripes.add((number, stripe))

    def _compare(self, columns: Iterable[Any], stored: int) -> None:
        try:
            if _checksum(columns) != stored:
                raise ValueError("a checksum is wrong")
        except (ValueError, pa.ArrowException) as error:
            raise DamagedIndex(f"{self._name}: the index is damaged ({error}); build it again") from None


def _stripe(batch: Any, first: int) -> list[Any]:
    return list(batch.slice(first, _STRIPE_ROWS).columns)


def _checksum(columns: Iterable[Any]) -> int:
    parts = [np.frombuffer(part, np.uint8) for column in columns for part in cell_bytes(column, False)]
    return native.checksum(parts, 0) & 0xFFFFFFFF
