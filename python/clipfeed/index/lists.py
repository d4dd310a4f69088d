"""Cells that hold a list. A CSV spells one as Python or JSON does."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed import literals

_SHORT = 512  # bytes of a cell that is quicker parsed again than remembered


def as_list(cell: Any) -> list[Any] | None:
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        try:
            cell = literals.parse(cell)
        except ValueError:
            return None
    return cell if isinstance(cell, list) else None


def as_captions(cell: Any) -> list[Any] | None:
    """Text is a list of captions only if they are quoted, so that `[music]` and `[1]` stay text."""
    items = as_list(cell)
    if not isinstance(cell, str) or not items:
        return items
    items = [None if item != item else item for item in items]
    kinds = set(map(type, items))
    return items if str in kinds and kinds <= {str, list, type(None)} else None


class Items:
    """Reads one item of a column's list, in a time that does not grow with the list."""

    def __init__(self, cell: Callable[[int], memoryview]) -> None:
        """`cell(row)` gives its text."""
        self._cell = cell
        self._starts: dict[int, NDArray[np.int32]] = {}

    def get(self, row: int, item: int) -> Any:
        text = self._cell(row)
        if (starts := self._starts.get(row)) is None:
            # In Latin-1, a character's position is its byte's.
            starts = np.array(literals.item_starts(str(text, "latin-1")), np.int32)
            if len(text) > _SHORT:
                self._starts[row] = starts
        value = literals.parse(str(text[starts[item] : starts[item + 1]], "utf-8"))
        return None if value != value else value
