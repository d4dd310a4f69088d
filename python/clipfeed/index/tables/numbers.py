"""Numbers in the cells of a text table."""

import re
from collections.abc import Callable
from typing import Any

_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+][0-9]{1,3})?")
_GROUPED = re.compile(r"-?([0-9]{1,3}|[1-9][0-9]{0,2}[.,][0-9]{3})")  # 1,234: a thousand, or a fraction?
_MISSING = frozenset({"", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"})


def has_decimal_comma(text: str, delimiter: str) -> bool:
    edge = f"[{delimiter}\n]"
    return delimiter != "," and re.search(rf'{edge}[ "-]*[0-9]+,[0-9]+[ "]*({edge}|$)', text) is not None


def typed(cells: list[str], decimal_comma: bool) -> list[Any]:
    """Numbers if every cell plainly is one or is missing, so that `007` stays text. Empty cells are None."""
    values = {cell for cell in cells if cell not in _MISSING}
    convert: Callable[[str], Any] | None = None
    if all(map(_INTEGER.fullmatch, values)):
        convert = int
    elif not decimal_comma:
        convert = float if all(map(_DECIMAL.fullmatch, values)) else None
    elif not all(map(_GROUPED.fullmatch, values)) and all(_DECIMAL.fullmatch(_pointed(x)) for x in values):
        convert = lambda value: float(_pointed(value))  # noqa: E731
    if convert is None or not values:
        return [cell or None for cell in cells]
    return [None if cell in _MISSING else convert(cell) for cell in cells]


def _pointed(value: str) -> str:
    return value.replace(",", ".")
