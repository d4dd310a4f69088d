"""JSON and JSON Lines, told apart by their content."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from clipfeed.errors import ClipfeedError
from clipfeed.literals import DEEPEST
from clipfeed.sources.tables.columns import NotAManifest, Rows, column_name, with_column_names

_SPACE = re.compile(r"\s*")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        for name, value in pairs:
            if result[name] is not value and result[name] != value:
                raise ValueError(f"{name!r} is given twice, with different values")
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


def json_values(text: str, name: str, first_line: int = 1) -> Iterator[tuple[int, Any]]:
    """The values that follow each other in a text, each with the line where it starts."""
    line, counted, position = first_line, 0, 0
    while (space := _SPACE.match(text, position)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            at = first_line + error.lineno - 1
            begun = f" (in the value that starts on line {line})" if at != line else ""
            raise ClipfeedError(
                f"{name}, line {at}, column {error.colno}: not valid JSON: {error.msg}{begun}"
            ) from None
        except (ValueError, RecursionError) as error:
            raise ClipfeedError(f"{name}, line {line}: {error}") from None
        if text.count("[", start, position) + text.count("{", start, position) > DEEPEST and _is_deep(value):
            raise ClipfeedError(f"{name}, line {line}: it is nested past the limit of {DEEPEST} levels")
        yield line, value


def _is_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(DEEPEST):
        inner = (x for outer in level for x in (outer.values() if isinstance(outer, dict) else outer))
        level = [x for x in inner if isinstance(x, dict | list)]
    return bool(level)


def json_rows(
    values: list[tuple[int, Any]],
    name: str,
    paths: Collection[str],
    is_file: Callable[[str], bool],
    by_id: Callable[[dict[str, Any]], list[Any] | None] = lambda _: None,
) -> tuple[Rows, str]:
    """The rows, and what their numbers count: lines, or the items of one document."""
    unit, document = "line", values[0][1] if len(values) == 1 else None
    items = _items(document, name, paths, is_file)
    if items is None and isinstance(document, dict):
        items = by_id(document)
    if items is not None:
        values, unit = list(enumerate(items, 1)), "item"
    return as_rows(values, name, unit, paths), unit


def as_rows(values: Iterable[tuple[int, Any]], name: str, unit: str, paths: Collection[str]) -> Rows:
    rows: Rows = []
    for number, value in values:
        place = f"{name}, {unit} {number}"
        if isinstance(value, str):
            value = {next(iter(paths)): value}
        if not isinstance(value, dict | None):
            raise NotAManifest(f"{place}: expected an object with a path and a caption, not {value!r:.80}")
        if value:
            rows.append((number, with_column_names(value, place)))
    return rows


def _items(
    document: Any, name: str, paths: Collection[str], is_file: Callable[[str], bool]
) -> list[Any] | None:
    """The rows inside a document, or None if it is one row itself."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None

    def is_row(value: Any) -> bool:
        return isinstance(value, dict) and any(column_name(key) in paths for key in value)

    if any(column_name(key) in paths and isinstance(value, str) for key, value in document.items()):
        return None
    if document and all(map(is_row, document.values())):  # {"id": {"path": ...}}
        return list(document.values())
    if document and all(map(is_file, document)):  # {"a.mp4": "caption"} or {"a.mp4": {"caption": ...}}
        return [
            {next(iter(paths)): path, **(value if isinstance(value, dict) else {"text": value})}
            for path, value in document.items()
        ]
    tables = [key for key, value in document.items() if isinstance(value, list) and any(map(is_row, value))]
    if len(tables) > 1:
        raise ClipfeedError(
            f"{name}: {' and '.join(map(repr, tables))} each list samples; keep one to a file"
        )
    if tables:  # {"data": [...]}
        return list(document[tables[0]])
    if is_row(document) and all(isinstance(column, list | dict) for column in document.values()):
        # One entry per column, as pandas writes.
        columns = {key: dict(enumerate(x)) if isinstance(x, list) else x for key, x in document.items()}
        labels = next(iter(columns.values())).keys()
        if any(column.keys() != labels for column in columns.values()):
            raise ClipfeedError(f"{name}: the columns {', '.join(columns)} differ in length")
        return [{key: column[label] for key, column in columns.items()} for label in labels]
    return None
