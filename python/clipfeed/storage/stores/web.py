"""One GET request, with its redirects.

It borrows fsspec's session, so fsspec's configuration applies. It follows redirects itself, to send each
address as it was written, and to go straight to the target next time.
"""

import asyncio
import re
import string
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin, urlsplit

import aiohttp
from fsspec.config import apply_config
from fsspec.implementations.http import HTTPFileSystem
from yarl import URL

from clipfeed.storage import hosts
from clipfeed.storage.faults import Busy, Forbidden, Refused, is_passing_status, pause_in
from clipfeed.storage.memo import remembered
from clipfeed.storage.stores.base import CHUNK, Version
from clipfeed.storage.stores.filesystems import filesystem, wait
from clipfeed.storage.stores.sessions import SECRET_OPTIONS, new_session

_MOST_REDIRECTS = 10
_COMPRESSIONS = {"gzip", "x-gzip", "deflate", "br", "zstd", "compress"}
_HARMLESS_HEADERS = ("accept", "accept-language", "user-agent")  # any other may hold a key
_WITHHELD = (
    "; the configured headers were not sent, as only a file names this host. "
    "If they are meant for it, list it in CLIPFEED_HEADER_HOSTS"
)
_NO_TIMEOUT = aiohttp.ClientTimeout(total=None)


class Client(NamedTuple):
    """fsspec's file systems, and aiohttp's options for a request to an address."""

    system: Any
    options: Callable[[URL], Mapping[str, Any]]
    stranger: Any = None  #: the system for hosts that get no secrets, if the other's session may hold some
    trusted: bool = True  #: whether the first address gets them
    #: Whether the first host is asked without a range, to which it would bind its redirect.
    resolves_whole: bool = False


def configured_client(url: str) -> Client:
    """The client that fsspec's configuration describes."""
    chosen = apply_config(HTTPFileSystem, {})
    session = dict(chosen.get("client_kwargs") or {})
    # A session would send these to every host, also to one that a redirect names.
    moved = {name: session.pop(name) for name in SECRET_OPTIONS if name in session}
    system, _ = filesystem("http://", client_kwargs=session, get_client=chosen.get("get_client", new_session))
    stranger = (
        "get_client" in chosen and filesystem("http://", client_kwargs=session, get_client=new_session)[0]
    )
    headers = {**dict(moved.get("headers") or {}), **system.kwargs.get("headers", {})}
    options = {**moved, **system.kwargs, "headers": headers}
    has_secrets = stranger or options != _without_secrets(options)
    return Client(system, lambda _: options, stranger, not has_secrets or hosts.is_named(url))


class Answer:
    """A response whose headers have arrived. `start` is None unless it is a range of the stored bytes."""

    def __init__(self, system: Any, response: aiohttp.ClientResponse) -> None:
        self._system, self.response = system, response
        self.address = response.url  # as it was asked for, once `get` has it
        self._body: bytes | None = None
        headers = response.headers
        self.start: int | None = None
        self.stop = 0
        size = response.content_length
        if not _COMPRESSIONS.isdisjoint(re.split(r"[,\s]+", headers.get("Content-Encoding", "").lower())):
            size = None
        elif response.status == 206:
            size = None
            if span := re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", headers.get("Content-Range", "")):
                self.start, self.stop, size = int(span[1]), int(span[2]) + 1, int(span[3])
        self.version = Version(size, headers.get("ETag") or headers.get("Last-Modified", ""))

    async def load(self) -> None:
        """Take a short range at once, which saves the caller two more turns on the event loop."""
        if self.start is not None and 0 < self.stop - self.start <= CHUNK:
            self._body = await self._read(self.stop - self.start)
            self.response.release()

    def read(self, size: int) -> bytes:
        """Cut short only by the end of the body; a dropped connection raises."""
        if self._body is not None:
            data, self._body = self._body[:size], self._body[size:]
            return data
        parts = []
        while size and (part := wait(self._system, self._read, min(size, CHUNK))):
            parts.append(part)
            size -= len(part)
        return b"".join(parts)

    def close(self) -> None:
        if self._body is None:  # this also drops the connection, if a body is left unread
            self._system.loop.call_soon_threadsafe(self.response.release)

    async def _read(self, size: int) -> bytes:
        try:
            return await self.response.content.readexactly(size)
        except asyncio.IncompleteReadError as end:
            return end.partial


@dataclass
class _Route:
    first: URL
    target: URL | None = None  # where redirects last led


@contextmanager
def get(client: Client, url: str, span: range | None = None, *, afresh: bool = False) -> Iterator[Answer]:
    """A 200, 206 or 416. A remembered redirect is checked again only with `afresh`."""
    headers = {"Accept-Encoding": "identity"}
    if span is not None:
        headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
    route, answer = _route(url), None
    try:
        if (target := route.target) and not afresh:
            try:
                answer = _follow(client, route.first, target, headers)
            except (Refused, FileNotFoundError):  # its signature has expired, or the file has moved
                route.target = None
        answer = answer or _follow(client, route.first, route.first, headers, client.resolves_whole)
    except BaseException:
        route.target = None  # that mirror may be down
        raise
    route.target = None if answer.address is route.first and not client.resolves_whole else answer.address
    try:
        yield answer
    finally:
        answer.close()


@remembered(8192)
def _route(url: str) -> _Route:
    return _Route(_as_written(url))


def _as_written(url: str) -> URL:
    """Encodes only what a request cannot hold. A signature covers the exact spelling."""
    try:
        parts = urlsplit(url)
        path = quote(parts.path, "/%:@!$&'()*+,;=", errors="surrogateescape")
        query = quote(parts.query, string.punctuation, errors="surrogateescape")
        rest = re.sub("%(?![0-9A-Fa-f]{2})", "%25", path) + (f"?{query}" if query else "")
        root = URL(f"{parts.scheme}://{parts.netloc}")
        if root.scheme not in ("http", "https") or not root.host:
            raise ValueError
        return URL(str(root).rstrip("/") + rest, encoded=True)
    except ValueError:
        raise Refused("not a valid HTTP address") from None


def _follow(client: Client, first: URL, address: URL, headers: dict[str, str], whole: bool = False) -> Answer:
    for _ in range(_MOST_REDIRECTS + 1):
        options, system, sent = dict(client.options(address)), client.system, address
        follows = options.pop("allow_redirects", True)
        if not (client.trusted and _is_same_host(first, address)):
            options, system = _without_secrets(options), client.stranger or system
        options["headers"] = {**options.get("headers", {}), **headers}
        whole = whole and _is_same_host(first, address) and bool(options["headers"].pop("Range", ""))
        if address is not first:
            options.pop("params", None)
            if first.user and not address.user and _is_same_host(first, address):
                sent = address.with_user(first.user).with_password(first.password)
        answer: Answer = wait(system, _request, system, sent, options)
        answer.address, response = address, answer.response
        if response.status == 200 and whole:  # it serves the file itself
            answer.close()
            whole = False
            continue
        if response.status in (200, 206, 416):
            return answer
        answer.close()
        if not (follows and response.status in (301, 302, 303, 307, 308) and "Location" in response.headers):
            raise _error(response, client.trusted)
        address = _as_written(urljoin(str(address.with_user(None)), response.headers["Location"]))
    raise Refused(f"more than {_MOST_REDIRECTS} redirects")


def _is_same_host(first: URL, address: URL) -> bool:
    """It may have moved from HTTP to HTTPS."""
    ends = [(x.scheme, x.port) for x in (first, address)]
    return first.host == address.host and (ends[0] == ends[1] or ends == [("http", 80), ("https", 443)])


def _without_secrets(options: dict[str, Any]) -> dict[str, Any]:
    headers = {name: x for name, x in options["headers"].items() if name.lower() in _HARMLESS_HEADERS}
    return {name: x for name, x in options.items() if name not in SECRET_OPTIONS} | {"headers": headers}


async def _request(system: Any, address: URL, options: dict[str, Any]) -> Answer:
    session = await system.set_session()
    try:
        response = await session.get(address, **options | {"timeout": _NO_TIMEOUT, "allow_redirects": False})
    except (aiohttp.ClientSSLError, ValueError) as error:
        raise Refused(f"the request failed with {type(error).__name__}") from error
    try:
        answer = Answer(system, response)
        await answer.load()
    except BaseException:
        response.close()
        raise
    return answer


def _error(response: aiohttp.ClientResponse, trusted: bool) -> OSError:
    message = f"HTTP {response.status} {response.reason}"
    if response.status in (404, 410):
        return FileNotFoundError(message)
    if response.status in (401, 403):
        return Forbidden(message if trusted else message + _WITHHELD)
    return (
        Busy(message, pause_in(response.headers)) if is_passing_status(response.status) else Refused(message)
    )
