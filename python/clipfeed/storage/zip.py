"""The files of a zip archive, from its directory."""

import stat
import struct
import zipfile
from contextlib import suppress
from typing import NamedTuple

from clipfeed.errors import ClipfeedError
from clipfeed.storage.packing import Stored, deflated
from clipfeed.storage.source import ByteSource, Cursor

_TAIL = (64 << 10) + 128  # the end records, behind which may lie a comment
_LARGEST_DIRECTORY = 1 << 30
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # its signature, and the lengths of its name and extra field
_ENCRYPTED, _UTF8 = 0x41, 0x800
_METHODS = {9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_SPLIT = (
    "it is one part of a split zip archive; join the parts first, as with `zip -s 0 in.zip --out all.zip`"
)


class ZipMember(NamedTuple):
    name: str
    offset: int  # of its local header
    size: int
    end: int  # where the next thing in the archive starts
    stored_size: int
    packing: str
    refusal: str  # why it cannot be read

    def locate(self, archive: ByteSource) -> Stored:
        """Only the local header tells where the bytes start. Its sizes may be left out, so are not used."""
        name = f"{archive.name}/{self.name}"
        if self.refusal:
            raise ClipfeedError(f"{name}: {self.refusal}")
        header = archive.read(self.offset, _LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
        signature, *lengths = _LOCAL_HEADER.unpack(header)
        start = self.offset + _LOCAL_HEADER.size + sum(lengths)
        fits = start + self.stored_size <= self.end and (self.packing or self.stored_size == self.size)
        if signature != b"PK\3\4" or not fits:
            raise ClipfeedError(
                f"{name}: the zip archive is damaged: the file is not where its directory says"
            )
        return Stored(start, self.size, self.packing, self.stored_size if self.packing else 0)


def list_zip(source: ByteSource) -> list[ZipMember]:
    """The files in order of their bytes. A remote archive's take two requests."""
    try:
        infos, directory = _read_directory(source)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, struct.error) as error:
        why = (
            _SPLIT
            if "disks" in str(error)
            else f"not a whole zip archive: it is truncated or damaged ({error})"
        )
        raise ClipfeedError(f"{source.name}: {why}") from None
    ends = [*(min(info.header_offset, directory) for info in infos), directory][1:]
    members = map(_member, infos, ends)
    return [member for member in members if not member.name.endswith("/")]


def _read_directory(source: ByteSource) -> tuple[list[zipfile.ZipInfo], int]:
    start = max(0, source.size - _TAIL)
    source.fetch(start, _TAIL)  # zipfile would take a fault of storage for a bad archive
    _, found, record = source.read(start, _TAIL).rpartition(b"PK\5\6")
    if found and len(record) >= 18 and record[:2] not in (b"\0\0", b"\xff\xff"):  # this part's number
        raise ClipfeedError(f"{source.name}: {_SPLIT}")
    with zipfile.ZipFile(_Bounded(source)) as archive:
        infos, directory = sorted(archive.infolist(), key=lambda info: info.header_offset), archive.start_dir
    first = infos[0].header_offset if infos else directory
    if first < 0:
        raise ValueError("its start is missing")
    # Anything may precede an archive. If that is an archive too, this one may be a member where that was cut.
    if first and source.read(0, 4) == b"PK\3\4":
        raise ValueError("its directory leaves out its first files")
    return infos, directory


class _Bounded(Cursor):
    def read(self, size: int = -1) -> bytes:
        if size > _LARGEST_DIRECTORY:
            raise ValueError(f"its directory is past the limit of {_LARGEST_DIRECTORY >> 30} GiB")
        return super().read(size) or b""


def _member(info: zipfile.ZipInfo, end: int) -> ZipMember:
    name, method, refusal = info.orig_filename, info.compress_type, ""
    if not info.flag_bits & _UTF8 and not name.isascii():
        with suppress(UnicodeError):  # macOS and Info-ZIP write UTF-8 without saying so
            name = name.encode("cp437").decode()
    if info.flag_bits & _ENCRYPTED:
        refusal = "it is encrypted; unpack the archive"
    elif method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        refusal = (
            f"it is compressed with {_METHODS.get(method, f'method {method}')}, "
            "and only stored and deflated members are read in place; unpack the archive"
        )
    elif stat.S_ISLNK(info.external_attr >> 16):
        refusal = "it is a symbolic link"
    packing = deflated(info.CRC) if method == zipfile.ZIP_DEFLATED else ""
    name = name.replace("\\", "/")
    return ZipMember(name, info.header_offset, info.file_size, end, info.compress_size, packing, refusal)
