"""S3 as a `Store`. s3fs's own reads do not say which version of an object they came from."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from clipfeed.storage.filesystems import call, filesystem, wait
from clipfeed.storage.store import CHUNK, RangesIgnored, Store, Version


class S3Store(Store):
    def read(self, url: str, version: Version, offset: int, size: int) -> bytes:
        with _get(url, version, Range=f"bytes={offset}-{offset + size - 1}") as (length, chunks):
            if length > size:
                raise RangesIgnored
            return b"".join(chunks)

    def download(self, url: str, version: Version) -> Iterator[bytes]:
        with _get(url, version) as (_, chunks):
            yield from chunks


@contextmanager
def _get(url: str, version: Version, **span: str) -> Iterator[tuple[int, Iterator[bytes]]]:
    system, path = filesystem(url)
    bucket, key, revision = system.split_path(path)
    options = {**system.req_kw, **span, **({"VersionId": revision} if revision else {})}
    answer = call(system, "call_s3", "get_object", Bucket=bucket, Key=key, **options)
    body: Any = answer["Body"]

    async def read_chunk() -> bytes:
        parts, size = [], 0
        while size < CHUNK and (part := await body.read(CHUNK - size)):
            parts.append(part)
            size += len(part)
        return b"".join(parts)

    try:
        if answer.get("ETag"):
            version.expect(Version(None, answer["ETag"]))
        yield answer.get("ContentLength", 0), iter(lambda: wait(system, read_chunk), b"")
    finally:
        system.loop.call_soon_threadsafe(body.close)
