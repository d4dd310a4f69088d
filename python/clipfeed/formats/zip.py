"""The files of a zip archive, from its directory."""

import stat
import struct
import zipfile
import zlib
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from clipfeed.errors import ClipfeedError
from clipfeed.formats.blob import Blob
from clipfeed.storage.source import ByteSource, Cursor

_TAIL = (64 << 10) + 128  # the end records, behind which may lie a comment
_LARGEST_DIRECTORY = 1 << 30
_LOCAL_HEADER = struct.Struct(
    "<4s2xH18xHH"
)  # its signature, flags, and the lengths of its name and extra field
_STEP = 16 << 20
_ENCRYPTED, _UTF8 = 0x41, 0x800
_PACKINGS = {zipfile.ZIP_DEFLATED: "deflate", 9: "deflate64"}
_UNICODE_PATH = 0x7075
_UNIX = 3  # as the system that made a member
_METHODS = {12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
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
    crc: int
    written: str  # its name as the directory has it
    refusal: str  # why it cannot be read
    codecs: tuple[str, ...]  # that its name may be in, if it is not marked as UTF-8

    def locate(self, archive: ByteSource) -> Blob:
        """Only the local header tells where the bytes start. Its sizes may be left out, so are not used."""
        name = f"{archive.name}/{self.name}"
        if self.refusal:
            raise ClipfeedError(f"{name}: {self.refusal}")
        own_name, start = self._local_header(archive)
        fits = start + self.stored_size <= self.end and (self.packing or self.stored_size == self.size)
        if own_name != self.written or not fits:
            raise ClipfeedError(
                f"{name}: the zip archive is damaged: the file is not where its directory says"
            )
        return Blob(
            offset=start,
            size=self.size,
            packing=self.packing,
            stored_size=self.stored_size if self.packing else 0,
        )

    def check(self, opened: ByteSource) -> None:
        crc = 0
        for start in range(0, opened.size, _STEP):
            crc = zlib.crc32(opened.read(start, _STEP), crc)
        if crc != self.crc:
            raise ClipfeedError(f"{opened.name}: it is damaged: its CRC-32 is wrong")

    def other_name(self, archive: ByteSource) -> str | None:
        """That in its local header, if damage has made the two differ. They have no checksum."""
        own_name, _ = self._local_header(archive)
        return None if own_name == self.written else own_name

    def _local_header(self, archive: ByteSource) -> tuple[str | None, int]:
        """Its name, and where its bytes start."""
        header = archive.read(self.offset, _LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
        signature, flags, name_size, extra_size = _LOCAL_HEADER.unpack(header)
        if signature != b"PK\3\4":
            return None, 0
        name = archive.read(self.offset + _LOCAL_HEADER.size, name_size)
        start = self.offset + _LOCAL_HEADER.size + name_size + extra_size
        return _decoded(
            name.decode("utf-8" if flags & _UTF8 else "cp437", "replace"), flags, self.codecs
        ), start


def list_zip(source: ByteSource, encoding: str | None = None) -> list[ZipMember]:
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
    is_for_names = encoding and "/".encode(encoding) == b"/"  # UTF-16 is that of the captions alone
    members = map(partial(_member, encoding if is_for_names else None), infos, ends)
    return [member for member in members if member.size or not member.name.endswith("/")]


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


def _member(encoding: str | None, info: zipfile.ZipInfo, end: int) -> ZipMember:
    # macOS and Info-ZIP write UTF-8 without saying so.
    codecs: tuple[str, ...] = ("utf-8",)
    if encoding:
        codecs = ("utf-8", encoding) if info.create_system == _UNIX else (encoding, "utf-8")
    name, method, refusal = _decoded(info.orig_filename, info.flag_bits, codecs), info.compress_type, ""
    if info.flag_bits & _ENCRYPTED:
        refusal = "it is encrypted; unpack the archive"
    elif method != zipfile.ZIP_STORED and method not in _PACKINGS:
        refusal = (
            f"it is compressed with {_METHODS.get(method, f'method {method}')}, "
            "and only stored and deflated members are read in place; unpack the archive"
        )
    elif stat.S_ISLNK(info.external_attr >> 16):
        refusal = "it is a symbolic link"
    packing = f"{_PACKINGS[method]} {info.CRC}" if method in _PACKINGS else ""
    place = info.header_offset, info.file_size, end, info.compress_size
    return ZipMember(_unicode_path(info) or name, *place, packing, info.CRC, name, refusal, codecs)


def _unicode_path(info: zipfile.ZipInfo) -> str:
    """From Info-ZIP's extra field. Its CRC shows whether a later tool has renamed the member."""
    extra = b"" if info.flag_bits & _UTF8 else info.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<2H", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _UNICODE_PATH and field[:5] == struct.pack(
            "<BI", 1, zlib.crc32(info.orig_filename.encode("cp437"))
        ):
            with suppress(UnicodeError):
                return field[5:].decode().replace("\\", "/")
    return ""


def _decoded(name: str, flags: int, codecs: tuple[str, ...]) -> str:
    for codec in () if flags & _UTF8 or name.isascii() else codecs:
        with suppress(UnicodeError):
            return name.encode("cp437").decode(codec).replace("\\", "/")
    return name.replace("\\", "/")
