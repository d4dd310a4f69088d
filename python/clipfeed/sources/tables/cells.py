"""Splits blocks of delimited text into cells: with Arrow where a block is plain, and otherwise with `csv`."""

import csv
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from clipfeed.errors import ClipfeedError
from clipfeed.records.arrow import TEXT, Numbers, from_numpy, lengths, numbers
from clipfeed.sources.tables.header import split_label
from clipfeed.sources.tables.numbers import matches

SPACES = "".join(letter for letter in map(chr, range(0x3001)) if letter.isspace())  # as `str.strip` has them
_LONGEST_ROW = 256 << 20


class Dialect(NamedTuple):
    name: str
    delimiter: str
    quoted: bool
    is_file: Callable[[str], bool]

    def columns(
        self, blocks: Iterator[str], line: int, header: list[str], count: int
    ) -> Iterator[tuple[Numbers, list[Any]]]:
        """The lines and the first `count` columns of the rows that are neither blank nor the header."""
        rest, block = "", next(blocks, None)
        while block is not None:
            text, block = rest + block, next(blocks, None)
            if plain := self._with_arrow(text, header, count):
                kept, columns = plain
                yield np.flatnonzero(kept) + line, columns
                rest, line = "", line + len(kept)
                continue
            lines, places, rows = text.removesuffix("\n").split("\n"), [], []
            done = len(lines)
            for place, cells in self.records(lines, line, last=block is None or len(rest) > _LONGEST_ROW):
                if not cells:
                    done = place - line
                elif any(cells[count:]):
                    raise ClipfeedError(
                        f"{self.name}, line {place}: {len(cells)} values for {count} columns; "
                        f"put a value that holds {self.delimiter!r} in double quotes"
                    )
                elif cells != header:  # files that were joined end to end repeat it
                    places.append(place)
                    rows.append(cells[:count] + [""] * (count - len(cells)))
            rest, line = "".join(f"{x}\n" for x in lines[done:]), line + done
            if rows:
                yield np.array(places, np.int64), [pa.array(cells, TEXT) for cells in zip(*rows, strict=True)]

    def records(self, lines: list[str], line: int, last: bool) -> Iterator[tuple[int, list[str]]]:
        """Unless these are the `last` lines, a record that goes on beyond them comes without cells."""
        name, delimiter, start = self.name, self.delimiter, 0
        if delimiter == " ":
            yield from ((i, split_label(x, self.is_file)) for i, x in enumerate(lines, line) if x.strip())
            return
        csv.field_size_limit(max(csv.field_size_limit(), min(sum(map(len, lines)) + len(lines), 2**31 - 1)))
        padding = re.compile(f'(?<=[^"{delimiter}]") +(?=[{delimiter}]|$)')  # after a closing quote

        def parse(first: int, tidy: bool) -> Any:
            rest = (lines[i] for i in range(first, len(lines)))
            ended = ((padding.sub("", text) if tidy else text) + "\n" for text in rest)
            quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
            return csv.reader(ended, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)

        reader, tidy = parse(start, False), False
        while (first := start + reader.line_num) < len(lines):
            try:
                cells = [cell.strip() for cell in next(reader)]
            except csv.Error:
                if not last and start + reader.line_num == len(lines):
                    yield line + first, []
                    return
                if not tidy:
                    start, reader, tidy = first, parse(first, True), True
                    continue
                raise ClipfeedError(
                    f"{name}, line {line + first}: a double quote is not closed, or text follows it; "
                    'inside a quoted value, write a quote as ""'
                ) from None
            # A stray quote that a later one happens to close would swallow the rows between them.
            for i in range(first + 1, start + reader.line_num):
                if len(parts := lines[i].split(delimiter)) > 1 and any(
                    self.is_file(part.strip()) and part.strip() not in cells for part in parts
                ):
                    raise ClipfeedError(
                        f"{name}, line {line + first}: a double quote is not closed before line {line + i}"
                    )
            if any(cells):
                yield line + first, cells

    def _with_arrow(self, text: str, header: list[str], count: int) -> tuple[Any, list[Any]] | None:
        """Which lines are rows, and their columns. Arrow forgives stray quotes, so it is given none."""
        mark, names = self.delimiter, list(map(str, range(len(header))))
        cell = f'("([^"\n]|"")*"| *([^" {mark}\n][^{mark}\n]*)?)'
        data = text.encode()
        if mark == " " or (self.quoted and '"' in text and not matches(data, f"^({cell}[{mark}\n])*{cell}$")):
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=min(len(data) + 1, 1 << 30)
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=mark, quote_char=self.quoted and '"', ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, TEXT)),
            )
        except pa.ArrowInvalid:
            return None
        columns = [pc.utf8_trim(column.combine_chunks(), SPACES) for column in table.columns]
        if any(lengths(column).any() for column in columns[count:]):
            return None
        kept = np.any([lengths(column) > 0 for column in columns], 0)
        for i in np.flatnonzero(numbers(pc.equal(columns[0], header[0]))).tolist():
            kept[i] &= [column[i].as_py() for column in columns] != header
        return kept, [column if kept.all() else column.filter(from_numpy(kept)) for column in columns[:count]]
