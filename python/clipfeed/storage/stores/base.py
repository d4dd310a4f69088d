"""The interface to remote storage, implemented for any fsspec file system. Subclasses save requests.

Each method makes one attempt; callers retry.
"""

import base64
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from fsspec import AbstractFileSystem

from clipfeed.errors import ClipfeedError
from clipfeed.storage.faults import Refused
from clipfeed.storage.stores.filesystems import call, filesystem
from clipfeed.storage.urls import split_url

CHUNK = 1 << 20  # each must arrive within the time-out, which also ends an answer that trickles

# A library's listing is one call however many pages it has, so it gets this many time-outs.
LISTING_TIMEOUTS = 20
_STAMPS = ("ETag", "etag", "blob_id", "mtime", "LastModified", "last_modified", "modify", "created", "CRC")


class Version(NamedTuple):
    """One state of a remote file. A server may give no size (None) or no stamp ("")."""

    size: int | None
    stamp: str

    def expect(self, found: "Version") -> None:
        """Refuse the bytes of another version. A proxy may weaken an ETag in some answers only."""
        stamps = {version.stamp.removeprefix("W/").strip('"') for version in (self, found)}
        if len({self.size, found.size} - {None}) > 1 or len(stamps - {""}) > 1:
            raise Refused("the file changed while it was being read")


UNKNOWN = Version(None, "")


class RangesIgnored(ClipfeedError):
    """The server sends whole files only."""


class Store:
    reads_show_versions = False

    def stat(self, url: str) -> Version:
        info = self._info(url)
        if info["type"] == "directory":
            raise IsADirectoryError("is a folder")
        return version_in(info)

    def open(self, url: str, wanted: int) -> tuple[Version, bytes]:
        """The file's version, and up to `wanted` of its first bytes if they cost no second request."""
        if not self.reads_show_versions:
            return self.stat(url), b""
        version, head = self.read(url, 0, wanted)
        return version, head or b""

    def read(self, url: str, offset: int, size: int) -> tuple[Version, bytes | None]:
        """The version and the range, or its first part, from one request. None if ranges are ignored."""
        data = self._cat(url, size, start=offset, end=offset + size)
        return UNKNOWN, data if len(data) <= size else None

    def download(self, url: str, version: Version) -> Iterator[bytes]:
        yield self._cat(url, version.size or 0)

    def is_folder(self, url: str) -> bool:
        try:
            return bool(self._info(url)["type"] == "directory")
        except FileNotFoundError:
            return False

    def find(self, url: str) -> dict[str, Version | None]:
        """The files below a folder by relative name, with their versions if the listing has them."""
        with self._using(url, fresh=True) as (system, path):
            found = call(system, "find", path, detail=True, timeouts=LISTING_TIMEOUTS)
        return {
            name.lstrip("/")[len(path.lstrip("/")) :].lstrip("/"): version_in(info)
            for name, info in found.items()
            if info["type"] != "directory" and not name.endswith("/")  # consoles mark folders with such keys
        }

    def glob(self, pattern: str) -> list[str]:
        with self._using(pattern, fresh=True) as (system, path):
            found = call(system, "glob", path, timeouts=LISTING_TIMEOUTS)
        # File systems strip or rewrite the start of a URL, such as an account, so keep the pattern's.
        protocol, inner, outer = split_url(pattern)
        folder, stripped = protocol + _fixed_folder(inner), len(_fixed_folder(path).lstrip("/"))
        return [folder + name.lstrip("/")[stripped:] + outer for name in found]

    def checksum(self, url: str) -> str:
        """Of all the file's bytes, as `KIND HEX`. Empty if the store has none."""
        md5 = self._info(url).get("md5Hash")  # Google's
        return f"md5 {base64.b64decode(md5).hex()}" if md5 else ""

    def touch(self, url: str) -> None:
        """Raise unless the file can be read now."""
        self.read(url, 0, 1)

    def _filesystem(self, url: str) -> tuple[Any, str]:
        return filesystem(url)

    @contextmanager
    def _using(self, url: str, fresh: bool = False) -> Iterator[tuple[Any, str]]:
        """The file system and the path in it. Unless `fresh`, old listings may hide that a file changed."""
        system, path = self._filesystem(url)
        if fresh:
            system.invalidate_cache()
        yield system, path

    def _info(self, url: str) -> Any:
        with self._using(url, fresh=True) as (system, path):
            return call(system, "info", path)

    def _cat(self, url: str, size: int, **options: Any) -> bytes:
        with self._using(url) as (system, path):
            if not system.async_impl and type(system).cat_file is AbstractFileSystem.cat_file:
                options["cache_type"] = "none"  # it opens a file, which would read megabytes ahead
            return bytes(call(system, "cat_file", path, timeouts=1 + size / CHUNK, **options))


def fixed_start(pattern: str) -> str:
    """What comes before a glob's first wildcard."""
    return re.split(r"[*?\[]", pattern, maxsplit=1)[0]


def _fixed_folder(pattern: str) -> str:
    return pattern[: fixed_start(pattern).rfind("/") + 1]


def version_in(info: dict[str, Any]) -> Version:
    if info.get("size") is None:
        raise Refused("the storage does not give the file's size")
    stamp = next((info[key] for key in _STAMPS if info.get(key)), "")
    # Some file systems give a time as a number in listings and as a date elsewhere.
    return Version(info["size"], str(stamp.timestamp() if isinstance(stamp, datetime) else stamp))
