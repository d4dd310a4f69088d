"""The values of a binary column in Parquet, by reading whole row groups."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

import pyarrow as pa
from pyarrow import parquet

from clipfeed.errors import ChangedFileError, StorageError, VideoError
from clipfeed.formats.allowance import unpacking
from clipfeed.storage.lru import LRU
from clipfeed.storage.memo import remembered
from clipfeed.storage.source import ByteSource, Cursor

MAX_GROUP_BYTES = 1 << 30
MOST_GROWTH = 1000  #: of bytes when they are unpacked
_ALWAYS_ALLOWED = 64 << 20
_CACHE_BYTES = 1 << 30
_VALUE_BYTES = 48  # what Python spends on each
_FOOTER_GROWTH = 10  # when it is parsed

Values = list[bytes | None]


@contextmanager
def parquet_errors(name: str) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise VideoError(f"{name}: not a readable Parquet file: {error}") from None


def open_parquet(source: ByteSource, metadata: Any = None) -> Any:
    """It serves one thread. It starts none of Arrow's, which would not survive a fork."""
    with parquet_errors(source.name):
        return parquet.ParquetFile(
            Cursor(source), metadata=metadata, pre_buffer=False, page_checksum_verification=True
        )


class _Untouched(ByteSource):
    class Read(Exception):
        pass

    def __init__(self, source: ByteSource) -> None:
        self.name, self.size = source.name, source.size

    def _read(self, offset: int, size: int) -> bytes:
        raise self.Read


def column_chunk(source: ByteSource, metadata: Any, column: int, group: int) -> Any:
    """What the footer says of a chunk. No I/O.

    If that is damaged, asking pyarrow for it aborts the process, while its reader raises. So the reader looks
    first, and is stopped at its first read, which a buffer puts off until it has seen all.
    """
    with parquet_errors(source.name):
        with suppress(_Untouched.Read):
            path = metadata.schema.column(column).path
            file = parquet.ParquetFile(
                Cursor(_Untouched(source)), metadata=metadata, pre_buffer=False, buffer_size=64
            )
            file.read_row_group(group, [path], use_threads=False)
        return metadata.row_group(group).column(column)


def read_values(source: ByteSource, metadata: Any, column: int, group: int) -> Values:
    """`column` counts the schema's leaves. A value is None where it, or its struct, is null."""
    chunk, values, nbytes = column_chunk(source, metadata, column, group), Values(), 0
    stated = max(1, chunk.total_uncompressed_size, chunk.total_compressed_size)
    limit = min(
        MAX_GROUP_BYTES, _ALWAYS_ALLOWED + MOST_GROWTH * min(source.size, chunk.total_compressed_size)
    )
    too_large = VideoError(
        f"{source.name}: row group {group} unpacks past the limit of {limit >> 20:,} MiB; "
        "write smaller row groups, or the media without compression and dictionary"
    )
    if stated > limit:
        raise too_large
    # A dictionary may give the same large value to every row, so few are made before they are counted.
    rows = min(1024, max(1, limit // 4 // stated))
    file, path = open_parquet(source, metadata), metadata.schema.column(column).path
    with parquet_errors(source.name):
        for batch in file.iter_batches(rows, [group], [path], use_threads=False):
            array = batch.column(0)
            if (nbytes := nbytes + array.nbytes + _VALUE_BYTES * len(array)) > limit:
                raise too_large
            values += (array.flatten()[0] if pa.types.is_struct(array.type) else array).to_pylist()
    if len(values) != metadata.row_group(group).num_rows:
        raise VideoError(f"{source.name}: row group {group} is damaged: it lacks rows")
    return values


class _Cache(LRU[Any]):
    """The latest row groups and footers. Of threads that want the same one, one reads it."""

    def __init__(self) -> None:
        super().__init__(_CACHE_BYTES)
        self._turns: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self._lock = threading.Lock()

    def turn(self, key: Hashable) -> Any:
        with self._lock:
            return self._turns.setdefault(key, threading.Lock())


@remembered(1)  # so a fork, and a new build, start with an empty one
def _cache() -> _Cache:
    return _Cache()


def _footer(source: ByteSource, key: Hashable) -> Any:
    """It grows with the row groups, so each clip would otherwise cost as much as the file has."""
    with (cache := _cache()).turn(key):
        if (metadata := cache.get(key)) is None:
            metadata = open_parquet(source).metadata
            cache.add(key, metadata, _FOOTER_GROWTH * metadata.serialized_size)
        return metadata


def cached_value(source: ByteSource, size: int, column: int, group: int, row: int) -> bytes:
    """The value that was indexed as having this `size`."""
    cache, file = _cache(), (source.name, source.size, source.remote or source.identity)
    changed = ChangedFileError.of(source.name)
    with cache.turn(key := (file, column, group)):
        if (values := cache.get(key)) is None:
            metadata = _footer(source, file)
            if group >= metadata.num_row_groups or column >= metadata.num_columns:
                raise changed
            with unpacking(column_chunk(source, metadata, column, group).total_uncompressed_size):
                values = read_values(source, metadata, column, group)
                cache.add(key, values, sum(_VALUE_BYTES + len(value or b"") for value in values))
    value = values[row] if row < len(values) else None
    if not isinstance(value, bytes) or len(value) != size:
        raise changed
    return value
