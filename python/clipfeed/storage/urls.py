"""Paths and URLs as text; no I/O.

An HTTP URL is percent-encoded and may have a query. Every other URL is a plain path after its protocol,
as fsspec has it.
"""

import os
import posixpath
import re
from urllib.parse import quote, unquote, urlsplit

from clipfeed.errors import ClipfeedError

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_LINK = re.compile(r"::(?=[\w+.-]+://)")
_LINKS = re.compile(r"((?:\w+::)*[^:]+://)(.*?)(::[\w+.-]+(?:::|://).*)?", re.DOTALL)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def is_http(location: str) -> bool:
    return location[:8].lower().startswith(("http://", "https://"))


def local_path(location: str) -> str | None:
    """The path that a location names on this machine, or None for a remote one."""
    if location.startswith("pipe:"):
        raise ClipfeedError(
            f"{location}: clipfeed never runs commands; give the file's own URL, such as s3://... or https://..."
        )
    if location.startswith("file://"):
        from urllib.request import url2pathname

        return url2pathname(location.removeprefix("file://").removeprefix("localhost"))
    return None if is_url(location) else location


def join(base: str, relative: str) -> str:
    """The location of a file name under the folder `base`. A URL or an absolute path stands for itself."""
    if is_url(relative) or relative.startswith("pipe:"):
        return relative
    if not is_url(base):
        return os.path.join(base, relative)  # noqa: PTH118 (several times quicker than pathlib)
    if os.path.isabs(relative) and not is_http(base):  # noqa: PTH117
        return relative
    root, path, rest = _split(base)
    path = posixpath.join(path or "/" * is_http(base), quote(relative) if is_http(base) else relative)
    return root + posixpath.normpath(path) + rest


def parent(location: str) -> str:
    """The folder that holds a location."""
    if not is_url(location):
        return os.path.dirname(location) or os.curdir  # noqa: PTH120
    root, path, rest = _split(location)
    return root + posixpath.dirname(path.rstrip("/")) + rest


def plain_path(location: str) -> str:
    """The path as its owner would write it: no protocol, query or percent-encoding, and forward slashes."""
    if not is_url(location):
        return location.replace(os.sep, "/")
    path = _split(location)[1]
    return unquote(path) if is_http(location) else path


def redact(url: str) -> str:
    """The URL without its password or signature, fit for messages."""
    url = re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", url)
    return url.partition("?")[0] if is_http(url) else url


def host(url: str) -> str:
    """The protocol with the server or bucket that holds a URL's bytes."""
    protocol, _, rest = _LINK.split(url)[-1].partition("://")
    return f"{protocol}://{re.split('[/?#]', rest)[0].rpartition('@')[2]}".lower()


def _split(url: str) -> tuple[str, str, str]:
    """What comes before the path, the path, and the outer links of a chain (zip://a.mp4::s3://b/c.zip)."""
    if is_http(url):
        parts = urlsplit(url)
        return f"{parts.scheme}://{parts.netloc}", parts.path, ""
    match = _LINKS.fullmatch(url)
    assert match
    return match[1], match[2], match[3] or ""
