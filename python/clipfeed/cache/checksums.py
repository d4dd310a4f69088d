"""What a sample's bytes are."""

import hashlib
from collections.abc import Collection, Iterable, Iterator

from clipfeed.cache.keys import number_for
from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.executors.workers import Workers, cannot_see
from clipfeed.formats.blob import Blob
from clipfeed.formats.frames import FrameFiles
from clipfeed.storage.faults import is_lasting
from clipfeed.storage.retry import retrying
from clipfeed.storage.stores import store_for
from clipfeed.storage.urls import redact

_PART_BYTES = 8 << 20  # in which AWS's tools upload


Job = tuple[Blob, Collection[int]]  #: the arguments of `checksum_of`


def try_checksum(job: Job) -> int | str:
    """Or why the file has none. A fault that may pass is raised."""
    try:
        return checksum_of(*job)
    except ClipfeedError as error:
        if isinstance(error, StorageError) and not is_lasting(error.__cause__):
            raise
        return str(error)


def checksums_there(workers: Workers, jobs: Iterable[Job]) -> Iterator[int | str]:
    for chunk, outcomes in workers.map_chunks(_try_all, jobs):
        for job, outcome in zip(chunk, outcomes, strict=True):
            if isinstance(outcome, str) and not isinstance(try_checksum(job), str):
                raise cannot_see(outcome)
            yield outcome


def _try_all(jobs: list[Job]) -> list[int | str]:
    return list(map(try_checksum, jobs))


def checksum_of(blob: Blob, alike: Collection[int]) -> int:
    """A number for all its bytes. It is one of those that are `alike` if the bytes are the same as theirs.

    Stores have checksums of several kinds, so a file that may have moved from one is hashed in each kind.
    """
    stored = _stores_own(blob)
    if stored and (not alike or stored in alike):
        return stored
    kinds = _read(blob, every_kind=bool(alike))
    return next((number for number in kinds if number in alike), stored or kinds[0])


def _stores_own(blob: Blob) -> int | None:
    location = blob.location
    if blob.member or blob.is_folder or blob.path is not None:
        return None
    text = retrying(redact(location), lambda: store_for(location).checksum(location))
    return number_for(text) if text else None


def _read(blob: Blob, every_kind: bool) -> list[int]:
    sha256, md5, of_parts = hashlib.sha256(), _md5(), []
    for part in _parts(blob):
        sha256.update(part)
        if every_kind:
            md5.update(part)
            of_parts.append(_md5(part).digest())
    texts = [f"sha256 {sha256.hexdigest()}"]
    if every_kind:
        texts += [f"md5 {md5.hexdigest()}", f"md5 {_md5(b''.join(of_parts)).hexdigest()}-{len(of_parts)}"]
    return list(map(number_for, texts))


def _parts(blob: Blob) -> Iterator[bytes]:
    """Raises if the file is not the one that was indexed."""
    with blob.open() as source:
        if isinstance(source, FrameFiles):
            yield from source.each(range(len(source.listed["frames"])))
        else:
            yield from (source.read(start, _PART_BYTES) for start in range(0, source.size, _PART_BYTES))


def _md5(data: bytes = b"") -> "hashlib._Hash":
    return hashlib.md5(data, usedforsecurity=False)
