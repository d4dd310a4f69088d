"""What clipfeed asks of remote storage, as any fsspec file system answers it. HTTP and S3 do better.

Each method makes one attempt; callers retry.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from clipfeed.errors import ClipfeedError
from clipfeed.storage.filesystems import call, filesystem
from clipfeed.storage.retry import Refused

CHUNK = 1 << 20  # each must arrive within the time-out, which also ends an answer that trickles

# A listing is one call however many pages it has, so it gets this many time-outs.
_LISTING_PATIENCE = 20
_STAMPS = ("ETag", "etag", "blob_id", "mtime", "LastModified", "last_modified", "modify", "created")


class Version(NamedTuple):
    """One state of a remote file. A server may give no size (None) or no stamp ("")."""

    size: int | None
    stamp: str

    def expect(self, found: "Version") -> None:
        """Refuse the bytes of another version."""
        if any(old and new not in (old, None, "") for old, new in zip(self, found, strict=True)):
            raise Refused("the file changed while it was being read")


class RangesIgnored(ClipfeedError):
    """The server sends whole files only."""


class Store:
    def open(self, url: str, wanted: int) -> tuple[Version, bytes]:
        """The file's version, and up to `wanted` of its first bytes if they cost no second request."""
        info = _info(url)
        if info["type"] == "directory":
            raise IsADirectoryError("is a folder")
        return _version(info), b""

    def read(self, url: str, version: Version, offset: int, size: int) -> bytes:
        data = self._cat(url, size, start=offset, end=offset + size)
        if size < len(data) == version.size:
            raise RangesIgnored
        return data

    def download(self, url: str, version: Version) -> Iterator[bytes]:
        yield self._cat(url, version.size or 0)

    def is_folder(self, url: str) -> bool:
        try:
            return bool(_info(url)["type"] == "directory")
        except FileNotFoundError:
            return False

    def find(self, url: str) -> dict[str, Version | None]:
        """The files below a folder by relative name, with their versions if the listing has them."""
        system, path = _uncached(url)
        found = call(system, "find", path, detail=True, patience=_LISTING_PATIENCE)
        return {
            name[len(path) :].lstrip("/"): _version(info)
            for name, info in found.items()
            if info["type"] != "directory" and not name.endswith("/")  # consoles mark folders with such keys
        }

    def glob(self, pattern: str) -> list[str]:
        inner, chained, outer = pattern.partition("://")[2].partition("::")
        system, path = _uncached(pattern)
        # Put back what the file system strips from a path: the protocol, and for some a host.
        root = pattern.partition("://")[0] + "://" + inner.removesuffix(path.lstrip("/"))
        found = call(system, "glob", path, patience=_LISTING_PATIENCE)
        return [root + name.lstrip("/") + chained + outer for name in found]

    def _cat(self, url: str, size: int, **span: int) -> bytes:
        system, path = filesystem(url)
        return bytes(call(system, "cat_file", path, patience=1 + size / CHUNK, **span))


def _uncached(url: str) -> tuple[Any, str]:
    """The file system, having forgotten its listings: they would hide that a file has changed."""
    system, path = filesystem(url)
    system.invalidate_cache()
    return system, path


def _info(url: str) -> Any:
    system, path = _uncached(url)
    return call(system, "info", path)


def _version(info: dict[str, Any]) -> Version:
    if info.get("size") is None:
        raise Refused("the storage does not give the file's size")
    stamp = next((info[key] for key in _STAMPS if info.get(key)), "")
    # Some file systems give a time as a number in listings and as a date elsewhere.
    return Version(info["size"], str(stamp.timestamp() if isinstance(stamp, datetime) else stamp))
