"""Refuses Parquet columns that unpack out of all proportion to their bytes, before they are unpacked."""

from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from clipfeed.errors import ClipfeedError
from clipfeed.formats.parquet.row_groups import MOST_GROWTH, column_chunk
from clipfeed.storage.source import ByteSource, Cursor

_ALWAYS_ALLOWED = 256 << 20
_VALUE_BYTES = 16
_BATCH_BYTES = 64 << 20


def unpacked_size(source: ByteSource, metadata: Any, paths: Collection[str]) -> int:
    """At most what these leaf columns take in memory. Raises if that is past the limit."""
    columns = [i for i in range(metadata.num_columns) if metadata.schema.column(i).path in paths]
    chunks = [
        (group, column, column_chunk(source, metadata, column, group))
        for group in range(metadata.num_row_groups)
        for column in columns
    ]
    stored = min(source.size, sum(chunk.total_compressed_size for _, _, chunk in chunks))
    limit, total = _ALWAYS_ALLOWED + MOST_GROWTH * stored, 0
    for size in _sizes(source, metadata, chunks):
        if (total := total + size) > limit:
            raise ClipfeedError(
                f"{source.name}: {stored:,} bytes of its columns unpack past the limit of {limit >> 20:,} MiB"
            )
    return total


def rows_at_once(metadata: Any, size: int) -> int:
    return max(1, int(_BATCH_BYTES * metadata.num_rows // max(1, size)))


def _sizes(source: ByteSource, metadata: Any, chunks: list[tuple[int, int, Any]]) -> Iterator[int]:
    """First what the footer says. Only then is it safe to read the text that may be repeated."""
    for _, column, chunk in chunks:
        each = max(_VALUE_BYTES, metadata.schema.column(column).length)
        yield max(0, chunk.total_uncompressed_size) + each * max(0, chunk.num_values)
    small = _BATCH_BYTES // max(1, len(chunks))
    for group, _, chunk in chunks:
        repeats = any("DICTIONARY" in x or x == "DELTA_BYTE_ARRAY" for x in chunk.encodings)
        if chunk.physical_type == "BYTE_ARRAY" and repeats:
            worst = chunk.total_uncompressed_size * chunk.num_values
            yield from [worst] if worst <= small else _measured(source, metadata, group, chunk)


def _measured(source: ByteSource, metadata: Any, group: int, chunk: Any) -> Iterator[int]:
    """A dictionary's values are counted without being copied. Others are made a few at a time."""
    path, delta = chunk.path_in_schema, "DELTA_BYTE_ARRAY" in chunk.encodings
    file = parquet.ParquetFile(
        Cursor(source),
        metadata=metadata,
        pre_buffer=False,
        buffer_size=1 << 20,
        read_dictionary=None if delta else [path],
    )
    rows = max(1, _ALWAYS_ALLOWED // chunk.total_uncompressed_size) if delta else 1 << 14
    for batch in file.iter_batches(rows, [group], [path], use_threads=False):
        yield _text_bytes(batch.column(0))


def _text_bytes(array: Any) -> int:
    if isinstance(array, pa.DictionaryArray):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pa.StructArray):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.values) if hasattr(array, "values") else int(array.nbytes)
