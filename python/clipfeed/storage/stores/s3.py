"""S3 as a `Store`.

It borrows s3fs's client but makes the requests itself: s3fs's reads do not say which version of an object
they came from, and its listings start again from the first page after a fault.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import fsspec.config
from fsspec.utils import glob_translate

from clipfeed.storage.faults import Refused, status_of
from clipfeed.storage.retry import retrying
from clipfeed.storage.stores.base import CHUNK, Store, Version, fixed_start, version_in
from clipfeed.storage.stores.filesystems import filesystem, wait

# The callers' threads bound the connections, and clipfeed has retries and deadlines of its own.
_CLIENT = {
    "max_pool_connections": 1024,
    "retries": {"total_max_attempts": 1, "mode": "standard"},
    "connect_timeout": None,
    "read_timeout": None,
}


class S3Store(Store):
    reads_show_versions = True

    def stat(self, url: str) -> Version:
        system, target = self._object(url)
        answer = wait(system, system._call_s3, "head_object", **target)
        return version_in({**answer, "size": answer.get("ContentLength")})

    def checksum(self, url: str) -> str:
        """An ETag is the MD5 of the object, or that of its parts' MD5s with their number."""
        etag = re.fullmatch(r'"?([0-9a-f]{32}(-\d+)?)"?', self.stat(url).stamp)
        return f"md5 {etag[1]}" if etag else ""

    def read(self, url: str, offset: int, size: int) -> tuple[Version, bytes | None]:
        system, target = self._object(url)

        async def request() -> tuple[Any, bytes | None]:
            answer = await system._call_s3(
                "get_object", Range=f"bytes={offset}-{offset + size - 1}", **target
            )
            is_small = offset == 0 and answer.get("ContentLength", size + 1) <= min(size, CHUNK)
            if not (usable := "ContentRange" in answer or is_small):
                answer["Body"].close()
            return answer, await _chunk(answer["Body"]) if usable else None

        try:
            answer, first = wait(system, request)
        except OSError as error:
            if status_of(error) != 416:
                raise
            return self.stat(url), b""  # the object ends before the range
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", answer.get("ContentRange", ""))
        version = version_in({**answer, "size": int(span[2]) if span else answer.get("ContentLength")})
        if first is None:
            return version, None
        rest = list(_chunks(system, answer["Body"])) if len(first) == CHUNK else []
        if "ContentRange" in answer and (not span or int(span[1]) != offset):
            raise Refused("the server sent another range than the one asked for")
        return version, b"".join([first, *rest])[:size]

    def download(self, url: str, version: Version) -> Iterator[bytes]:
        system, target = self._object(url)
        answer = wait(system, system._call_s3, "get_object", **target)
        for chunk in _chunks(system, answer["Body"]):
            version.expect(Version(None, answer.get("ETag", "")))
            yield chunk

    def find(self, url: str) -> dict[str, Version | None]:
        key = self._object(url)[1]["Key"].rstrip("/")
        prefix = key + "/" if key else ""
        return {
            item["Key"][len(prefix) :]: version_in({**item, "size": item["Size"]})
            for page in self._pages(url, Prefix=prefix)
            for item in page.get("Contents", ())
            if not item["Key"].endswith("/")  # consoles mark folders with such keys
        }

    def glob(self, pattern: str) -> list[str]:
        protocol, _, path = pattern.partition("://")
        bucket, key = (self._object(pattern)[1][part] for part in ("Bucket", "Key"))
        if fixed_start(bucket) != bucket:
            raise Refused("a bucket's name cannot contain a wildcard")
        start, wanted = fixed_start(key), re.compile(glob_translate(key.rstrip("/")))
        depth = None if "**" in key else key.rstrip("/").count("/") - start.count("/")
        names: set[str] = set()
        for name in self._keys(pattern, start, depth):
            names.update(name[: slash.start()] for slash in re.finditer("/", name))  # folders match too
            if not (name.endswith("/") or path.endswith("/")):
                names.add(name)
        return [f"{protocol}://{bucket}/{name}" for name in names if wanted.match(name)]

    def _keys(self, url: str, prefix: str, depth: int | None) -> Iterator[str]:
        """The keys and folders with a prefix, down through `depth` more folders (None: all)."""
        for page in self._pages(url, Prefix=prefix, **({} if depth is None else {"Delimiter": "/"})):
            yield from (item["Key"] for item in page.get("Contents", ()))
            for folder in page.get("CommonPrefixes", ()):
                yield from self._keys(url, folder["Prefix"], depth - 1) if depth else [folder["Prefix"]]

    def _pages(self, url: str, **query: str) -> Iterator[Any]:
        """Each page has its own deadline and retries, so a listing of any length ends."""
        system, target = self._object(url)
        request = partial(wait, system, system._call_s3, "list_objects_v2", Bucket=target["Bucket"])
        while True:
            yield (page := retrying(url, partial(request, **system.req_kw, **query)))
            if not page.get("IsTruncated"):
                return
            if page.get("NextContinuationToken") in (None, query.get("ContinuationToken")):
                raise Refused("the server truncated its listing without a continuation token")
            query["ContinuationToken"] = page["NextContinuationToken"]

    def _filesystem(self, url: str) -> tuple[Any, str]:
        conf = fsspec.config.conf
        chosen = {**conf.get("s3", {}), **conf.get("s3a", {})}.get("config_kwargs") or {}
        # The last option keeps this instance apart from any that the user's own code holds.
        system, path = filesystem(
            url, config_kwargs=_CLIENT | _without_checksums() | chosen, use_listings_cache=False
        )
        system.retries = 1  # attempts, in fact
        return system, path

    def _object(self, url: str) -> tuple[Any, dict[str, Any]]:
        """The file system, and the arguments that name an object to it."""
        system, path = self._filesystem(url)
        bucket, key, revision = system.split_path(path)
        return system, {
            "Bucket": bucket,
            "Key": key,
            **system.req_kw,
            **({"VersionId": revision} if revision else {}),
        }


@cache
def _without_checksums() -> dict[str, str]:
    """Some stores send the whole object's with a range, which then fails botocore's check."""
    with suppress(ImportError):  # fsspec says what to install
        from botocore.config import Config

        if "response_checksum_validation" in Config.OPTION_DEFAULTS:
            return {"response_checksum_validation": "when_required"}
    return {}


async def _chunk(body: Any) -> bytes:
    """Cut short only by the end of the body, which frees the connection."""
    parts, size = [], 0
    try:
        while size < CHUNK and (part := await body.read(CHUNK - size)):
            parts.append(part)
            size += len(part)
    except BaseException:
        body.close()
        raise
    return b"".join(parts)


def _chunks(system: Any, body: Any) -> Iterator[bytes]:
    try:
        yield from iter(lambda: wait(system, _chunk, body), b"")
    finally:
        system.loop.call_soon_threadsafe(body.close)
