"""Gives a view the columns of a file that `clipfeed plan --save-findings` has written."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clipfeed.dataset.streams import warn_of_left_out
from clipfeed.errors import ClipfeedError
from clipfeed.index.index import Rejected
from clipfeed.index.view import IndexView
from clipfeed.records import extras
from clipfeed.records.arrow import TEXT, numbers
from clipfeed.sources.tables.columns import NotAManifest
from clipfeed.sources.tables.delimited import read_delimited
from clipfeed.sources.tables.table import Table
from clipfeed.sources.tables.text import text_of
from clipfeed.storage import hosts
from clipfeed.storage.opening import open_source
from clipfeed.storage.urls import redact

PREFIX = "found_"
BOX = PREFIX + "box"
_KNOWN = "_known"  # whether the file has a row for the sample


def identities(view: IndexView) -> dict[str, Any]:
    """What tells a row's sample. The letter keeps a spreadsheet from rounding the number."""
    contents = pa.array(view.stored("content", np.int64).view(np.uint64)).cast(TEXT)
    marked = pc.binary_join_element_wise(pa.scalar("c", TEXT), contents, pa.scalar("", TEXT))
    return {"key": pa.array(view.keys(), TEXT), "content": marked}


def with_findings(view: IndexView, location: str) -> IndexView:
    """A sample that the file does not know has no finding, until `without_unknown` leaves it out."""
    hosts.name(location)
    name, columns = _read(location)
    if "dataset" in columns and view.name in (names := columns["dataset"].cast(TEXT)).unique().to_pylist():
        columns = {x: column.filter(pc.equal(names, view.name)) for x, column in columns.items()}
    rows = pc.index_in(_joined(identities(view)), _joined(columns))
    if len(view) and rows.null_count == len(view):
        raise ClipfeedError(f"{name}: it has no row for any file of {view.name}")
    added = {x: _cells(name, x, cells).take(rows) for x, cells in columns.items() if x.startswith(PREFIX)}
    if taken := added.keys() & set(view.index.columns):
        raise ClipfeedError(f"{name}: {view.name} has a column {min(taken)!r} of its own; rename that")
    added = {x: cells if x == BOX else cells.fill_null(False) for x, cells in added.items()}
    return replace(view, added=added | {_KNOWN: rows.is_valid()})


def without_unknown(view: IndexView, location: str) -> IndexView:
    """Call it after `where`, since the file has no rows for what that dropped when it was written."""
    added = dict(view.added)
    known = numbers(added.pop(_KNOWN))
    why = f"it is new or has changed since {redact(location)} was written; save the findings again"
    left_out = tuple(Rejected(key, f"{key}: {why}") for key in view.select(~known).keys())  # noqa: SIM118
    view = replace(view, added=added).select(known, left_out)
    warn_of_left_out(view, left_out)
    return view


def _read(location: str) -> tuple[str, dict[str, Any]]:
    with open_source(location) as source:
        name, texts = source.name, ["dataset", "content", BOX]
        text = text_of(source, None)
        unfit = ClipfeedError(f"{name}: it is no file of findings, which has rows with a key and a content")
        try:
            table = read_delimited(text, lambda: Table(name, "line", []), ["key"], texts, lambda _: False)
        except NotAManifest:
            raise unfit from None
    if not table.length or not {"key", "content"} <= table.names.keys():
        raise unfit
    chunks = list(table.chunks())
    return name, extras.concatenate([columns for _, columns in chunks], [len(lines) for lines, _ in chunks])


def _joined(columns: dict[str, Any]) -> Any:
    parts = (pc.utf8_trim_whitespace(columns[x].cast(TEXT)) for x in ("content", "key"))
    return pc.binary_join_element_wise(*parts, pa.scalar(" ", TEXT))


def _cells(file: str, name: str, cells: Any) -> Any:
    try:
        return cells.cast(TEXT if name == BOX else pa.bool_())
    except pa.ArrowInvalid as error:
        raise ClipfeedError(f"{file}: {name} must be true or false in each row: {error}") from None
