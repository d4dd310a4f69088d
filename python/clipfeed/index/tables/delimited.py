"""CSV and its relatives. The delimiter and the header's line are found from the column that names files."""

import csv
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from clipfeed.errors import ClipfeedError
from clipfeed.index.tables.columns import NotAManifest, Rows, column_name, column_names
from clipfeed.index.tables.numbers import has_decimal_comma, typed

_DELIMITERS = ",\t;|"
_TITLE_LINES = 100


def read_delimited(
    text: str, name: str, paths: Collection[str], texts: Collection[str], is_file: Callable[[str], bool]
) -> Rows:
    """`paths` and `texts` are the columns to look for, and `is_file` recognises a cell that names a file."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    lines = text.split("\n")
    start, delimiter, has_header = _find_start(lines, name, paths, texts, is_file)
    try:
        records = list(_records(lines, start, delimiter, csv.QUOTE_MINIMAL, name, is_file))
    except ClipfeedError:
        if delimiter != "\t" or lines[start].startswith('"'):
            raise
        # Tab-separated files are often written with no quoting, and their quotes are then text.
        records = list(_records(lines, start, delimiter, csv.QUOTE_NONE, name, is_file))
    header = records.pop(0)[1] if has_header else ["path", "text"][: len(records[0][1])]
    names = column_names(header, f"{name}, line {start + 1}")
    while not names[-1]:
        names.pop()
    names = [column or f"column_{i + 1}" for i, column in enumerate(names)]
    rows: Rows = []
    for line, cells in records:
        if any(cells[len(names) :]):
            raise ClipfeedError(
                f"{name}, line {line}: {len(cells)} values for {len(names)} columns; "
                f"put a value that holds {delimiter!r} in double quotes"
            )
        if cells != header:  # files that were joined end to end repeat it
            rows.append((line, dict(zip(names, cells + [""] * (len(names) - len(cells)), strict=False))))
    decimal_comma = has_decimal_comma(text, delimiter)
    for column, written in zip(names, header, strict=False):
        if column not in paths and column not in texts:
            cells = [row[column] for _, row in rows]
            keep = written or any(cells)  # spreadsheets save empty columns
            for (_, row), value in zip(rows, typed(cells, decimal_comma), strict=True):
                if keep:
                    row[column] = value
                else:
                    del row[column]
    return rows


def _find_start(
    lines: list[str],
    name: str,
    paths: Collection[str],
    texts: Collection[str],
    is_file: Callable[[str], bool],
) -> tuple[int, str, bool]:
    """The first line of the table, its delimiter, and whether that line is a header."""
    header: tuple[tuple[int, int], int, str] | None = None
    filled = [(i, line) for i, line in enumerate(lines[:_TITLE_LINES]) if line.strip()]
    for i, line in filled:
        splits = {mark: _split(line, mark) for mark in _DELIMITERS}
        for mark, cells in splits.items():
            names = {column_name(cell) for cell in cells}
            score = (len(names & {*paths, *texts}), len(names - {""}))  # a title may be just "Video"
            if not names.isdisjoint(paths) and (header is None or score > header[0]):
                header = score, i, mark
        if data := [mark for mark, cells in splits.items() if any(map(is_file, cells))]:
            if header is None and i == filled[0][0] and "path" in paths:
                for mark in data:  # paths alone, or paths and captions
                    if is_file(splits[mark][0]) and len(splits[mark]) <= 2:
                        return i, mark, False
            if header is not None:
                break
    if header is None:
        first = f"; line {filled[0][0] + 1} is {filled[0][1][:200]!r}" if filled else "; the file is empty"
        raise NotAManifest(f"{name}: no column is named {' or '.join(paths)}{first}. Give path_column")
    return header[1], header[2], True


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _records(
    lines: list[str], start: int, delimiter: str, quoting: Any, name: str, is_file: Callable[[str], bool]
) -> Iterator[tuple[int, list[str]]]:
    padding = re.compile(f'(?<=[^"{delimiter}]") +(?=[{delimiter}]|$)')  # after a closing quote

    def parse(first: int, tidy: bool) -> Any:
        rest = (lines[i] for i in range(first, len(lines)))
        ended = ((padding.sub("", line) if tidy else line) + "\n" for line in rest)
        return csv.reader(ended, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)

    reader, tidy = parse(start, False), False
    while (first := start + reader.line_num) < len(lines):
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error:
            if not tidy:
                start, reader, tidy = first, parse(first, True), True
                continue
            raise ClipfeedError(
                f"{name}, line {first + 1}: a double quote is not closed, or text follows it; "
                'inside a quoted value, write a quote as ""'
            ) from None
        # A stray quote that a later one happens to close would swallow the rows between them.
        for i in range(first + 1, start + reader.line_num):
            if len(parts := lines[i].split(delimiter)) > 1 and any(
                is_file(part.strip()) and part.strip() not in cells for part in parts
            ):
                raise ClipfeedError(
                    f"{name}, line {first + 1}: a double quote is not closed before line {i + 1}"
                )
        if any(cells):
            yield first + 1, cells
