"""Parquet manifests."""

from typing import Any

import pyarrow as pa

from clipfeed.errors import ClipfeedError, StorageError, warn
from clipfeed.index.arrays import BATCH_ROWS
from clipfeed.index.tables.table import Table
from clipfeed.storage.source import ByteSource


def read_parquet(source: ByteSource, table: Table) -> Table:
    from pyarrow import parquet  # slow to import, and most datasets do without

    try:
        file = parquet.ParquetFile(source.as_file(), buffer_size=1 << 20)
        binary = [column.path for column in file.schema if _is_binary(column)]
        wanted = [column.path for column in file.schema if column.path not in binary]
        for batch in file.iter_batches(BATCH_ROWS, columns=wanted if binary else None, use_threads=False):
            table.add_arrow(batch)
    except StorageError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ClipfeedError(f"{source.name}: not a readable Parquet file: {error}") from None
    if binary:
        warn(f"{source.name}: binary columns are left out: {', '.join(binary)}")
    return table


def _is_binary(column: Any) -> bool:
    return bool(column.physical_type.endswith("BYTE_ARRAY") and column.logical_type.type == "NONE")
