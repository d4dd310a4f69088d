"""Arrow's stream format, in which `datasets` saves a table. Its binary values are ranges to read in place."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.storage.source import ByteSource

_LARGEST_UNMAPPED = 1 << 30
_SCHEMA_BYTES = 1 << 20


@contextmanager
def arrow_errors(name: str) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ClipfeedError(f"{name}: not a readable Arrow stream: {error}") from None


def read_schema(source: ByteSource) -> Any:
    with arrow_errors(source.name):
        return pa.ipc.open_stream(source.read(0, _SCHEMA_BYTES)).schema


def holds_bytes(kind: Any) -> bool:
    """Whether it is binary, or a struct with `bytes` as `datasets` writes media."""
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind["bytes"].type
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


class ArrowStream:
    def __init__(self, source: ByteSource) -> None:
        """A local file is mapped, so that its media is not read."""
        mapped = source.map(0, source.size)
        if mapped is None and source.size > _LARGEST_UNMAPPED:
            raise ClipfeedError(
                f"{source.name}: past the limit of {_LARGEST_UNMAPPED >> 30} GiB for an Arrow file that is "
                "not on a local disk; copy it there, or save the table with a smaller max_shard_size"
            )
        self._name, self._data = source.name, pa.py_buffer(mapped or source.read(0, source.size))
        with arrow_errors(source.name):
            self.table = pa.ipc.open_stream(self._data).read_all()
            self.table.validate(full=True)

    def ranges(self, column: str) -> list[range]:
        """Where each row's bytes lie in the file. A row that has none has an empty range."""
        found: list[range] = []
        for chunk in self.table[column].chunks:
            if pa.types.is_struct(chunk.type):
                chunk = chunk.flatten()[chunk.type.get_field_index("bytes")]
            if chunk.null_count == len(chunk):
                found += [range(0)] * len(chunk)
                continue
            _, ends, values = chunk.buffers()
            start = values.address - self._data.address
            if values.size and not 0 <= start <= self._data.size - values.size:
                raise ClipfeedError(f"{self._name}: it is compressed; save it again with save_to_disk")
            width = np.int32 if pa.types.is_binary(chunk.type) else np.int64
            edges = np.frombuffer(ends, width, chunk.offset + len(chunk) + 1)[chunk.offset :].tolist()
            found += (
                range(start + edges[i], start + edges[i + 1]) if is_valid else range(0)
                for i, is_valid in enumerate(chunk.is_valid().to_pylist())
            )
        return found

    def without_bytes(self) -> Any:
        """Its table with only the `path` of each struct of media, and nulls for each binary column."""
        table = self.table
        for i, field in enumerate(table.schema):
            if holds_bytes(field.type):
                column = pa.nulls(len(table))
                if pa.types.is_struct(field.type) and (at := field.type.get_field_index("path")) >= 0:
                    paths = table.column(i).flatten()[at].combine_chunks()
                    column = pa.StructArray.from_arrays([paths], ["path"])
                table = table.set_column(i, field.name, column)
        return table
