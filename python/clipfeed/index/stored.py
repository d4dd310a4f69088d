"""The index file, which docs/formats.md describes."""

import json
import mmap
import os
import weakref
import zlib
from typing import Any, BinaryIO

import pyarrow as pa

from clipfeed.errors import ClipfeedError
from clipfeed.index import migrate
from clipfeed.index.checks import Checks, DamagedIndex, check_columns, checksum, checksums_of
from clipfeed.index.table import IndexTable
from clipfeed.records import extras
from clipfeed.records.arrow import RECORDS
from clipfeed.storage.locations import read_bytes
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import storage_errors
from clipfeed.storage.urls import local_path, redact

VERSION = 3
MAGIC = b"ARROW1"


def read_table(location: str, *, check: bool = True, descriptor: int | None = None) -> IndexTable:
    """Map a file, or its `descriptor`. With `check` every byte is checked now, and else as it is read."""
    if descriptor is None:
        with open_source(location) as source:
            if not MAGIC.startswith(source.read(0, len(MAGIC))):
                raise ClipfeedError(f"{redact(location)}: not a clipfeed index")
    if (path := local_path(location)) is None:
        return _parse(read_bytes(location), location, check)
    with storage_errors(location), open(path if descriptor is None else descriptor, "rb") as file:  # noqa: PTH123
        empty = not os.fstat(file.fileno()).st_size  # which cannot be mapped
        table = _parse(
            b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), location, check
        )
        table.descriptor = os.dup(file.fileno())
    weakref.finalize(table, os.close, table.descriptor)
    return table


def write_table(table: IndexTable, file: BinaryIO) -> None:
    own = (
        (field for field in table.batch(0).schema if field.name.startswith(extras.PREFIX))
        if table.length
        else ()
    )
    about = json.dumps({"version": VERSION, **table.about})
    schema = pa.schema([*RECORDS, *own])
    parts = json.dumps([_describing(about.encode(), schema), list(map(checksums_of, table.batches()))])
    metadata = {"clipfeed.index": about, "clipfeed.parts": parts}
    with pa.ipc.new_file(file, schema.with_metadata(metadata)) as writer:
        for batch in table.batches():
            writer.write_batch(batch)


def _parse(whole: Any, location: str, check: bool) -> IndexTable:
    name = redact(location)
    try:
        reader = pa.ipc.open_file(pa.py_buffer(whole))
        about, version = _about(reader.schema, name)
        batches = [reader.get_batch(number) for number in range(reader.num_record_batches)]
        for batch in batches:
            batch.validate()
        if version != VERSION:
            return migrate.opened(reader.schema, batches, about, version)
        check_columns(reader.schema, about, list(RECORDS))
        table = IndexTable(batches.__getitem__, list(map(len, batches)), about, version)
        if isinstance(whole, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            table.unmap = lambda: whole.madvise(mmap.MADV_DONTNEED)
        checks = _checks(reader.schema, batches, name)
        if check and checksum(about, table.batches()) != about["checksum"]:
            raise ValueError("its checksum is wrong")
        table.checks = None if check else checks
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise DamagedIndex(f"{name}: the index is damaged ({error}); build it again") from None
    return table


def _checks(schema: Any, batches: list[Any], name: str) -> Checks:
    of_about, checksums = json.loads(schema.metadata[b"clipfeed.parts"])
    if of_about != _describing(schema.metadata[b"clipfeed.index"], schema):
        raise ValueError("the checksum of its metadata is wrong")
    return Checks(name, batches, checksums)


def _describing(about: bytes, schema: Any) -> int:
    """One flipped bit makes a column of integers one of reals."""
    return zlib.crc32(about + " ".join(map(str, schema.types)).encode())


def _about(schema: Any, name: str) -> tuple[dict[str, Any], int]:
    metadata = schema.metadata or {}
    if b"clipfeed.index" not in metadata:
        raise ClipfeedError(f"{name}: an Arrow file, but not a clipfeed index")
    about = json.loads(metadata[b"clipfeed.index"])
    version = about.pop("version") if isinstance(about, dict) else 0
    if version > VERSION:
        raise ClipfeedError(
            f"{name}: an index of format version {version}, and this clipfeed reads up to "
            f"{VERSION}; upgrade clipfeed, or build an index at another path"
        )
    return about, version
