"""A file at a URL, read by range in few requests."""

import threading
import uuid
from functools import partial
from typing import BinaryIO

from clipfeed.storage.access import note_access
from clipfeed.storage.blocks import Block, gaps, pieces
from clipfeed.storage.downloads import DownloadCache
from clipfeed.storage.names import quoted
from clipfeed.storage.retry import retrying
from clipfeed.storage.source import ByteSource, expect_size, storage_errors
from clipfeed.storage.stores import store_for
from clipfeed.storage.stores.base import RangesIgnored, Version
from clipfeed.storage.urls import redact
from clipfeed.system import read_at

# Parsers ask for a few bytes and then for what follows them: a box header, then the box.
READ_AHEAD = 32 << 10
_RECENT = 8  # blocks that were read ahead, so that a few threads can each parse a part of one file

# Stands in for the stamp of a file that has none, so that no later run trusts its download.
_THIS_RUN = uuid.uuid4().hex


class RemoteSource(ByteSource):
    """Any thread may read it. If the server ignores ranges, it reads a copy in the download cache."""

    remote = True

    def __init__(self, url: str, cache: DownloadCache | None, size: int | None) -> None:
        self.name = redact(url)
        self._url, self._store, self._cache, self._expected = url, store_for(url), cache, size
        self._version: Version | None = None  # of the first answer
        # Tuples that are replaced, so that reading needs no lock.
        self._head: tuple[Block, ...] = ()
        self._recent: tuple[Block, ...] = ()
        self._kept: tuple[Block, ...] = ()  # these never overlap
        self._copy: BinaryIO | None = None
        self._lock, self._copy_lock = threading.Lock(), threading.Lock()
        self.size = self._open() if size is None else size

    @property
    def identity(self) -> str | None:
        if (version := self._version) is None:
            return None
        return f"({quoted(self._url)}, {version.size}, {quoted(version.stamp or _THIS_RUN)})"

    @property
    def held(self) -> int:
        return sum(len(block.data) for block in self._kept)

    def fetch(self, offset: int, size: int) -> None:
        stop, blocks = min(offset + size, self.size), (*self._kept, *self._head, *self._recent)
        if self._copy is None and (missing := gaps(blocks, offset, stop)):
            try:
                blocks = (self._get(missing[0].start, missing[-1].stop), *blocks)
            except RangesIgnored:
                with storage_errors(self.name):
                    self._download()
                return
        with self._lock:
            for gap in gaps(self._kept, offset, stop):
                parts = pieces(blocks, gap.start, gap.stop)
                self._kept += tuple(Block(part.start, part.data) for part in parts if part.data)

    def close(self) -> None:
        self._head = self._recent = self._kept = ()
        if self._copy:
            self._copy.close()

    def _open(self) -> int:
        self._version, head = retrying(self.name, lambda: self._store.open(self._url, READ_AHEAD))
        self._head = (Block(0, head),)
        if head:
            note_access(self._url, self._store.touch)
        self._copy = self._downloads().find(str(self.identity), self._version.size)
        return self._download().seek(0, 2) if self._version.size is None else self._version.size

    def _read(self, offset: int, size: int) -> bytes:
        if self._copy is None:
            try:
                return self._read_range(offset, offset + size)
            except RangesIgnored:
                pass
        return read_at(self._copy or self._download(), offset, size)

    def _read_range(self, start: int, stop: int) -> bytes:
        parts = []
        # Whoever fetched a range next to this one knows what is needed, and reading ahead would waste bytes.
        planned = any(first < stop and start < first + len(data) for first, data in self._kept)
        blocks = [*self._kept, *(block for block in (*self._head, *self._recent) if block.start <= start)]
        for first, last, data in pieces(blocks, start, stop):
            if data is None:
                limit = min((block.start for block in self._kept if block.start >= last), default=self.size)
                block = self._get(first, last if planned else max(last, min(first + READ_AHEAD, limit)))
                if len(block.data) > last - first:
                    self._recent = (block, *self._recent[: _RECENT - 1])
                data = block.data[: last - first]
            parts.append(data)
        return b"".join(parts)

    def _get(self, start: int, stop: int) -> Block:
        parts, offset = [], start
        while offset < stop:  # some servers cap the length of a range
            parts.append(retrying(self.name, partial(self._request, offset, stop - offset)))
            offset += len(parts[-1])
        return Block(start, b"".join(parts))

    def _request(self, offset: int, size: int) -> bytes:
        if self._version is None and not self._store.reads_show_versions:
            self._hold_to(self._store.stat(self._url))
        version, data = self._store.read(self._url, offset, size)
        self._hold_to(version)
        note_access(self._url, self._store.touch)
        if data is None:
            raise RangesIgnored
        if not data:
            raise OSError("the server sent an empty range")
        return data

    def _hold_to(self, found: Version) -> None:
        expect_size(self.name, self._expected, found.size)
        with self._lock:
            self._version = self._version or found
        self._version.expect(found)

    def _download(self) -> BinaryIO:
        with self._copy_lock:
            if self._copy is None:
                assert self._version
                fetch = partial(self._store.download, self._url, self._version)
                copy = self._downloads().open(str(self.identity), self.name, fetch, self._version.size)
                try:
                    expect_size(self.name, self._expected, copy.seek(0, 2))
                except BaseException:
                    copy.close()
                    raise
                self._copy = copy
            return self._copy

    def _downloads(self) -> DownloadCache:
        return self._cache or DownloadCache()
