"""The index file: one uncompressed Arrow record batch, the samples first and the rejected after them."""

import hashlib
import json
import mmap
import os
import weakref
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
from clipfeed.storage.urls import local_path, redact

VERSION = 2
MAGIC = b"ARROW1"

_FINGERPRINTED = ("key", "text", "num_frames", "width", "height", "fps", "aspect", "size", "layout")
_PATHS = ("location", "embeddings")  # binary, as a file's name need not be UTF-8
_ARROW_TYPES = {str: pa.large_string(), bytes: pa.large_binary(), int: pa.int64(), float: pa.float64()}
_FIELDS = [
    pa.field(x, _ARROW_TYPES[bytes if x in _PATHS else kind]) for x, kind in get_type_hints(Record).items()
]
_SCHEMA = pa.schema(_FIELDS)
_SCHEMAS = {1: pa.schema(_FIELDS[:19]), 2: _SCHEMA}


class DamagedIndex(ClipfeedError):
    """An index whose bytes have changed, which is safe to replace."""


class _Column:
    """Values read straight from Arrow's buffers, which is quicker than through its scalars."""

    def __init__(self, field: Any, length: int, values: Any, text: Any = None) -> None:
        dtype = np.float64 if field.type == pa.float64() else np.int64
        self._raw = field.type == pa.large_binary() and field.name not in _PATHS
        self.values: NDArray[Any] = np.frombuffer(values or b"", dtype, length + (text is not None))
        self._items: Any = self.values.data  # gives Python's numbers
        self._text = None if text is None else memoryview(text)  # if so, the values are offsets into it

    @classmethod
    def pack(cls, field: Any, items: list[Any]) -> "_Column":
        if pa.types.is_primitive(field.type):
            values = np.array(items, np.float64 if field.type == pa.float64() else np.int64)
            return cls(field, len(items), values.tobytes())
        errors = "surrogateescape" if field.name in _PATHS else "backslashreplace"
        encoded = (
            items if items and isinstance(items[0], bytes) else [x.encode("utf-8", errors) for x in items]
        )
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return cls(field, len(items), offsets.tobytes(), b"".join(encoded))

    def __getitem__(self, i: int) -> Any:
        if self._text is None:
            return self._items[i]
        value = self._text[self._items[i] : self._items[i + 1]]
        return bytes(value) if self._raw else str(value, "utf-8", "surrogateescape")

    def buffers(self, length: int) -> list[memoryview]:
        """The bytes of the first `length` values."""
        if self._text is None:
            return [self.values[:length].data]
        return [self.values[: length + 1].data, self._text[: self._items[length]]]


class IndexTable:
    """The records of an index, in memory or mapped from a file."""

    def __init__(self, data: dict[str, _Column], about: dict[str, Any], version: int = VERSION) -> None:
        self.data, self.version = data, version
        self.descriptor: int | None = None  #: of its file, which it keeps even if that is replaced
        self.about = about
        self.length = len(data["size"].values)

    @classmethod
    def pack(
        cls, samples: Sequence[Record], rejected: Sequence[Record], columns: Sequence[str]
    ) -> "IndexTable":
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
    def read(
        cls, location: str, *, trusted: dict[str, Any] | None = None, descriptor: int | None = None
    ) -> "IndexTable":
        """Map a file, or its `descriptor`, and check every byte unless its `about` is the `trusted` one."""
        if descriptor is None:
            with open_source(location) as source:
                if not MAGIC.startswith(source.read(0, len(MAGIC))):
                    raise ClipfeedError(f"{redact(location)}: not a clipfeed index")
        if (path := local_path(location)) is None:
            return cls._checked(read_bytes(location), location, trusted)
        with storage_errors(location), open(path if descriptor is None else descriptor, "rb") as file:  # noqa: PTH123
            empty = not os.fstat(file.fileno()).st_size  # which cannot be mapped
            table = cls._checked(
                b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), location, trusted
            )
            table.descriptor = os.dup(file.fileno())
        weakref.finalize(table, os.close, table.descriptor)
        return table

    @classmethod
    def _checked(cls, whole: Any, location: str, trusted: dict[str, Any] | None) -> "IndexTable":
        try:
            table = cls._parse(pa.ipc.open_file(pa.py_buffer(whole)), location)
            if table.about != trusted and table.about["checksum"] != table._checksum():
                raise ValueError("its checksum is wrong")
        except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
            raise DamagedIndex(
                f"{redact(location)}: the index is damaged ({error}); build it again"
            ) from None
        return table

    @classmethod
    def _parse(cls, reader: Any, location: str) -> "IndexTable":
        metadata = reader.schema.metadata or {}
        if b"clipfeed.index" not in metadata:
            raise ClipfeedError(f"{redact(location)}: an Arrow file, but not a clipfeed index")
        about = json.loads(metadata[b"clipfeed.index"])
        if (version := about.pop("version") if isinstance(about, dict) else 0) > VERSION:
            raise ClipfeedError(
                f"{redact(location)}: an index of format version {version}, and this clipfeed reads up to "
                f"{VERSION}; upgrade clipfeed, or build an index at another path"
            )
        if version not in _SCHEMAS or not reader.schema.equals(_SCHEMAS[version]):
            raise ValueError("its columns are not those of its version")
        batch = reader.get_batch(0)
        batch.validate()
        data = {
            field.name: _Column(field, len(batch), *array.buffers()[1:])
            for field, array in zip(_SCHEMAS[version], batch.columns, strict=True)
        }
        return cls(data, about, version)

    def note(self, former: dict[str, Any]) -> None:
        """Record the fingerprint that an earlier release gave the same data."""
        self.about["former"] = former
        self.about["checksum"] = self._checksum()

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
        return Record(*[column[i] for column in self.data.values()])

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(self.length))

    def _checksum(self) -> int:
        about = self.about
        named = [about[name] for name in ("samples", "columns", "fingerprint", "former") if name in about]
        checksum = zlib.crc32(json.dumps(named).encode())
        for column in self.data.values():
            for buffer in column.buffers(self.length):
                checksum = zlib.crc32(buffer, checksum)
        return checksum
