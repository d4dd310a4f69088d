"""The rows of a Parquet file that has its videos or images inside. Indexing holds a row group at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any

from clipfeed.errors import ClipfeedError, on_bad_sample
from clipfeed.formats.allowance import unpacking
from clipfeed.formats.archives import plain_name
from clipfeed.formats.packing import Stored, Unpacked, in_row_group
from clipfeed.formats.parquet.expansion import unpacked_size
from clipfeed.formats.parquet.pages import is_plain, value_ranges
from clipfeed.formats.parquet.row_groups import (
    MAX_GROUP_BYTES,
    column_chunk,
    open_parquet,
    parquet_errors,
    read_values,
)
from clipfeed.index import extras
from clipfeed.index.discovery.media_column import Columns, find_columns
from clipfeed.index.jobs import Job
from clipfeed.index.options import SourceOptions
from clipfeed.index.probing import VIDEO, examine_sample
from clipfeed.index.record import Record
from clipfeed.index.signatures import parquet_signature
from clipfeed.index.tables.columns import column_name, column_names, encode_extra, take_text
from clipfeed.storage.locations import Entry
from clipfeed.storage.opening import open_source
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.source import REQUEST_COST, ByteSource, Part
from clipfeed.storage.urls import redact

_GROUPS_AT_ONCE = 4  # of each remote file
_MOST_ROWS = 1 << 21  # in a row group


def parquet_job(key: str, file: Entry, options: SourceOptions) -> Job:
    inputs = file, options.path_column or "", options.texts
    return Job(key, parquet_signature(*inputs), partial(_examine, *inputs), file.location)


def _examine(entry: Entry, path_column: str, texts: Sequence[str], verify: bool) -> list[Record]:
    with open_source(entry.location) as source, parquet_errors(source.name):
        columns = find_columns(source, file := open_parquet(source), path_column)
        if not columns:
            raise ClipfeedError(f"{source.name}: no column holds videos or images")
        unpacked_size(source, file.metadata, columns.plain)
    metadata, groups = file.metadata, range(file.num_row_groups)
    firsts = [0, *accumulate(metadata.row_group(group).num_rows for group in groups)]

    def examine(group: int) -> list[Record]:
        errors: list[ClipfeedError] = []
        # Opened anew, so that what it fetches is let go with the group.
        with on_bad_sample(errors.append), open_source(entry.location, size=source.size) as opened:
            rows = list(_rows(opened, metadata, columns, group, firsts[group], texts))
            with on_bad_sample(errors.append), parquet_errors(source.name):
                return _examine_group(opened, metadata, columns.media, group, rows, verify)
            return [row._replace(reason=str(errors[0])) for row in rows]
        return [Record(member=f"row group {group}", reason=str(errors[0]))]

    waits = source.remote and not verify
    records = chain.from_iterable(
        overlapped(examine, groups, _GROUPS_AT_ONCE) if waits else map(examine, groups)
    )
    return [
        record._replace(location=entry.location, file_size=source.size, member=member)
        for record, member in _with_unique_members(records)
    ]


def _rows(
    source: ByteSource, metadata: Any, columns: Columns, group: int, first: int, texts: Sequence[str]
) -> Iterator[Record]:
    """Each row's name, caption and other columns."""
    if metadata.row_group(group).num_rows > _MOST_ROWS:
        raise ClipfeedError(f"{source.name}: row group {group} is past the limit of {_MOST_ROWS:,} rows")
    with parquet_errors(source.name):
        table = open_parquet(source, metadata).read_row_group(group, columns.plain, use_threads=False)
        cells = [extras.python_values(x) for x in table.columns]
    names = column_names(table.column_names, source.name)
    for i in range(table.num_rows):
        row = {name: column[i] for name, column in zip(names, cells, strict=True)}
        named = [
            (row.pop(columns.name, None) or {}).get("path"),
            *(row[column_name(x)] for x in columns.paths),
        ]
        path = next((x.strip() for x in named if isinstance(x, str) and x.strip()), "")
        member = plain_name(redact(path).replace("\\", "/")) or str(first + i)
        text = take_text(row, texts, f"{source.name}/{member}")
        yield Record(text=text, extra=encode_extra(row), member=member)


def _examine_group(
    source: ByteSource, metadata: Any, column: int, group: int, rows: list[Record], verify: bool
) -> list[Record]:
    chunk = column_chunk(source, metadata, column, group)
    start, size = chunk.dictionary_page_offset or chunk.data_page_offset, chunk.total_compressed_size

    def examine(row: Record, sample: ByteSource, stored: Stored) -> Record:
        errors: list[ClipfeedError] = []
        with on_bad_sample(errors.append):
            if not stored.size:
                raise ClipfeedError(f"{sample.name}: its row holds no bytes, and other rows do")
            record = examine_sample(sample, VIDEO, verify)
            return record._replace(text=row.text, extra=row.extra, member=row.member, **stored._asdict())
        return Record(member=row.member, offset=stored.offset, reason=str(errors[0]))

    whole = source.remote and is_plain(chunk) and size <= min(MAX_GROUP_BYTES, REQUEST_COST * len(rows))
    with unpacking(size * whole):
        if whole:  # small values are not worth a request each
            source.fetch(start, size)
        defined = metadata.schema.column(column).max_definition_level
        if (ranges := value_ranges(source, chunk, len(rows), defined)) is not None:
            places = [Stored(at.start, len(at)) if at else Stored(start, 0) for at in ranges]
            return [
                examine(row, Part(source, at.offset, at.size, f"{source.name}/{row.member}"), at)
                for row, at in zip(rows, places, strict=True)
            ]
    with unpacking(chunk.total_uncompressed_size):
        values = [value or b"" for value in read_values(source, metadata, column, group)]
        return [
            examine(
                row,
                Unpacked.of(f"{source.name}/{row.member}", value),
                Stored(start, len(value), in_row_group(column, group, i), size),
            )
            for i, (row, value) in enumerate(zip(rows, values, strict=True))
        ]


def _with_unique_members(records: Iterator[Record]) -> Iterator[tuple[Record, str]]:
    """Paths repeat, as `datasets` keeps only base names. The frame cache tells samples apart by member."""
    uses: Counter[str] = Counter()
    for record in records:
        member = name = record.member
        while uses[member]:
            uses[name] += 1
            member = f"{name}#{uses[name]}"
        uses[member] = 1
        yield record, member
