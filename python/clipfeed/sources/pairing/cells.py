"""Partners in the row that holds their video, in a Parquet file or a saved table."""

import bisect
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from clipfeed.errors import ChangedFileError
from clipfeed.formats.arrow_stream import ArrowStream, holds_bytes
from clipfeed.formats.blob import Blob, in_row_group
from clipfeed.formats.parquet.pages import value_ranges
from clipfeed.formats.parquet.row_groups import column_chunk, open_parquet, parquet_errors, read_values
from clipfeed.records.probing import Probe
from clipfeed.records.record import Record, Result
from clipfeed.sources.jobs import ProbeJob
from clipfeed.sources.media_column import binary_columns, has_values
from clipfeed.sources.media_rows import examine_row
from clipfeed.sources.members import known_size
from clipfeed.sources.signatures import partner_signature
from clipfeed.sources.tables.columns import column_name, extra_name
from clipfeed.sources.tree import Tree
from clipfeed.storage.locations import Entry
from clipfeed.storage.opening import open_source
from clipfeed.storage.paths import suffix
from clipfeed.storage.source import ByteSource

_Finder = Callable[[Blob], Blob | None]  # from a video's cell to its partner's
_GROUPS_KEPT = 16


class CellSearch:
    def __init__(self, file: Entry, column: str, probe: Probe, find: _Finder) -> None:
        self._file, self._column, self._probe, self._find = file, column, probe, find
        self._lock = threading.Lock()

    @classmethod
    def of(cls, file: Entry, column: str, probe: Probe, tree: Tree) -> "CellSearch | None":
        """None unless the column has bytes in this file. It may have paths."""
        with tree.open(file.location, known_size(file)) as source:
            is_parquet = suffix(file.location) == ".parquet"
            find = _in_parquet(source, file.location, column) if is_parquet else _in_arrow(source, column)
        return cls(file, column, probe, find) if find else None

    def job(self, video: Record) -> ProbeJob:
        wanted = [self._column, str(video.blob.offset), video.blob.packing]
        signature = partner_signature(self._file, video.blob.member, wanted, self._probe.name)
        return ProbeJob(
            video.key, signature, partial(self._examine, video.blob), self._file.location, is_portable=False
        )

    def _examine(self, video: Blob, location: str, verify: bool) -> list[Result]:
        with open_source(location, size=video.file_size) as source:
            with self._lock:
                place = self._find(video)
            if place is None:
                raise ChangedFileError.of(source.name)
            place = place._replace(file_size=source.size, member=f"{video.member}/{self._column}")
            return [examine_row(source, Record(), place, verify, probe=self._probe)]


def _in_arrow(source: ByteSource, column: str) -> _Finder | None:
    stream = ArrowStream(source)
    ranges = {
        extra_name(column_name(field.name)): stream.ranges(field.name)
        for field in stream.table.schema
        if holds_bytes(field.type)
    }
    if not any(own := ranges.get(column, [])):
        return None
    rows = {at.start: row for cells in ranges.values() for row, at in enumerate(cells) if at}

    def find(video: Blob) -> Blob | None:
        row = rows.get(video.offset)
        return None if row is None else Blob(offset=own[row].start, size=len(own[row]))

    return find


def _in_parquet(source: ByteSource, location: str, column: str) -> _Finder | None:
    with parquet_errors(source.name):
        file = open_parquet(source)
        leaves = {extra_name(name): leaf for name, leaf in binary_columns(file).items()}
        if column not in leaves or not has_values(source, file, leaves[column]):
            return None
        metadata, size = file.metadata, source.size
        chunks = [
            (_extent(column_chunk(source, metadata, leaf, group)), leaf, group)
            for group in range(metadata.num_row_groups)
            for leaf in leaves.values()
        ]
    chunks.sort(key=lambda chunk: chunk[0].start)

    @lru_cache(_GROUPS_KEPT)
    def places(leaf: int, group: int) -> list[Blob]:
        with open_source(location, size=size) as opened, parquet_errors(opened.name):
            chunk, rows = column_chunk(opened, metadata, leaf, group), metadata.row_group(group).num_rows
            ranges = value_ranges(opened, chunk, rows, metadata.schema.column(leaf).max_definition_level)
            if ranges is not None:
                return [Blob(offset=at.start, size=len(at)) if at else Blob() for at in ranges]
            packed = Blob(offset=_extent(chunk).start, stored_size=chunk.total_compressed_size)
            return [
                packed._replace(size=len(value or b""), packing=in_row_group(leaf, group, row))
                for row, value in enumerate(read_values(opened, metadata, leaf, group))
            ]

    chunks.sort(key=lambda chunk: chunk[0].start)

    @lru_cache(_GROUPS_KEPT)
    def rows_by_offset(leaf: int, group: int) -> dict[int, int]:
        return {place.offset: row for row, place in enumerate(places(leaf, group))}

    def find(video: Blob) -> Blob | None:
        _, leaf, group = chunks[bisect.bisect(chunks, video.offset, key=lambda chunk: chunk[0].start) - 1]
        own = places(leaves[column], group)
        row = (
            int(video.packing.split()[-1]) if video.packing else rows_by_offset(leaf, group).get(video.offset)
        )
        return own[row] if row is not None and row < len(own) else None

    return find


def _extent(chunk: Any) -> range:
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return range(start, start + chunk.total_compressed_size)
