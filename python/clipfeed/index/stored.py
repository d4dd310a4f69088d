"""The index file: one uncompressed Arrow record batch, the samples first and the rejected after them."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, BinaryIO, get_type_hints

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clipfeed.errors import ClipfeedError
from clipfeed.index.record import Record
from clipfeed.storage.locations import read_bytes
from clipfeed.storage.source import open_source, storage_errors
from clipfeed.storage.urls import is_url

VERSION = 1
MAGIC = b"ARROW1"

_ARROW_TYPES = {str: pa.large_string(), int: pa.int64(), float: pa.float64()}
_SCHEMA = pa.schema([(name, _ARROW_TYPES[kind]) for name, kind in get_type_hints(Record).items()])
_FINGERPRINTED = ("key", "text", "num_frames", "width", "height", "fps", "aspect", "size", "layout")
_PATHS = ("location", "embeddings")  # binary, as a file's name need not be UTF-8
for _name in _PATHS:
    _SCHEMA = _SCHEMA.set(_SCHEMA.get_field_index(_name), pa.field(_name, pa.large_binary()))


class DamagedIndex(ClipfeedError):
    """An index whose bytes have changed, which is safe to replace."""


class _Column:
    """Values read straight from Arrow's buffers, which is quicker than through its scalars."""

    def __init__(self, kind: Any, length: int, values: Any, text: Any = None) -> None:
        dtype = np.float64 if kind == pa.float64() else np.int64
        self.values: NDArray[Any] = np.frombuffer(values or b"", dtype, length + (text is not None))
        self._items: Any = self.values.data  # gives Python's numbers
        self._text = None if text is None else memoryview(text)  # if so, the values are offsets into it

    @classmethod
    def pack(cls, field: Any, items: list[Any]) -> "_Column":
        if pa.types.is_primitive(field.type):
            values = np.array(items, np.float64 if field.type == pa.float64() else np.int64)
            return cls(field.type, len(items), values.tobytes())
        errors = "surrogateescape" if field.name in _PATHS else "backslashreplace"
        encoded = [item.encode("utf-8", errors) for item in items]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return cls(field.type, len(items), offsets.tobytes(), b"".join(encoded))

    def __getitem__(self, i: int) -> Any:
        if self._text is None:
            return self._items[i]
        return str(self._text[self._items[i] : self._items[i + 1]], "utf-8", "surrogateescape")

    def buffers(self, length: int) -> list[memoryview]:
        """The bytes of the first `length` values."""
        if self._text is None:
            return [self.values[:length].data]
        return [self.values[: length + 1].data, self._text[: self._items[length]]]


class Table:
    """The records of an index, in memory or mapped from a file."""

    def __init__(self, data: dict[str, _Column], about: dict[str, Any]) -> None:
        self.data = data
        self.about = about
        self.length = len(data["size"].values)

    @classmethod
    def pack(cls, samples: Sequence[Record], rejected: Sequence[Record], columns: Sequence[str]) -> "Table":
        records = [*samples, *rejected]
        data = {
            field.name: _Column.pack(field, list(map(attrgetter(field.name), records))) for field in _SCHEMA
        }
        digest = hashlib.sha256()
        for name in _FINGERPRINTED:
            for buffer in data[name].buffers(len(samples)):
                digest.update(buffer)
        about = {"samples": len(samples), "columns": list(columns), "fingerprint": digest.hexdigest()}
        table = cls(data, about)
        about["checksum"] = table._checksum()
        return table

    @classmethod
    def read(cls, location: str, *, trusted: dict[str, Any] | None = None) -> "Table":
        """Map a file and check every byte of it, unless its `about` is the `trusted` one."""
        with open_source(location) as source:
            if not MAGIC.startswith(source.read(0, len(MAGIC))):
                raise ClipfeedError(f"{location}: not a clipfeed index")
        with storage_errors(location):
            if is_url(location):
                whole = pa.py_buffer(read_bytes(location))
            else:
                with pa.memory_map(location) as file:  # the mapping outlives the descriptor
                    whole = file.read_buffer()
        try:
            table = cls._parse(pa.ipc.open_file(whole), location)
            if table.about != trusted and table.about["checksum"] != table._checksum():
                raise ValueError("its checksum is wrong")
        except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
            raise DamagedIndex(f"{location}: the index is damaged ({error}); build it again") from None
        return table

    @classmethod
    def _parse(cls, reader: Any, location: str) -> "Table":
        metadata = reader.schema.metadata or {}
        if b"clipfeed.index" not in metadata:
            raise ClipfeedError(f"{location}: an Arrow file, but not a clipfeed index")
        about = json.loads(metadata[b"clipfeed.index"])
        if (version := about.pop("version") if isinstance(about, dict) else 0) > VERSION:
            raise ClipfeedError(
                f"{location}: an index of format version {version}, and this clipfeed reads up to "
                f"{VERSION}; upgrade clipfeed, or build an index at another path"
            )
        if version != VERSION or not reader.schema.equals(_SCHEMA):
            raise ValueError("its columns are not those of its version")
        batch = reader.get_batch(0)
        batch.validate()
        data = {
            field.name: _Column(field.type, len(batch), *array.buffers()[1:])
            for field, array in zip(_SCHEMA, batch.columns, strict=True)
        }
        return cls(data, about)

    def write(self, file: BinaryIO) -> None:
        schema = _SCHEMA.with_metadata({"clipfeed.index": json.dumps({"version": VERSION, **self.about})})
        arrays = [
            pa.Array.from_buffers(
                field.type, self.length, [None, *map(pa.py_buffer, column.buffers(self.length))]
            )
            for field, column in zip(_SCHEMA, self.data.values(), strict=True)
        ]
        with pa.ipc.new_file(file, schema) as writer:
            writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=schema))

    def __getitem__(self, i: int) -> Record:
        return Record._make([column[i] for column in self.data.values()])

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(self.length))

    def _checksum(self) -> int:
        about = self.about
        checksum = zlib.crc32(json.dumps([about["samples"], about["columns"], about["fingerprint"]]).encode())
        for column in self.data.values():
            for buffer in column.buffers(self.length):
                checksum = zlib.crc32(buffer, checksum)
        return checksum
