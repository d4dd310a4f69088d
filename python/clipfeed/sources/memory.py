"""Manifests that are in memory: the tables of pandas, Arrow and `datasets`, and lists of rows."""

import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from clipfeed.errors import ClipfeedError, warn
from clipfeed.records import extras
from clipfeed.records.arrow import BATCH_ROWS, Columns, columns_of
from clipfeed.sources.base import Scan, Source, SourceBatch
from clipfeed.sources.rows import scan_table
from clipfeed.sources.tables.columns import column_names, leave_out_binary, with_column_names
from clipfeed.sources.tables.table import Table

_NAME = "the table"


class MemoryTable(Source):
    """A manifest whose paths start at the working folder."""

    def __init__(self, source: Any) -> None:
        batches: list[Any] = []
        self._folder, self._table = str(Path.cwd()), Table(_NAME, "row", batches)
        if isinstance(source, list):
            rows = enumerate(source, 1)
            self._table.add_rows([(i, with_column_names(row, f"{_NAME}, row {i}")) for i, row in rows])
        else:
            for columns in _chunks(source):
                places = np.arange(len(next(iter(columns.values())))) + self._table.length + 1
                self._table.add(places, with_column_names(columns, _NAME))
        digest = hashlib.sha256(self._folder.encode(errors="surrogatepass"))
        for batch in batches:
            digest.update(batch.schema.serialize())
            digest.update(batch.serialize())
        self.name, self.digest = f"table of {', '.join(self._table.names)}", digest.hexdigest()

    def scan(self, scan: Scan) -> Iterator[SourceBatch]:
        return scan_table(self._table, self._folder, scan)


def is_table(source: Any) -> bool:
    return (
        isinstance(source, pa.Table | pa.RecordBatch)
        or _is(source, "pandas", "DataFrame")
        or _is(source, "datasets", "Dataset")
    )


def _is(source: Any, module: str, name: str) -> bool:
    return isinstance(source, getattr(sys.modules.get(module), name, ()))


def _chunks(source: Any) -> Iterator[Columns]:
    if _is(source, "datasets", "Dataset"):
        for table in source.with_format("arrow").iter(BATCH_ROWS):
            yield from _chunks(table)
    elif _is(source, "pandas", "DataFrame"):
        frame = (
            source.reset_index()
            if any(x is not None and x not in source for x in source.index.names)
            else source
        )
        column_names(map(str, frame.columns), _NAME)  # refuses two of one name
        yield from filter(None, [{str(name): _from_pandas(series) for name, series in frame.items()}])
    elif source.num_columns:
        column_names(source.schema.names, _NAME)
        for start in range(0, len(source), BATCH_ROWS):
            (batch,) = pa.table(source.slice(start, BATCH_ROWS)).combine_chunks().to_batches()
            yield {name: _from_arrow(name, column) for name, column in columns_of(batch).items()}


def _from_pandas(series: Any) -> Any:
    try:
        column = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):  # cells of mixed types, or paths
        return extras.typed(series.astype(object).where(series.notna(), None).tolist())
    return _from_arrow(
        str(series.name), column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    )


def _from_arrow(name: str, column: Any) -> Any:
    """`datasets` stores a video as its `path` or its `bytes`."""
    kind, is_media = (
        column.type,
        pa.types.is_struct(column.type) and column.type.get_field_index("bytes") >= 0,
    )
    if is_media and column.field("bytes").null_count < len(column):
        raise ClipfeedError(
            f"{_NAME}: {name!r} holds the media's bytes. Give the Parquet files that it was loaded from, "
            "or write it with `to_parquet` or `save_to_disk`; those are read in place"
        )
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        warn(leave_out_binary(_NAME, [name]))
        return pa.nulls(len(column))
    return extras.from_arrow(column)
