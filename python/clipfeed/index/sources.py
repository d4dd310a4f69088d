"""What users may give as a source, and the two sources whose rows come from another index as they are."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from clipfeed.index.index import Index, Row
from clipfeed.records import extras
from clipfeed.records.arrow import blanks, columns_of
from clipfeed.records.record import Record
from clipfeed.sources.base import Scan, Source, SourceBatch
from clipfeed.sources.memory import MemoryTable, is_table
from clipfeed.sources.saved_tables import is_data_file
from clipfeed.sources.tables.columns import PATH_COLUMNS, ROW_FIELDS, column_name
from clipfeed.storage.paths import absolute, suffix

#: Tables of pandas, Arrow and `datasets` count too.
Sources = str | os.PathLike[str] | Mapping[str, Any] | Index | Iterable[Any]
Given = str | Source  #: a location or a pattern, or what needs none


class StoredIndexes(Source):
    def __init__(self, locations: Sequence[str] = (), index: Index | None = None) -> None:
        super().__init__(locations)
        self.index = index
        if index is not None:
            self.name = index.path + "".join(index._table.moved or ())

    @classmethod
    def claims(cls, location: str, scan: Scan) -> bool:
        return is_indexed(location)

    def scan(self, scan: Scan) -> Iterator[SourceBatch]:
        scan.tree.give_up()
        for index in map(Index.open, self.locations) if self.index is None else [self.index]:
            for batch in index._table.batches():
                # No later build can tell whether the rows are current.
                yield SourceBatch(
                    columns_of(batch) | {"signature": blanks("signature", len(batch))}, None, folder=""
                )


class IndexRows(Source):
    """With their captions and columns as they are now."""

    name = "rows"

    def __init__(self, rows: Sequence[Row]) -> None:
        self._records, digest = list(map(_record, rows)), hashlib.sha256()
        for record in self._records:
            digest.update(extras.encode(record).encode())
        self.digest = digest.hexdigest()

    def scan(self, scan: Scan) -> Iterator[SourceBatch]:
        return scan.batches(self._records, folder="")


def is_indexed(source: Given) -> bool:
    if isinstance(source, str):
        return suffix(source) == ".arrow" and not is_data_file(source)
    return isinstance(source, StoredIndexes | IndexRows)


def name_of(source: Given) -> str:
    return source if isinstance(source, str) else source.name


def listed(source: Any) -> list[Given]:
    """One source or several, with locations that do not depend on the working folder."""
    if isinstance(source, Source):
        return [source]
    if isinstance(source, Index):
        return [StoredIndexes(index=source)]
    if hasattr(source, "_view"):  # its rows alone would lose their ranges, captions and streams
        raise TypeError("a Dataset is no source for an index or another Dataset; give it to a VideoLoader")
    if is_table(source):
        return [MemoryTable(source)]
    if isinstance(source, str | os.PathLike):
        if not os.fspath(source):
            raise ValueError("the source is an empty string")
        return [absolute(source)]
    if isinstance(source, Mapping) and "url" in source:  # an entry of a wids shard list
        return listed(source["url"])
    if isinstance(source, bytes | Mapping | Row) or not isinstance(source, Iterable):
        raise TypeError(f"a source is a path, a URL, a table or a list of them, not {type(source).__name__}")
    sources: list[Given] = []
    for kind, group in groupby(source, _kind_of_row):
        items = list(group)
        sources += [kind(items)] if kind else [one for item in items for one in listed(item)]
    if not sources:
        raise ValueError("the list of sources is empty")
    return sorted(sources, key=name_of) if isinstance(source, set | frozenset) else sources


def _kind_of_row(item: Any) -> type[IndexRows | MemoryTable] | None:
    if isinstance(item, Row):
        return IndexRows
    if not isinstance(item, Mapping):
        return None
    is_wids_entry = "url" in item and not any(column_name(str(name)) in PATH_COLUMNS for name in item)
    return None if is_wids_entry else MemoryTable


def _record(row: Row) -> Record:
    try:
        table, position = row._origin
    except AttributeError:
        raise ValueError(
            f"the row {row.key!r} is a copy or a time range; give rows as an Index has them"
        ) from None
    own = {name: value for name, value in vars(row).items() if name not in ROW_FIELDS}
    if "has_audio" not in table.about["columns"]:
        own.pop("has_audio", None)
    record = table[position]
    return record._replace(key=row.key, text=row.text, blob=record.blob._replace(signature=0), extra=own)
