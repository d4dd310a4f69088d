"""CSV and its relatives, and lists of a path and a label."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.sources.tables.cells import Dialect
from clipfeed.sources.tables.columns import column_names
from clipfeed.sources.tables.header import TITLE_LINES, find_start
from clipfeed.sources.tables.numbers import ColumnType, has_decimal_comma
from clipfeed.sources.tables.table import Table
from clipfeed.sources.tables.text import Blocks


def read_delimited(
    text: Blocks,
    new_table: Callable[[], Table],
    paths: Collection[str],
    texts: Collection[str],
    is_file: Callable[[str], bool],
) -> Table:
    """`paths` and `texts` are the columns to look for, and `is_file` recognises a cell that names a file."""
    table, head = new_table(), _first_lines(text())
    start, delimiter, has_header = find_start(head, table.name, paths, texts, is_file)

    def read(table: Table, quoted: bool) -> Table:
        dialect = Dialect(table.name, delimiter, quoted, is_file)
        _, header = next(dialect.records(head[start:], start + 1, last=True))
        if not has_header:
            header = ["path", "label" if delimiter == " " else "text"][: len(header)]
        return _fill(table, dialect, _from_line(text(), start), start + 1, header, {*paths, *texts})

    try:
        return read(table, quoted=True)
    except ClipfeedError as error:
        if delimiter != "\t" or head[start].startswith('"') or isinstance(error, StorageError):
            raise
    # Tab-separated files are often written with no quoting, and their quotes are then text.
    return read(new_table(), quoted=False)


def _fill(
    table: Table, dialect: Dialect, blocks: Iterator[str], line: int, header: list[str], as_text: set[str]
) -> Table:
    names = column_names(header, f"{table.name}, line {line}")
    while not names[-1]:
        names.pop()
    names = [column or f"column_{i + 1}" for i, column in enumerate(names)]
    types = {name: ColumnType(dialect.delimiter != ",") for name in names if name not in as_text}
    decimal_comma = False

    def watch(block: str) -> str:
        nonlocal decimal_comma
        decimal_comma = decimal_comma or has_decimal_comma(block, dialect.delimiter)
        return block

    for lines, cells in dialect.columns(map(watch, blocks), line, header, len(names)):
        table.add(lines, columns := dict(zip(names, cells, strict=True)))
        for name, kind in types.items():
            kind.see(columns[name])
    for name, written in zip(names, header, strict=False):
        if name in types and not written and not types[name].any_cell:  # spreadsheets save empty columns
            table.names.pop(name, None)
    table.conversions = {name: partial(kind.convert, decimal_comma) for name, kind in types.items()}
    return table


def _first_lines(blocks: Iterator[str]) -> list[str]:
    """Enough for any title, and for a header whose names have line breaks."""
    lines: list[str] = []
    for block in blocks:
        lines += block.removesuffix("\n").split("\n", 2 * TITLE_LINES)[: 2 * TITLE_LINES]
        if len(lines) >= 2 * TITLE_LINES:
            break
    return lines


def _from_line(blocks: Iterator[str], skipped: int) -> Iterator[str]:
    for block in blocks:
        if skipped:
            *lines, block = block.split("\n", skipped)
            skipped -= len(lines)
        if block and not skipped:
            yield block
