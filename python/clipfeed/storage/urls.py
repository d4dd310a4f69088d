"""Paths and URLs as text; no I/O.

An HTTP URL is percent-encoded and may have a query. Every other URL is a plain path after its protocol,
as fsspec has it.
"""

import os
import posixpath
import re
from urllib.parse import quote, unquote, urlsplit

from clipfeed import secrets
from clipfeed.errors import ClipfeedError

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_LINK = re.compile(r"::(?=[\w+.-]+://)")
# Fields that tie a query to one file: presigned by S3 or Google, a blob's SAS, or a version.
_FOR_ONE_FILE = re.compile(
    r"[?&]((x-amz-signature|x-goog-signature|awsaccesskeyid|googleaccessid|versionid|generation)=|sr=b)",
    re.IGNORECASE,
)
_CANNED_POLICY = re.compile(r"(?!.*[?&]Policy=).*[?&]Key-Pair-Id=")  # CloudFront's, likewise
_LINKS = re.compile(r"((?:\w+::)*[^:]+://)(.*?)(::.*)?", re.DOTALL)


def is_url(location: str) -> bool:
    return "://" in location and _URL.match(location) is not None


def is_remote(location: str) -> bool:
    return "://" in location and is_url(location) and not location.startswith("file://")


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
    """The location of a file name under the folder `base`. A URL or an absolute path stands for itself.

    A query of `base`, such as a SAS token, goes to every file on its host that has none of its own.
    """
    if is_url(relative) or relative.startswith("pipe:"):
        if "?" in base and "?" not in relative and is_http(base) and host(base) == host(relative):
            return "".join(split_url(relative)[:2]) + _shared(split_url(base)[2])
        return relative
    if not is_url(base):
        return os.path.join(base, relative)  # noqa: PTH118 (several times quicker than pathlib)
    if os.path.isabs(relative) and not is_http(base):  # noqa: PTH117
        return relative
    root, path, rest = split_url(base)
    if is_http(base):
        path, relative, rest = path or "/", quote(relative), _shared(rest)
    return root + posixpath.normpath(posixpath.join(path, relative)) + rest


def parent(location: str) -> str:
    """The folder that holds a location."""
    if not is_url(location):
        return os.path.dirname(location) or os.curdir  # noqa: PTH120
    root, path, rest = split_url(location)
    return root + posixpath.dirname(path.rstrip("/")) + (_shared(rest) if is_http(location) else rest)


def plain_path(location: str) -> str:
    """The path as its owner would write it: no protocol, query or percent-encoding, and forward slashes."""
    if not is_url(location):
        return location.replace(os.sep, "/")
    path = split_url(location)[1]
    return unquote(path) if is_http(location) else path


def redact(url: str) -> str:
    """The URL without its password or signature, fit for messages."""
    url = secrets.hide(url)
    return (
        re.sub(r"((?:^|::)https?://[^?]*)\?.*", r"\1", url, flags=re.IGNORECASE | re.DOTALL)
        if "?" in url
        else url
    )


def host(url: str) -> str:
    """The protocol with the server or bucket that holds a URL's bytes."""
    protocol, _, rest = (url if is_http(url) else _LINK.split(url)[-1]).partition("://")
    return f"{protocol}://{re.split('[/?#]', rest)[0].rpartition('@')[2]}".lower()


def split_url(url: str) -> tuple[str, str, str]:
    """What comes before the path, the path, and a query or a chain's outer links (zip://a::s3://b/c.zip)."""
    if is_http(url):
        parts = urlsplit(url)
        return f"{parts.scheme}://{parts.netloc}", parts.path, f"?{parts.query}" if parts.query else ""
    match = _LINKS.fullmatch(url)
    assert match
    return match[1], match[2], match[3] or ""


def _shared(query: str) -> str:
    """The query, unless other files, even public ones, would be refused with it."""
    return "" if not query or _FOR_ONE_FILE.search(query) or _CANNED_POLICY.match(query) else query
