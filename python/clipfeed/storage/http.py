"""HTTP as a `Store`.

It borrows fsspec's session, so fsspec's configuration applies, but makes the requests itself: fsspec
spends a request on the size, and does not check that an answer is the range it asked for.
"""

import asyncio
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from html import unescape
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import aiohttp
from fsspec.utils import glob_translate

from clipfeed.storage.filesystems import filesystem, wait
from clipfeed.storage.names import is_hidden
from clipfeed.storage.retry import Busy, Refused
from clipfeed.storage.store import CHUNK, RangesIgnored, Store, Version
from clipfeed.storage.urls import join, parent, plain_path

_DEEPEST = 32  # a link loop on the server looks like endless folders
_LINK = re.compile(r"""<a\s[^>]*?href=(["'])(.*?)\1""", re.IGNORECASE)


class HttpStore(Store):
    def open(self, url: str, wanted: int) -> tuple[Version, bytes]:
        with _get(url, 0, wanted) as answer:
            size = answer.version.size
            if answer.start == 0 or (size and size <= wanted):
                return answer.version, answer.read(min(wanted, size or 0))
            return answer.version, b""

    def read(self, url: str, version: Version, offset: int, size: int) -> bytes:
        parts = []
        while size:  # some servers cap the length of a range
            with _get(url, offset, size) as answer:
                version.expect(answer.version)
                if answer.start is None:
                    raise RangesIgnored
                if answer.start != offset or answer.stop <= offset:
                    raise Refused("the server sent another range than the one asked for")
                if not (part := answer.read(min(size, answer.stop - offset))):
                    raise Busy("the server sent an empty range")
            parts.append(part)
            offset, size = offset + len(part), size - len(part)
        return b"".join(parts)

    def download(self, url: str, version: Version) -> Iterator[bytes]:
        with _get(url) as answer:
            version.expect(answer.version)
            while chunk := answer.read(CHUNK):
                yield chunk

    def is_folder(self, url: str) -> bool:
        try:
            with _get(url, 0, 1) as answer:
                is_page = answer.content_type == "text/html" and not posixpath.splitext(answer.path)[1]
                return answer.path.endswith("/") or is_page
        except FileNotFoundError:
            return False

    def find(self, url: str, depth: int = 0) -> dict[str, Version | None]:
        """Follows folder pages' links. fsspec's listing takes sort links for files, and follows loops."""
        if depth > _DEEPEST:
            raise Refused(f"folders are nested more than {_DEEPEST} deep")
        url = url.rstrip("/") + "/"
        page = b"".join(self.download(url, Version(None, ""))).decode(errors="replace")
        found: dict[str, Version | None] = {}
        for link in {urljoin(url, unescape(match[2])) for match in _LINK.finditer(page)}:
            name = unquote(urlsplit(link).path).removeprefix(plain_path(url))
            below = urlsplit(link)[:2] == urlsplit(url)[:2] and re.fullmatch("[^/]+/?", name)
            if not below or is_hidden(name):
                continue
            if name.endswith("/"):
                found.update((name + inner, None) for inner in self.find(join(url, name), depth + 1))
            else:
                found[name] = None
        return found

    def glob(self, pattern: str) -> list[str]:
        folder = parent(pattern.partition("*")[0] + "*")
        wanted = re.compile(glob_translate(plain_path(pattern).removeprefix(plain_path(folder)).lstrip("/")))
        return [join(folder, name) for name in self.find(folder) if wanted.match(name)]


class _Answer:
    """A response whose headers have arrived. `start` is None unless it is a range of the stored bytes."""

    def __init__(self, system: Any, response: aiohttp.ClientResponse) -> None:
        self._system, self._response = system, response
        self.path, self.content_type = response.url.path, response.content_type
        headers = response.headers
        self.start: int | None = None
        self.stop = 0
        size = response.content_length
        if response.status == 416:  # only an empty file has no first byte
            size = 0
        elif headers.get("Content-Encoding", "identity") != "identity":
            size = None
        elif response.status == 206:
            size = None
            if span := re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", headers.get("Content-Range", "")):
                self.start, self.stop, size = int(span[1]), int(span[2]) + 1, int(span[3])
        self.version = Version(size, headers.get("ETag") or headers.get("Last-Modified", ""))

    def read(self, size: int) -> bytes:
        """Cut short only by the end of the body; a dropped connection raises."""
        parts = []
        while size and (part := wait(self._system, self._read, min(size, CHUNK))):
            parts.append(part)
            size -= len(part)
        return b"".join(parts)

    async def _read(self, size: int) -> bytes:
        try:
            return await self._response.content.readexactly(size)
        except asyncio.IncompleteReadError as end:
            return end.partial


@contextmanager
def _get(url: str, offset: int = 0, size: int | None = None) -> Iterator[_Answer]:
    system, _ = filesystem(url.partition("://")[0].lower() + "://")
    headers = {**system.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
    if size is not None:
        headers["Range"] = f"bytes={offset}-{offset + size - 1}"
    options = {**system.kwargs, "headers": headers, "timeout": aiohttp.ClientTimeout(total=None)}

    async def request() -> Any:
        try:
            return await (await system.set_session()).get(system.encode_url(url), **options)
        except (aiohttp.InvalidURL, aiohttp.TooManyRedirects, aiohttp.ClientSSLError, ValueError) as error:
            raise Refused(f"the request failed with {type(error).__name__}") from error

    response = wait(system, request)
    try:
        _check(response)
        yield _Answer(system, response)
    finally:
        system.loop.call_soon_threadsafe(response.release)  # closes the connection if a body is left unread


def _check(response: aiohttp.ClientResponse) -> None:
    status, message = response.status, f"HTTP {response.status} {response.reason}"
    if status in (404, 410):
        raise FileNotFoundError(message)
    if status in (408, 429) or status >= 500:
        pause = response.headers.get("Retry-After", "")
        raise Busy(message, int(pause) if pause.isdecimal() else 0)
    if status not in (200, 206, 416):
        raise Refused(message)
