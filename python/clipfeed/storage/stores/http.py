"""HTTP as a `Store`.

fsspec's own file system spends a request on the size, and does not check that an answer is the range it
asked for.
"""

import posixpath
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from html import unescape
from urllib.parse import unquote, urljoin, urlsplit

from fsspec.utils import glob_translate

from clipfeed.storage.faults import Refused
from clipfeed.storage.names import is_hidden
from clipfeed.storage.stores.base import CHUNK, UNKNOWN, Store, Version
from clipfeed.storage.stores.web import Answer, configured_client, get
from clipfeed.storage.urls import join, parent, plain_path, split_url

_DEEPEST = 32  # a link loop on the server looks like endless folders
_LINK = re.compile(r"""<a\s[^>]*?href=(["'])(.*?)\1""", re.IGNORECASE)


class WebStore(Store):
    """Reads files with GET requests."""

    reads_show_versions = True

    def read(self, url: str, offset: int, size: int) -> tuple[Version, bytes | None]:
        with self._get(url, range(offset, offset + size)) as answer:
            version = answer.version
            if answer.response.status == 416:  # the file ends before the range
                return self._ask(url) if offset else version._replace(size=0), b""
            if answer.start is None:
                is_small = offset == 0 and version.size is not None and version.size <= min(size, CHUNK)
                return version, answer.read(version.size or 0) if is_small else None
            if answer.start != offset or answer.stop <= offset:
                raise Refused("the server sent another range than the one asked for")
            return version, answer.read(min(size, answer.stop - offset))

    def download(self, url: str, version: Version) -> Iterator[bytes]:
        with self._get(url) as answer:
            version.expect(answer.version)
            while chunk := answer.read(CHUNK):
                yield chunk

    def touch(self, url: str) -> None:
        self._ask(url)

    def _ask(self, url: str) -> Version:
        """Not with HEAD, which a URL signed for GET does not allow."""
        with self._get(url, range(1), afresh=True) as answer:
            return answer.version._replace(size=0) if answer.response.status == 416 else answer.version

    def _get(
        self, url: str, span: range | None = None, afresh: bool = False
    ) -> AbstractContextManager[Answer]:
        return get(configured_client(url), url, span, afresh=afresh)


class HttpStore(WebStore):
    def stat(self, url: str) -> Version:
        return self._ask(url)

    def checksum(self, url: str) -> str:
        """An ETag may be no more than a size and a time."""
        return ""

    def is_folder(self, url: str) -> bool:
        try:
            with self._get(url, range(1), afresh=True) as answer:
                path = answer.address.path
                is_page = answer.response.content_type == "text/html" and not posixpath.splitext(path)[1]
                return path.endswith("/") or is_page
        except FileNotFoundError:
            return False

    def find(self, url: str, depth: int = 0) -> dict[str, Version | None]:
        """Follows folder pages' links. fsspec's listing takes sort links for files, and follows loops."""
        if depth > _DEEPEST:
            raise Refused(f"folders are nested more than {_DEEPEST} deep")
        root, path, query = split_url(url)
        url = root + path.rstrip("/") + "/" + query
        page = b"".join(self.download(url, UNKNOWN)).decode(errors="replace")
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
        root, path, query = split_url(pattern)
        folder = parent(root + path.partition("*")[0] + "*" + query)
        wanted = re.compile(glob_translate(plain_path(pattern).removeprefix(plain_path(folder)).lstrip("/")))
        return [join(folder, name) for name in self.find(folder) if wanted.match(name)]
