"""The rows of a table that has its videos or images inside, whether it is Parquet or Arrow."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from clipfeed.errors import ClipfeedError, attempt
from clipfeed.formats.archives import plain_name
from clipfeed.formats.blob import Blob
from clipfeed.records import extras
from clipfeed.records.probing import VIDEO, Probe, examine_sample
from clipfeed.records.record import Record, Rejection, Result
from clipfeed.sources.base import Scan
from clipfeed.sources.tables.columns import LATENT_COLUMNS, PATH_COLUMNS, column_names, extra_cells, take_text
from clipfeed.storage.source import ByteSource, Unpacked
from clipfeed.storage.urls import redact


def check_captions(name: str, columns: Iterable[str], scan: Scan) -> None:
    present, options = column_names(columns, name), scan.options
    if set(present).isdisjoint(options.texts):
        listed = ", ".join(present[:30])
        if options.text_column:
            raise ClipfeedError(
                f"{name}: no column is named {options.texts[0]}; it has {listed}. Give text_column"
            )
        if len(present) > 1:
            message = f"{name}: no captions among {listed}; give text_column"
            scan.warn(message, of_captions=True, topic="no captions in a table")


def named_rows(
    source: ByteSource, table: Any, media: str, first: int, texts: Sequence[str]
) -> Iterator[Record]:
    """Each row's name, caption and other columns. The `table` lacks the bytes, and starts at row `first`."""
    cells = [extras.python_values(x) for x in table.columns]
    names = column_names(table.column_names, source.name)
    paths = [name for name in PATH_COLUMNS + LATENT_COLUMNS if name in names and name != media]
    for i in range(table.num_rows):
        row = {name: column[i] for name, column in zip(names, cells, strict=True)}
        named = [(row.pop(media, None) or {}).get("path"), *(row[name] for name in paths)]
        path = next((x.strip() for x in named if isinstance(x, str) and x.strip()), "")
        member = plain_name(redact(path).replace("\\", "/")) or str(first + i)
        text = take_text(row, texts, f"{source.name}/{member}")
        yield Record(text=text, blob=Blob(file_size=source.size, member=member), extra=extra_cells(row))


def examine_row(
    source: ByteSource,
    row: Record,
    place: Blob,
    verify: bool,
    value: bytes | None = None,
    probe: Probe = VIDEO,
) -> Result:
    """The `value` spares reading what lies at the `place`."""
    sample = place.within(source) if value is None else Unpacked.of(f"{source.name}/{place.member}", value)
    if not place.size:
        return Rejection("missing", f"{sample.name}: its row holds no bytes, and other rows do", place)
    record = attempt(examine_sample, sample, probe, verify, place)
    if isinstance(record, ClipfeedError):
        return Rejection("unusable", str(record), place)
    return record._replace(text=row.text, extra=row.extra)


def with_unique_members(results: Iterable[Result]) -> Iterator[Result]:
    """Paths repeat, as `datasets` keeps only base names. The frame cache tells samples apart by member."""
    uses: Counter[str] = Counter()
    for result in results:
        member = name = result.blob.member
        while uses[member]:
            uses[name] += 1
            member = f"{name}#{uses[name]}"
        uses[member] = 1
        yield result if member == name else result._replace(blob=result.blob._replace(member=member))
