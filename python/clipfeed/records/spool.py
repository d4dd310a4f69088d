"""Record batches that wait in a file, so that a build's memory does not grow with its rows."""

import mmap
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any

import pyarrow as pa

_HEADER = struct.Struct("<QQ")  # the size of an Arrow stream, and its CRC-32


class Spool:
    """Each batch may have columns of its own. One that is read is mapped only while it is referred to."""

    def __init__(
        self,
        file: IO[bytes],
        guard: Callable[[], AbstractContextManager[Any]] = nullcontext,
        kept: bool = False,
    ) -> None:
        """`guard` surrounds each write. Only a spool that is `kept` for another process has checksums."""
        self.file, self._guard, self._kept = file, guard, kept
        self._places: list[tuple[int, int]] = []
        self._end = 0

    @classmethod
    def recover(cls, file: IO[bytes]) -> "Spool":
        """The batches up to the first that is not whole."""
        spool, total = cls(file), file.seek(0, 2)
        file.seek(0)
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            size, crc = _HEADER.unpack(header)
            if not 0 < size <= total or zlib.crc32(file.read(size)) != crc:
                break
            spool._note(size)
        return spool

    def append(self, batch: Any) -> None:
        schema, data = batch.schema.serialize(), batch.serialize()
        size, crc = schema.size + data.size, self._kept and zlib.crc32(data, zlib.crc32(schema))
        with self._guard():
            for part in (_HEADER.pack(size, crc) + schema.to_pybytes(), data):
                rest = memoryview(part)
                while rest:
                    rest = rest[self.file.write(rest) :]
        self._note(size)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: int) -> Any:
        whole = pa.py_buffer(mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ))
        return pa.ipc.open_stream(whole.slice(*self._places[number])).read_next_batch()

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def _note(self, size: int) -> None:
        self._places.append((self._end + _HEADER.size, size))
        self._end += _HEADER.size + size
