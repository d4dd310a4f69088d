"""Parquet manifests."""

from typing import Any

import pyarrow as pa

from clipfeed.errors import ClipfeedError, StorageError, warn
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
            columns = [
                column.cast(_in_microseconds(column.type), safe=False).to_pylist() for column in table.columns
            ]
        except StorageError:
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            raise ClipfeedError(f"{source.name}: not a readable Parquet file: {error}") from None
    if binary:
        warn(f"{source.name}: binary columns are left out: {', '.join(binary)}")
    names = column_names(table.column_names, source.name)
    return [(i, dict(zip(names, row, strict=True))) for i, row in enumerate(zip(*columns, strict=True), 1)]


def _in_microseconds(kind: Any) -> Any:
    """Python's times have no nanoseconds."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_in_microseconds(kind.key_type), _in_microseconds(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_in_microseconds(kind.value_type))
    if getattr(kind, "unit", None) != "ns":
        return kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")


def _is_binary(column: Any) -> bool:
    return bool(column.physical_type.endswith("BYTE_ARRAY") and column.logical_type.type == "NONE")
