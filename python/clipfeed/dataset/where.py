"""Filters. A comparison is parsed, never evaluated, and runs on whole columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clipfeed.errors import ClipfeedError, printable
from clipfeed.index.index import Row
from clipfeed.index.view import IndexView
from clipfeed.records import extras
from clipfeed.records.arrow import TEXT, lengths, numbers

_OPERATORS = {"==": "equal", "=": "equal", "!=": "not_equal", "<=": "less_equal", ">=": "greater_equal"}
_OPERATORS |= {"<": "less", ">": "greater"}
_COMPARISON = re.compile(r"""([^<>=!]+)(==|!=|<=|>=|<|>|=)\s*(?:'([^']*)'|"([^"]*)"|([^<>=!'"\s][^<>=]*))""")
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_TRUTHS = {"true": 1, "false": 0}


class Comparison(NamedTuple):
    written: str
    column: str
    operator: str
    value: str
    quoted: bool


def filtered(view: IndexView, conditions: Sequence[str | Callable[[Row], object]]) -> IndexView:
    """The samples for which all hold. Each condition sees only what those before it have kept."""
    before = len(view)
    for condition in [_parse(view, x) if isinstance(x, str) else x for x in conditions]:
        if isinstance(condition, Comparison):
            view = view.select(_holds(view, condition))
        else:
            view = view.select(np.fromiter((bool(condition(view.row(i))) for i in range(len(view))), bool))
    return replace(view, filtered=view.filtered + before - len(view))


def _parse(view: IndexView, written: str) -> Comparison:
    match = _COMPARISON.fullmatch(written.strip())
    if not match or re.search(r"\s(and|or|&&?|\|\|?)\s", match[5] or ""):
        raise ValueError(
            printable(
                f"where takes one comparison, such as 'score >= 5' or 'split == train', not {written!r}. "
                "Give a list of those that must all hold, or a function of the row"
            )
        )
    value = match[5] or match[3] or match[4] or ""
    return Comparison(written, view.resolve(match[1].strip()), _OPERATORS[match[2]], value, not match[5])


def _holds(view: IndexView, comparison: Comparison) -> NDArray[np.bool_]:
    found, first = np.zeros(len(view), bool), 0
    for piece in view.column(comparison.column):
        if piece.null_count < len(piece):
            cells, value = _comparable(piece, comparison, lambda i, at=first: view.row(at + i).key, view.name)  # type: ignore[misc]
            holds = pc.call_function(comparison.operator, [cells, value])
            found[first : first + len(piece)] = numbers(holds.fill_null(False))
        first += len(piece)
    return found


def _comparable(
    cells: Any, comparison: Comparison, key_of: Callable[[int], str], name: str
) -> tuple[Any, Any]:
    """The cells and the value, in one type."""
    written, column, operator, value, quoted = comparison
    truth, is_number = _TRUTHS.get(value.lower()), re.fullmatch(_NUMBER, value)
    is_mixed = cells.type == extras.JSON
    if is_mixed:
        values = extras.values_of(cells)
        cells = pa.array([x if x is None or isinstance(x, str) else extras.encode(x) for x in values], TEXT)
    if cells.type != TEXT:
        if truth is None and not is_number:
            raise ValueError(
                printable(f"{name}: in {written!r}, {column} holds numbers, and {value!r} is none")
            )
        if cells.type == pa.int64() and re.fullmatch(r"[-+]?[0-9]{1,18}", value):  # exact, for long ids
            return cells, int(value)
        return cells.cast(pa.float64(), safe=False), float(value if truth is None else truth)
    if value:  # empty text is missing, unless it is what is looked for
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if truth is not None and not quoted:
        return pc.utf8_lower(cells), value.lower()
    is_equality = operator in ("equal", "not_equal")
    if is_number and not quoted and (is_mixed or not is_equality):
        cells = pc.if_else(extras.is_missing(cells), None, cells)
    if quoted or not is_number or is_equality:
        return cells, value
    # As text, 10 would be less than 9.
    odd = ~numbers(pc.match_substring_regex(cells, f"^{_NUMBER}$").fill_null(True)) & (lengths(cells) > 0)
    if odd.any():
        i = int(odd.argmax())
        raise ClipfeedError(
            f"{name}: for {written!r}, the row of {key_of(i)} has {cells[i].as_py()!r:.80}, not a number"
        )
    return cells.cast(pa.float64()), float(value)
