"""Records as Arrow columns, and those columns' raw buffers."""

from collections.abc import Sequence
from typing import Any, get_type_hints

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clipfeed.formats.blob import Blob
from clipfeed.records.record import Record

BATCH_ROWS = 1 << 14
PATHS = ("location", "embeddings")  # binary, as a file's name need not be UTF-8
TEXT, BINARY = pa.large_string(), pa.large_binary()
_TYPES = {str: TEXT, bytes: BINARY, int: pa.int64(), float: pa.float64()}
_HINTS = get_type_hints(Record) | get_type_hints(Blob) | {"reason": str, "code": str}
_STORED_ORDER = (
    "key", "text", "num_frames", "width", "height", "fps", "duration", "aspect", "location", "file_size",
    "member", "offset", "size", "layout", "channels", "embeddings", "signature", "reason", "header_offset",
    "header_size", "digest", "packing", "stored_size", "packets", "sound", "content", "code", "traits",
    "timing", "span_start", "span_frames",
)  # fmt: skip
#: The fields of a record and of its blob, and a rejection's `reason` and `code`.
RECORDS = pa.schema((name, BINARY if name in PATHS else _TYPES[_HINTS[name]]) for name in _STORED_ORDER)

Numbers = NDArray[np.int64]
Columns = dict[str, Any]  # Arrow arrays of one length


def array_of(name: str, values: Sequence[Any]) -> Any:
    """The column of a record's field."""
    kind, errors = RECORDS.field(name).type, "surrogateescape" if name in PATHS else "backslashreplace"
    if values and not values[0] and values[0] is not None and values.count(values[0]) == len(values):
        return blanks(name, len(values))  # most fields are, in most datasets
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:
        return pa.array([x and x.encode("utf-8", errors) for x in values], kind)


def blanks(name: str, length: int) -> Any:
    """A column of zeros or of empty strings."""
    kind, zeros = RECORDS.field(name).type, pa.py_buffer(bytes(8 * (length + 1)))
    text = [pa.py_buffer(b"")] if kind in (TEXT, BINARY) else []
    return pa.Array.from_buffers(kind, length, [None, zeros, *text])


def columns_of(batch: Any) -> Columns:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def batch_of(columns: Columns) -> Any:
    return pa.record_batch(list(columns.values()), list(columns))


def from_numpy(values: NDArray[Any]) -> Any:
    """Like `pa.array`, which would import pandas."""
    if values.dtype == bool:
        return pa.Array.from_buffers(
            pa.bool_(), len(values), [None, pa.py_buffer(np.packbits(values, bitorder="little"))]
        )
    values = np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def numbers(array: Any) -> NDArray[Any]:
    """A view of a column's numbers, or of its strings' offsets. Booleans are copied."""
    buffer, first, length = array.buffers()[1] or b"", array.offset, len(array)
    if array.type == pa.bool_():
        return np.unpackbits(np.frombuffer(buffer, np.uint8), count=first + length, bitorder="little")[
            first:
        ].view(bool)
    count = length + (array.type in (TEXT, BINARY))
    kind = np.float64 if array.type == pa.float64() else np.int64
    return np.frombuffer(buffer, kind, count, 8 * first) if length else np.zeros(count, kind)


def lengths(array: Any) -> NDArray[np.int64]:
    return np.diff(numbers(array))


def characters(array: Any) -> memoryview:
    """The bytes of all its strings."""
    offsets = numbers(array)
    return memoryview(array.buffers()[2] or b"")[offsets[0] : offsets[-1]]


def paths_in(array: Any) -> list[str]:
    return [path.decode("utf-8", "surrogateescape") for path in array.to_pylist()]


def cell_bytes(column: Any, nullable: bool) -> list[Any]:
    if column.type == pa.null():
        return []
    present: Any = b""
    if nullable or column.null_count:
        validity = column.buffers()[0] if column.null_count else None
        bits = validity and pa.Array.from_buffers(
            pa.bool_(), len(column), [None, validity], offset=column.offset
        )
        present = numbers(bits) if validity else np.ones(len(column), bool)
    if column.type in (TEXT, BINARY):
        return [present, lengths(column), characters(column)]
    values = numbers(column)
    return [present, np.where(present, values, values.dtype.type(0)) if column.null_count else values]
