"""A file at a URL, read by range in few requests."""

import functools
import threading
import uuid
from typing import BinaryIO

from clipfeed.storage.downloads import DownloadCache
from clipfeed.storage.names import quoted
from clipfeed.storage.retry import retrying
from clipfeed.storage.s3 import S3Store
from clipfeed.storage.store import RangesIgnored, Store
from clipfeed.storage.urls import is_http, redact
from clipfeed.system import read_at

# Parsers ask for a few bytes and then for what follows them: a box header, then the box.
READ_AHEAD = 32 << 10

# Stands in for the stamp of a file that has none, so that no later run trusts its download.
_THIS_RUN = uuid.uuid4().hex


def store_for(url: str) -> Store:
    if is_http(url):
        from clipfeed.storage.http import HttpStore  # aiohttp is slow to import

        return HttpStore()
    return S3Store() if url.startswith(("s3://", "s3a://")) else Store()


class RemoteFile:
    """Any thread may read it. If the server ignores ranges, it reads a copy in the download cache."""

    def __init__(self, url: str, cache: DownloadCache | None = None) -> None:
        self.name = redact(url)
        self._url, self._store, self._cache = url, store_for(url), cache or DownloadCache()
        self._version, self._head = retrying(self.name, lambda: self._store.open(url, READ_AHEAD))
        self._recent = (0, b"")
        self._copy_lock = threading.Lock()
        self.identity = f"({quoted(url)}, {self._version.size}, {quoted(self._version.stamp or _THIS_RUN)})"
        self._copy = self._cache.find(self.identity)
        self.size = self._download().seek(0, 2) if self._version.size is None else self._version.size

    def read(self, offset: int, size: int) -> bytes:
        """A range that lies within the file."""
        if self._copy is None:
            try:
                return self._read_range(offset, size)
            except RangesIgnored:
                pass
        return read_at(self._copy or self._download(), offset, size)

    def close(self) -> None:
        if self._copy:
            self._copy.close()

    def _read_range(self, offset: int, size: int) -> bytes:
        known = b""
        for start, block in ((0, self._head), self._recent):
            if start <= offset:
                known = max(known, block[offset - start : offset - start + size], key=len)
        offset, size = offset + len(known), size - len(known)
        if size == 0:
            return known
        ahead = min(max(size, READ_AHEAD), self.size - offset)
        data = retrying(self.name, lambda: self._fetch(offset, ahead))
        if ahead > size:
            self._recent = (offset, data)
        return known + data[:size]

    def _fetch(self, offset: int, size: int) -> bytes:
        data = self._store.read(self._url, self._version, offset, size)
        if len(data) != size:
            raise OSError(f"got {len(data)} of {size} bytes")
        return data

    def _download(self) -> BinaryIO:
        with self._copy_lock:
            if self._copy is None:
                fetch = functools.partial(self._store.download, self._url, self._version)
                self._copy = self._cache.open(self.identity, self.name, fetch, self._version.size)
            return self._copy
