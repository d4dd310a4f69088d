"""Parquet manifests."""

import warnings
from typing import Any

import pyarrow as pa

from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.index.tables.columns import Rows, column_names
from clipfeed.storage.source import open_source


def read_parquet(location: str) -> Rows:
    from pyarrow import parquet  # slow to import, and most datasets do without

    with open_source(location) as source:
        try:
            file = parquet.ParquetFile(source.as_file())
            binary = [column.path for column in file.schema if _is_binary(column)]
            wanted = [column.path for column in file.schema if column.path not in binary]
            table = file.read(wanted if binary else None, use_threads=False)
            columns = [column.to_pylist() for column in table.columns]
        except StorageError:
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            raise ClipfeedError(f"{source.name}: not a readable Parquet file: {error}") from None
    if binary:
        warnings.warn(f"{source.name}: binary columns are left out: {', '.join(binary)}", stacklevel=1)
    names = column_names(table.column_names, source.name)
    return [(i, dict(zip(names, row, strict=True))) for i, row in enumerate(zip(*columns, strict=True), 1)]


def _is_binary(column: Any) -> bool:
    return bool(column.physical_type.endswith("BYTE_ARRAY") and column.logical_type.type == "NONE")
