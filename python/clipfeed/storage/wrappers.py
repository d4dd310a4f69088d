"""Byte sources that change how another one is read."""

from collections import deque

from clipfeed.storage.blocks import Block, pieces
from clipfeed.storage.source import ByteSource


class _Wrapper(ByteSource):
    def __init__(self, source: ByteSource) -> None:
        self.name, self.size, self.remote, self._source = source.name, source.size, source.remote, source


class Recent(_Wrapper):
    """Remembers the last few reads. It serves one thread at a time."""

    def __init__(self, source: ByteSource) -> None:
        super().__init__(source)
        self._blocks: deque[Block] = deque(maxlen=4)

    def _read(self, offset: int, size: int) -> bytes:
        parts = []
        for start, stop, data in list(pieces(self._blocks, offset, offset + size)):
            if data is None:
                self._blocks.append(Block(start, data := self._source.read(start, stop - start)))
            parts.append(data)
        return b"".join(parts)


class Keeping(_Wrapper):
    """Has a remote source keep all that is read. A read within `together` fetches all of that at once."""

    def __init__(self, source: ByteSource, together: range) -> None:
        super().__init__(source)
        self._together = together

    def _read(self, offset: int, size: int) -> bytes:
        together = self._together if offset in self._together else range(offset, offset)
        self._source.fetch(together.start, max(together.stop, offset + size) - together.start)
        return self._source.read(offset, size)
