"""Numbers in the cells of a text table."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clipfeed.records.arrow import BINARY, from_numpy, lengths
from clipfeed.records.extras import finite, is_missing

_DECIMAL = r"-?(0|[1-9][0-9]{0,14})(%s[0-9]+)?([eE][-+][0-9]{1,3})?"
_FORMS = {
    "integer": r"-?(0|[1-9][0-9]{0,17})",
    "point": _DECIMAL % r"\.",
    "point or comma": _DECIMAL % "[.,]",
    "grouped": r"-?([0-9]{1,3}|[1-9][0-9]{0,2}[.,][0-9]{3})",  # 1,234: a thousand, or a fraction?
}


def has_decimal_comma(text: str, delimiter: str) -> bool:
    edge = f"[{delimiter}\n]"
    return delimiter != "," and matches(text, rf'(^|{edge})[ "-]*[0-9]+,[0-9]+[ "]*({edge}|$)')


def matches(text: str | bytes, pattern: str) -> bool:
    """Arrow's regular expressions take linear time, and no stack."""
    data = pa.py_buffer(text.encode() if isinstance(text, str) else text)
    ends = pa.py_buffer(np.array([0, data.size], np.int64))
    whole = pa.Array.from_buffers(BINARY, 1, [None, ends, data])  # `pa.array` would copy it
    return bool(pc.match_substring_regex(whole, pattern)[0].as_py())


class ColumnType:
    """Numbers if every cell plainly is one or is missing, so that `007` stays text. Empty cells are None."""

    def __init__(self, commas: bool) -> None:
        """`commas` says whether the delimiter leaves room for a decimal comma."""
        self._forms = list(_FORMS)[: 4 if commas else 2]  # that every value so far has
        self._any_value = self.any_cell = False

    def see(self, cells: Any) -> None:
        self.any_cell |= bool(lengths(cells).any())
        if self._forms and len(values := cells.filter(pc.invert(is_missing(cells)))):
            self._any_value = True
            self._forms = [
                x for x in self._forms if pc.all(pc.match_substring_regex(values, f"^({_FORMS[x]})$")).as_py()
            ]

    def convert(self, decimal_comma: bool, cells: Any) -> Any:
        forms = self._forms if self._any_value else []
        real = "point or comma" in forms and "grouped" not in forms if decimal_comma else "point" in forms
        if "integer" not in forms and not real:
            return pc.if_else(from_numpy(lengths(cells) > 0), cells, None)
        values = pc.if_else(is_missing(cells), None, cells)
        if "integer" in forms:
            return values.cast(pa.int64())
        return finite(
            (pc.replace_substring(values, ",", ".") if decimal_comma else values).cast(pa.float64())
        )
