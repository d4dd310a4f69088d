"""The rows of a Parquet file that has its videos or images inside. Indexing holds a row group at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any

from clipfeed.errors import ClipfeedError, attempt
from clipfeed.formats.allowance import unpacking
from clipfeed.formats.blob import Blob, in_row_group
from clipfeed.formats.parquet.expansion import unpacked_size
from clipfeed.formats.parquet.pages import is_plain, value_ranges
from clipfeed.formats.parquet.row_groups import (
    MAX_GROUP_BYTES,
    column_chunk,
    open_parquet,
    parquet_errors,
    read_values,
)
from clipfeed.records.record import Record, Rejection, Result
from clipfeed.sources.jobs import ProbeJob
from clipfeed.sources.media_column import MediaColumns, find_columns
from clipfeed.sources.media_rows import examine_row, named_rows, with_unique_members
from clipfeed.sources.options import SourceOptions
from clipfeed.sources.signatures import parquet_signature
from clipfeed.sources.tables.columns import extra_name
from clipfeed.storage.locations import Entry
from clipfeed.storage.opening import open_source
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.source import REQUEST_COST, ByteSource

_GROUPS_AT_ONCE = 4  # of each remote file
_MOST_ROWS = 1 << 21  # in a row group


def parquet_job(key: str, file: Entry, options: SourceOptions) -> ProbeJob:
    inputs = options.path_column or "", options.texts
    return ProbeJob(key, parquet_signature(file, *inputs), partial(_examine, *inputs), file.location)


def _examine(path_column: str, texts: Sequence[str], location: str, verify: bool) -> list[Result]:
    with open_source(location) as source, parquet_errors(source.name):
        columns = find_columns(source, file := open_parquet(source), path_column)
        if not columns:
            raise ClipfeedError(f"{source.name}: no column holds videos or images")
        unpacked_size(source, file.metadata, columns.plain)
    metadata, groups = file.metadata, range(file.num_row_groups)
    firsts = [0, *accumulate(metadata.row_group(group).num_rows for group in groups)]

    def examine(group: int) -> list[Result]:
        # Opened anew, so that what it fetches is let go with the group.
        with open_source(location, size=source.size) as opened:
            rows = attempt(lambda: list(_rows(opened, metadata, columns, group, firsts[group], texts)))
            if isinstance(rows, ClipfeedError):
                return [Rejection("unusable", str(rows), Blob(member=f"row group {group}"))]
            results = attempt(_examine_group, opened, metadata, columns.media, group, rows, verify)
        if isinstance(results, ClipfeedError):
            return [Rejection("unusable", str(results), row.blob) for row in rows]
        return results

    waits = source.remote and not verify
    results = overlapped(examine, groups, _GROUPS_AT_ONCE) if waits else map(examine, groups)
    return list(with_unique_members(chain.from_iterable(results)))


def _rows(
    source: ByteSource, metadata: Any, columns: MediaColumns, group: int, first: int, texts: Sequence[str]
) -> Iterator[Record]:
    """Each row's name, caption and other columns."""
    if metadata.row_group(group).num_rows > _MOST_ROWS:
        raise ClipfeedError(f"{source.name}: row group {group} is past the limit of {_MOST_ROWS:,} rows")
    with parquet_errors(source.name):
        table = open_parquet(source, metadata).read_row_group(group, columns.plain, use_threads=False)
        rows = list(named_rows(source, table, columns.name, first, texts))
    # Their bytes stay in the file, and their names let a stream ask for them.
    others = dict.fromkeys(map(extra_name, columns.others))
    return (row._replace(extra=others | (row.extra or {})) for row in rows)


def _examine_group(
    source: ByteSource, metadata: Any, column: int, group: int, rows: list[Record], verify: bool
) -> list[Result]:
    chunk = column_chunk(source, metadata, column, group)
    start, size = chunk.dictionary_page_offset or chunk.data_page_offset, chunk.total_compressed_size

    whole = source.remote and is_plain(chunk) and size <= min(MAX_GROUP_BYTES, REQUEST_COST * len(rows))
    with parquet_errors(source.name), unpacking(size if whole else 0):
        if whole:  # small values are not worth a request each
            source.fetch(start, size)
        defined = metadata.schema.column(column).max_definition_level
        if (ranges := value_ranges(source, chunk, len(rows), defined)) is not None:
            return [
                examine_row(
                    source,
                    row,
                    row.blob._replace(offset=at.start if at else start, size=len(at or ())),
                    verify,
                )
                for row, at in zip(rows, ranges, strict=True)
            ]
    with parquet_errors(source.name), unpacking(chunk.total_uncompressed_size):
        values, results = [value or b"" for value in read_values(source, metadata, column, group)], []
        for i, (row, value) in enumerate(zip(rows, values, strict=True)):
            packing = in_row_group(column, group, i)
            place = row.blob._replace(offset=start, size=len(value), packing=packing, stored_size=size)
            results.append(examine_row(source, row, place, verify, value))
        return results
