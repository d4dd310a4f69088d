"""Parquet manifests."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.records.arrow import BATCH_ROWS
from clipfeed.sources.tables.columns import leave_out_binary
from clipfeed.sources.tables.table import Table
from clipfeed.storage.source import ByteSource


def read_parquet(source: ByteSource, table: Table, warn: Callable[[str], None]) -> Table:
    from pyarrow import parquet  # slow to import, and most datasets do without

    from clipfeed.formats.parquet.expansion import rows_at_once, unpacked_size

    try:
        file = parquet.ParquetFile(source.as_file(), buffer_size=1 << 20)
        binary = [column.path for column in file.schema if _is_binary(column)]
        wanted = [column.path for column in file.schema if column.path not in binary]
        rows = min(BATCH_ROWS, rows_at_once(file.metadata, unpacked_size(source, file.metadata, wanted)))
        for batch in file.iter_batches(rows, columns=wanted if binary else None, use_threads=False):
            table.add_arrow(batch)
    except StorageError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ClipfeedError(f"{source.name}: not a readable Parquet file: {error}") from None
    if binary:
        warn(leave_out_binary(source.name, binary))
    return table


def _is_binary(column: Any) -> bool:
    return bool(column.physical_type.endswith("BYTE_ARRAY") and column.logical_type.type == "NONE")
