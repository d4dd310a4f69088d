"""Which columns have an item for each of their row's ranges."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clipfeed.errors import ClipfeedError, warn
from clipfeed.index.lists import as_captions, as_list
from clipfeed.index.view import IndexView
from clipfeed.literals import STRING
from clipfeed.records import extras
from clipfeed.records.arrow import TEXT, lengths, numbers

_SINGLE, _EMPTY = -1, -2  # in place of a list's length
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_PAIR = rf"\[\s*(?:{STRING}|{_NUMBER})\s*,\s*(?:{STRING}|{_NUMBER})\s*\]"
_OF_THE_PICTURE = re.compile(
    r"(.*_)?(resolution|size|shape|dimensions?|dims|hw|wh|b?box|crop|roi|aspect_ratio)"
)


def lists_by_range(
    whole: IndexView, counts: NDArray[np.int32], listed: NDArray[np.bool_]
) -> dict[str, NDArray[np.bool_]]:
    """A column's lists are about the ranges if every one is as long as its row's ranges."""
    captions = {"text", *whole.text_columns, *whole.captions}
    found = {
        name: np.concatenate([_lengths(cells, name in captions) for cells in whole.column(name)])
        for name in ("text", *whole.index.columns)
    }
    _check_captions(whole, found, counts, listed)
    by_range = {}
    for name, sizes in found.items():
        rows = listed & (sizes >= 0)
        fits = rows & (sizes == counts)
        # Lengths that never vary may agree by chance.
        by_chance = _OF_THE_PICTURE.fullmatch(name) and len(np.unique(sizes[rows])) == 1
        if fits.any() and (name in captions or (np.array_equal(fits, rows) and not by_chance)):
            by_range[name] = fits
    return by_range


def _check_captions(
    whole: IndexView,
    lists: dict[str, NDArray[np.int64]],
    counts: NDArray[np.int32],
    listed: NDArray[np.bool_],
) -> None:
    """A list of captions has one for each range. A single caption serves all the ranges of its row."""
    usual = [name for name in whole.text_columns if name in whole.index.columns]
    found = {name: lists[name] for name in whole.captions or [*usual, "text"] if name in lists}
    if usual and "text" in found:  # the index took the first item of a list, or its only one
        longest = np.max([found.get(name, np.full(len(counts), _SINGLE)) for name in usual], 0)
        found["text"] = np.where(longest >= 0, longest, np.where(found["text"] == _SINGLE, 1, found["text"]))
    for sizes in found.values():
        if (wrong := listed & (sizes >= 0) & (sizes != counts)).any():
            row = int(wrong.argmax())
            raise ClipfeedError(
                f"{whole.name}: the row of {whole.row(row).key} has {sizes[row]} caption(s) "
                f"for {counts[row]} range(s)"
            )
    if not whole.captions and (shared := (found["text"] == _SINGLE) & (counts > 1)).any():
        warn(
            f"{whole.name}: {shared.sum():,} rows have one caption for several ranges, which all get it. "
            f"The first: {whole.row(int(shared.argmax())).key}"
        )


def _lengths(cells: Any, of_captions: bool) -> NDArray[np.int64]:
    """Of each cell's list. Arrow counts the usual kinds, and Python the rest."""
    if cells.type not in (TEXT, extras.JSON):
        return np.where(numbers(cells.is_null()), _EMPTY, _SINGLE)
    text = cells.cast(TEXT).fill_null("")
    sizes = np.where(lengths(text) == 0, _EMPTY, _SINGLE)
    unknown = numbers(pc.match_substring_regex(text, r'^"?\[')).copy()
    for item in (STRING,) if of_captions else (STRING, _NUMBER, _PAIR):
        if unknown.any():
            plain = unknown & numbers(
                pc.match_substring_regex(text, rf"^\[\s*(?:(?:{item})\s*,\s*)*(?:{item})\s*\]$")
            )
            rows = np.flatnonzero(plain)
            sizes[rows] = pc.count_substring_regex(text.take(pa.array(rows)), item).to_numpy()
            unknown &= ~plain
    rows = np.flatnonzero(unknown)
    for row, cell in zip(rows, extras.values_of(cells.take(pa.array(rows))), strict=True):
        items = as_captions(cell) if of_captions else as_list(cell)
        sizes[row] = _SINGLE if items is None else len(items)
    return sizes
