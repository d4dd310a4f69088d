"""The user's own columns. Each is boolean, integer, real or text, or else JSON in a binary column."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from typing import Any

import pyarrow as pa

from clipfeed.errors import ClipfeedError
from clipfeed.records.arrow import BINARY, TEXT, Columns, numbers

PREFIX = "extra."  # of their names beside a record's fields
_MOST_COLUMNS = 10_000
JSON = BINARY
_NO_NUMBERS = (
    "nan -nan na n/a #n/a <na> null none inf +inf -inf infinity +infinity -infinity #div/0! #num! #value!"
)
#: What tables have in place of a number.
MISSING = frozenset(
    ["", "NaN", *(case(x) for x in _NO_NUMBERS.split() for case in (str, str.upper, str.title))]
)
_PLAIN = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: TEXT}
_ENCODER = json.JSONEncoder(separators=(",", ":"), default=str)


def typed(values: Sequence[Any]) -> Any:
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values))
    if kinds - _PLAIN.keys():
        values = list(map(_plain, values))
        kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float}:
        kinds = {float}
    if len(kinds) == 1 and (kind := _PLAIN.get(kinds.pop())):
        with suppress(OverflowError, UnicodeEncodeError, pa.ArrowInvalid):  # JSON holds these exactly
            return finite(pa.array(values, kind))
    return _as_json(values)


def from_arrow(array: Any) -> Any:
    """A column of any type, in one of ours."""
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return from_arrow(array.dictionary_decode())
    if types.is_boolean(kind) or types.is_null(kind):
        return array
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if types.is_integer(kind) or types.is_floating(kind):
            return finite(array.cast(pa.int64() if types.is_integer(kind) else pa.float64()))
        if types.is_string(kind) or kind == TEXT:
            return array.cast(TEXT)
    return typed(python_values(array))


def python_values(array: Any) -> list[Any]:
    return list(array.cast(_in_microseconds(array.type), safe=False).to_pylist())


def check_count(names: Sized, place: str) -> None:
    if len(names) > _MOST_COLUMNS:
        raise ClipfeedError(f"{place}: the rows have more than the limit of {_MOST_COLUMNS:,} columns")


def from_rows(rows: Sequence[Mapping[str, Any]], place: str) -> Columns:
    names = dict.fromkeys(name for row in rows for name in row)
    check_count(names, place)
    return {name: typed([row.get(name) for row in rows]) for name in names}


def prefixed(columns: Columns) -> Columns:
    return {PREFIX + name: column for name, column in columns.items()}


def concatenate(parts: Sequence[Columns], lengths: Sequence[int]) -> Columns:
    """The parts may have different columns, in different types."""
    joined = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        pieces = [part.get(name, pa.nulls(length)) for part, length in zip(parts, lengths, strict=True)]
        kind = common_type(piece.type for piece in pieces)
        joined[name] = pa.concat_arrays([conform(piece, kind) for piece in pieces])
    check_count(joined, "the JSON captions")
    return joined


def narrowed(columns: Columns) -> Columns:
    """Some rows of a table, with the columns, the types and the order that those rows alone would give."""
    used = {name: x for name, x in columns.items() if x.null_count < len(x) or x.type == pa.null()}
    names = sorted(used, key=lambda name: int(numbers(used[name].is_valid()).argmax()))
    return {name: typed(values_of(used[name])) if used[name].type == JSON else used[name] for name in names}


def among(columns: Columns) -> Columns:
    """Those of a stored batch."""
    return {name.removeprefix(PREFIX): x for name, x in columns.items() if name.startswith(PREFIX)}


def values_of(column: Any) -> list[Any]:
    values: list[Any] = column.to_pylist()
    return [x and json.loads(x) for x in values] if column.type == JSON else values


def common_type(kinds: Iterable[Any]) -> Any:
    found = set(kinds) - {pa.null()}
    if found == {pa.int64(), pa.float64()}:
        return pa.float64()
    return JSON if len(found) > 1 else found.pop() if found else pa.null()


def conform(column: Any, kind: Any) -> Any:
    if column.type == kind:
        return column
    return _as_json(column.to_pylist()) if kind == JSON else column.cast(kind, safe=False)


def finite(column: Any) -> Any:
    """Tables use NaN for a missing value."""
    if column.type != pa.float64():
        return column
    import pyarrow.compute as pc

    return pc.if_else(pc.is_finite(column), column, None)


def is_missing(cells: Any) -> Any:
    """Of a column of text."""
    import pyarrow.compute as pc

    return pc.is_in(cells, pa.array(MISSING, TEXT))


def encode(value: Any) -> str:
    return _ENCODER.encode(_plain(value))


def _as_json(values: Sequence[Any]) -> Any:
    return pa.array([None if (text := encode(x)) == "null" else text for x in values], JSON)


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's
        return _plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)


def _in_microseconds(kind: Any) -> Any:
    """Python's times have no nanoseconds."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_in_microseconds(kind.key_type), _in_microseconds(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_in_microseconds(kind.value_type))
    if getattr(kind, "unit", None) != "ns":
        return kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")
