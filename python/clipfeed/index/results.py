"""The records that jobs have given, by their signatures. They stay in the files that hold them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from clipfeed.index import migrate
from clipfeed.index.multimap import Multimap
from clipfeed.index.table import IndexTable
from clipfeed.records import extras
from clipfeed.records.arrow import (
    BATCH_ROWS,
    PATHS,
    RECORDS,
    Columns,
    Numbers,
    batch_of,
    characters,
    columns_of,
    from_numpy,
    numbers,
)

_BATCH_BYTES = 64 << 20
_PROBED = [name for name in RECORDS.names if name not in ("key", "text", *PATHS)]


class Results:
    """A record's place has its batch's number in the high half, and its row in the low."""

    def __init__(self) -> None:
        self._batches: list[Callable[[], Any]] = []
        self._places = Multimap()
        self.count, self.find = self._places.count, self._places.find
        self.rows_at_once = BATCH_ROWS  #: fewer where packet tables are large

    def hold(self, batch: Callable[[], Any], length: int) -> Numbers:
        """The places of a batch's records."""
        self._batches.append(batch)
        return np.arange(length) + (len(self._batches) - 1 << 32)

    def release(self, place: int) -> None:
        self._batches[place >> 32] = type(None)

    def add(self, batch: Callable[[], Any], signatures: Numbers) -> None:
        places = self.hold(batch, len(signatures))
        self._measure(batch())
        self._places.add(signatures[signatures != 0], places[signatures != 0])

    def add_index(self, table: IndexTable) -> None:
        """A job that several rows named has its records there several times, with the rejected ones last."""
        if not migrate.is_reusable(table):
            return
        parts = [(np.empty(0, np.int64),) * 4]
        for number, batch in enumerate(table.batches()):
            self._measure(batch)
            members = batch["member"].to_pylist() if characters(batch["member"]) else ()
            names = np.fromiter(map(hash, members), np.int64) if members else np.zeros(len(batch), np.int64)
            places = self.hold(partial(table.batch, number), len(batch))
            parts.append((places, names, numbers(batch["offset"]).copy(), numbers(batch["signature"]).copy()))
        places, names, offsets, signatures = map(np.concatenate, zip(*parts, strict=True))
        del parts
        order = np.lexsort((names, offsets, signatures))
        first = np.ones(len(order), bool)
        first[1:] = np.any([np.diff(x[order]) != 0 for x in (names, offsets, signatures)], 0)
        first &= signatures[order] != 0
        order = np.sort(order[first])
        order = order[np.argsort(offsets[order], kind="stable")]
        self._places.add(signatures[order], places[order])

    def take(self, places: Numbers, listed: bool) -> Columns:
        """What the files gave, but for the captions and columns of rows that a manifest has `listed`."""
        fields = _PROBED if listed else [*_PROBED, "text"]
        order = np.argsort(places, kind="stable")
        groups = np.split(places[order], np.flatnonzero(np.diff(places[order] >> 32)) + 1)
        parts, own = [], []
        for group in groups:
            stored = self._batches[group[0] >> 32]()
            names = [name for name in stored.schema.names if not listed and name.startswith(extras.PREFIX)]
            part = columns_of(stored.select([*fields, *names]).take(from_numpy(group & 0xFFFFFFFF)))
            own.append(extras.narrowed({name: part.pop(name) for name in names}))
            parts.append(part)
        joined = {name: pa.concat_arrays([part[name] for part in parts]) for name in fields}
        joined |= extras.concatenate(own, list(map(len, groups)))
        taken = columns_of(batch_of(joined).take(from_numpy(np.argsort(order))))
        return {name: taken.pop(name) for name in fields} | extras.narrowed(taken)

    def _measure(self, batch: Any) -> None:
        each = len(characters(batch["packets"])) // max(1, len(batch)) + 1
        self.rows_at_once = max(64, min(self.rows_at_once, _BATCH_BYTES // each))
