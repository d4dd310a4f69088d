"""JSON Lines in blocks: with Arrow where a block's rows are flat and alike, and otherwise with `json`."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.json

from clipfeed.errors import ClipfeedError
from clipfeed.records import extras
from clipfeed.records.arrow import BINARY, TEXT, Columns
from clipfeed.sources.tables.columns import column_names
from clipfeed.sources.tables.json_rows import as_rows, json_values
from clipfeed.sources.tables.numbers import matches
from clipfeed.sources.tables.table import Table
from clipfeed.sources.tables.text import Blocks

_SAMPLED_LINES = 64  # that give the types. Left to itself, Arrow would take some text for dates


def is_json_lines(head: str) -> bool:
    """Whether the first line is a whole value, and more follow."""
    first, _, rest = head.lstrip().partition("\n")
    with suppress(ClipfeedError):
        return bool(rest.strip()) and len(list(json_values(first, ""))) == 1
    return False


def read_json_lines(text: Blocks, table: Table, paths: Collection[str]) -> Table:
    line = 1
    for block in text():
        count = block.count("\n") + (not block.endswith("\n"))
        if columns := _with_arrow(block, count):
            table.add(np.arange(line, line + count), columns)
        else:
            table.add_rows(as_rows(json_values(block, table.name, line), table.name, "line", paths))
        line += count
    return table


def _with_arrow(block: str, count: int) -> Columns | None:
    with suppress(ClipfeedError, pa.ArrowException, UnicodeEncodeError):
        rows = [
            row for _, row in json_values("\n".join(block.split("\n", _SAMPLED_LINES)[:_SAMPLED_LINES]), "")
        ]
        if not all(isinstance(row, dict) for row in rows) or not matches(
            block, r"^(\{[^\n]*\} *\n)*(\{[^\n]*\})?$"
        ):
            return None
        types = {name: column.type for name, column in extras.from_rows(rows, "").items()}
        if BINARY in types.values():
            return None
        schema, data = (
            pa.schema((x, TEXT if kind == pa.null() else kind) for x, kind in types.items()),
            block.encode(),
        )
        read = pyarrow.json.read_json(
            pa.py_buffer(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=min(len(data) + 1, 1 << 30)),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
        read.validate(full=True)
        if len(read) == count:
            columns = (
                pa.nulls(count) if x.null_count == count else extras.finite(x.combine_chunks())
                for x in read.columns
            )
            return dict(zip(column_names(read.column_names, ""), columns, strict=True))
    return None
