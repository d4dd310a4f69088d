"""Reads ranges from cells, on whole columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clipfeed.errors import ClipfeedError
from clipfeed.index.view import IndexView
from clipfeed.records.arrow import TEXT, numbers

#: Called with a cell's position and what is wrong with it. If it returns, such cells count as empty.
Refuse = Callable[[int, str], None]

_CLOCK = (
    r"^(?P<sign>-?)(?:(?:(?P<hours>[0-9]+):)?(?P<minutes>[0-9]+):)?"
    r"(?P<seconds>(?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)$"
)
_TIME = r"[^\[\](),]+"
_PAIR = rf"\s*[\[(]{_TIME},{_TIME}[\])]\s*"
_ONE = rf"^({_PAIR}|{_TIME},{_TIME})$"
_SEVERAL = rf"^\s*[\[(]({_PAIR}(,{_PAIR})*,?)?\s*[\])]\s*$"


class Pairs(NamedTuple):
    """A row with no range has one of NaN."""

    start: NDArray[np.float64]
    end: NDArray[np.float64]
    counts: NDArray[np.int32]  #: by row
    listed: NDArray[np.bool_]  #: by row, whether it holds a list of ranges


def read_columns(start: Any, end: Any, in_frames: bool, refuse: Refuse) -> Pairs:
    ends = [_times(cells, in_frames, refuse) for cells in (start, end)]
    return Pairs(ends[0], ends[1], np.ones(len(start), np.int32), np.zeros(len(start), bool))


def seconds_in(view: IndexView, column: str) -> NDArray[np.float64]:
    """Each sample's time in a column, or NaN."""
    parts = [np.empty(0)]

    def refuse(i: int, why: str) -> None:
        key = view.record(sum(map(len, parts)) + i).key
        raise ClipfeedError(f"{view.name}: in the row of {key}, {why}")

    for cells in view.column(view.resolve(column)):
        parts.append(_times(cells, False, refuse))
    return np.concatenate(parts)


def read_pairs(cells: Any, in_frames: bool, refuse: Refuse) -> Pairs:
    """Each cell is a pair or a list of pairs, spelt as JSON or Python would."""
    cells = cells.cast(TEXT).fill_null("")
    one, listed, blank = (
        numbers(pc.match_substring_regex(cells, x)) for x in (_ONE, _SEVERAL, r"^[\s\[\]()]*$")
    )
    if (odd := ~(one | listed | blank)).any():
        refuse(i := int(odd.argmax()), f"{cells[i].as_py()!r:.80} is no pair of times, nor a list of pairs")
        cells, blank = pc.if_else(pa.array(odd), "", cells), blank | odd
    bare = pc.utf8_rtrim(pc.replace_substring_regex(cells, r"""[\s\[\]()'"]+""", ""), ",")
    parts = pc.split_pattern(pc.if_else(pc.equal(bare, ""), ",", bare), ",")
    counts = pc.list_value_length(parts).to_numpy() // 2
    owners = np.repeat(np.arange(len(cells)), 2 * counts)
    if len(owners) != len(flat := parts.flatten()):
        refuse(
            i := int((pc.list_value_length(parts).to_numpy() % 2).argmax()),
            f"{cells[i].as_py()!r:.80} lacks a time",
        )
        whole = pa.array(pc.list_value_length(parts).to_numpy() % 2 == 0)
        return read_pairs(pc.if_else(whole, cells, ""), in_frames, refuse)
    times = _times(flat, in_frames, lambda i, why: refuse(int(owners[i]), why))
    return Pairs(times[0::2], times[1::2], counts.astype(np.int32), listed & ~blank)


def _times(cells: Any, in_frames: bool, refuse: Refuse) -> NDArray[np.float64]:
    """Numbers, or clock times such as `0:01:02.5`. What is missing is NaN."""
    if pa.types.is_integer(cells.type) or cells.type in (pa.float64(), pa.null()):
        values, odd = _floats(cells), np.zeros(len(cells), bool)
    else:
        cells = pc.utf8_trim(cells.cast(TEXT), ' "')
        parts = pc.extract_regex(cells, _CLOCK)
        sign, hours, minutes, seconds = parts.flatten()
        values = _floats(pc.replace_substring(seconds, ",", "."))
        for unit, larger in ((60, minutes), (3600, hours)):
            values = values + unit * np.nan_to_num(_floats(pc.if_else(pc.equal(larger, ""), None, larger)))
        values = np.where(numbers(pc.equal(sign, "-").fill_null(False)), -values, values)
        odd = np.isnan(values) & ~numbers(pc.is_in(cells.fill_null(""), pa.array(["", "null", "None"], TEXT)))
        odd |= in_frames & numbers(pc.not_equal(minutes, "").fill_null(False))
    if (odd := odd | (in_frames & (np.nan_to_num(values) % 1 != 0))).any():
        kind = "frame number" if in_frames else "time in seconds or H:MM:SS.mmm"
        refuse(i := int(odd.argmax()), f"{cells[i].as_py()!r:.80} is no {kind}")
    return values


def _floats(cells: Any) -> NDArray[np.float64]:
    return numbers(cells.cast(pa.float64(), safe=False).fill_null(np.nan))
