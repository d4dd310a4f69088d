"""The index file, which docs/formats.md describes."""

import itertools
import json
import mmap
import os
import weakref
import zlib
from typing import Any, BinaryIO

import pyarrow as pa

from clipfeed.errors import ClipfeedError
from clipfeed.index import extras
from clipfeed.index.arrays import BATCH_ROWS, BINARY, RECORDS, TEXT, characters, numbers
from clipfeed.index.checks import Checks, DamagedIndex, checksums_of
from clipfeed.index.table import IndexTable
from clipfeed.storage.locations import read_bytes
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import storage_errors
from clipfeed.storage.urls import local_path, redact

VERSION = 2
MAGIC = b"ARROW1"
FIELDS = [field for field in RECORDS if field.name != "extra"]
_NAMED = ("samples", "columns", "fingerprint", "former", "root")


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
    parts = json.dumps([zlib.crc32(about.encode()), list(map(checksums_of, table.batches()))])
    metadata = {"clipfeed.index": about, "clipfeed.parts": parts}
    with pa.ipc.new_file(file, pa.schema([*FIELDS, *own], metadata)) as writer:
        for batch in table.batches():
            writer.write_batch(batch)


def checksum(about: dict[str, Any], column_checksums: list[list[int]]) -> int:
    return zlib.crc32(json.dumps([*(about.get(name) for name in _NAMED), column_checksums]).encode())


def _parse(whole: Any, location: str, check: bool) -> IndexTable:
    try:
        reader = pa.ipc.open_file(pa.py_buffer(whole))
        about, version = _about(reader.schema, redact(location))
        batches = [reader.get_batch(number) for number in range(reader.num_record_batches)]
        for batch in batches:
            batch.validate()
        if version == 1:
            (batch,), samples = batches, about["samples"]
            cuts = sorted({*range(0, len(batch), BATCH_ROWS), samples, len(batch)})
            batches = [batch[start:end] for start, end in itertools.pairwise(cuts)]
        table = IndexTable(batches.__getitem__, list(map(len, batches)), about, version)
        if isinstance(whole, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            table.unmap = lambda: whole.madvise(mmap.MADV_DONTNEED)
        table.checks = _checks(reader.schema.metadata, batches, redact(location))
        if check or not table.checks:
            found = (
                _first_checksum(about, batch) if version == 1 else checksum(about, table.column_checksums())
            )
            if found != about["checksum"]:
                raise ValueError("its checksum is wrong")
            if table.checks:
                table.checks.all_passed = True
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise DamagedIndex(f"{redact(location)}: the index is damaged ({error}); build it again") from None
    return table


def _checks(metadata: dict[bytes, bytes], batches: list[Any], name: str) -> Checks | None:
    if b"clipfeed.parts" not in metadata:
        return None
    of_about, checksums = json.loads(metadata[b"clipfeed.parts"])
    if of_about != zlib.crc32(metadata[b"clipfeed.index"]):
        raise ValueError("the checksum of its metadata is wrong")
    return Checks(name, batches, checksums)


def _about(schema: Any, name: str) -> tuple[dict[str, Any], int]:
    metadata = schema.metadata or {}
    if b"clipfeed.index" not in metadata:
        raise ClipfeedError(f"{name}: an Arrow file, but not a clipfeed index")
    about = json.loads(metadata[b"clipfeed.index"])
    if (version := about.pop("version") if isinstance(about, dict) else 0) > VERSION:
        raise ClipfeedError(
            f"{name}: an index of format version {version}, and this clipfeed reads up to "
            f"{VERSION}; upgrade clipfeed, or build an index at another path"
        )
    fields = list(schema)
    if version == 1 and fields == list(RECORDS)[:19]:
        return about, version
    own = [extras.PREFIX + column for column in about["columns"]]
    kinds = {pa.null(), pa.bool_(), pa.int64(), pa.float64(), TEXT, BINARY}
    if (
        version == 2
        and fields[: len(FIELDS)] == FIELDS
        and schema.names[len(FIELDS) :] == own
        and kinds >= set(schema.types)
    ):
        return about, version
    raise ValueError("its columns are not those of its version")


def _first_checksum(about: dict[str, Any], batch: Any) -> int:
    crc = zlib.crc32(json.dumps([about[name] for name in _NAMED[:3]]).encode())
    for column in batch.columns:
        crc = zlib.crc32(numbers(column).data, crc)
        crc = zlib.crc32(characters(column), crc) if column.type in (TEXT, BINARY) else crc
    return crc
