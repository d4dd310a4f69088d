"""Cells that hold a list. A CSV spells one as Python or JSON does."""

import ast
import json
from contextlib import suppress
from typing import Any


def as_list(cell: Any) -> list[Any] | None:
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                cell = parse(cell)
                break
    return cell if isinstance(cell, list) else None


def item_of(cell: Any, item: int, count: int) -> Any:
    """A list that is as long as a row's `count` ranges has an item for each."""
    listed = as_list(cell)
    return listed[item] if listed is not None and len(listed) == count else cell
