"""What a sample's bytes are, and which version of its file holds them."""

import hashlib
import os
from collections.abc import Collection, Iterator

from clipfeed.cache.keys import number_for
from clipfeed.index.record import Record
from clipfeed.media.containers.frames import FRAMES, FrameFiles
from clipfeed.storage import locations
from clipfeed.storage.retry import retrying
from clipfeed.storage.source import storage_errors
from clipfeed.storage.stores import store_for
from clipfeed.storage.urls import local_path, redact
from clipfeed.streams.media import open_media

_PART_BYTES = 8 << 20  # in which AWS's tools upload


def stamp_of(location: str, is_folder: bool = False) -> str:
    """Changes with the file, even if its size and modification time are kept. Empty if nothing tells."""
    if is_folder:
        return str(number_for([entry[1:] for entry in locations.walk(location)]))
    if (path := local_path(location)) is None:
        _, size, stamp = locations.stat(location)
        return stamp and f"{size} {stamp}"
    with storage_errors(location):
        status = os.stat(path)  # noqa: PTH116 (several times quicker than pathlib)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def checksum_of(record: Record, alike: Collection[int]) -> int:
    """A number for all its bytes. It is one of those that are `alike` if the bytes are the same as theirs.

    Stores have checksums of several kinds, so a file that may have moved from one is hashed in each kind.
    """
    stored = _stores_own(record)
    if stored and (not alike or stored in alike):
        return stored
    kinds = _read(record, every_kind=bool(alike))
    return next((number for number in kinds if number in alike), stored or kinds[0])


def _stores_own(record: Record) -> int | None:
    location = record.location
    if record.member or record.packing == FRAMES or local_path(location) is not None:
        return None
    text = retrying(redact(location), lambda: store_for(location).checksum(location))
    return number_for(text) if text else None


def _read(record: Record, every_kind: bool) -> list[int]:
    sha256, md5, of_parts = hashlib.sha256(), _md5(), []
    for part in _parts(record):
        sha256.update(part)
        if every_kind:
            md5.update(part)
            of_parts.append(_md5(part).digest())
    texts = [f"sha256 {sha256.hexdigest()}"]
    if every_kind:
        texts += [f"md5 {md5.hexdigest()}", f"md5 {_md5(b''.join(of_parts)).hexdigest()}-{len(of_parts)}"]
    return list(map(number_for, texts))


def _parts(record: Record) -> Iterator[bytes]:
    """Raises if the file is not the one that was indexed."""
    with open_media(record) as source:
        if isinstance(source, FrameFiles):
            yield from source.each(range(record.num_frames))
        else:
            yield from (source.read(start, _PART_BYTES) for start in range(0, source.size, _PART_BYTES))


def _md5(data: bytes = b"") -> "hashlib._Hash":
    return hashlib.md5(data, usedforsecurity=False)
