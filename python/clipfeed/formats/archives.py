"""One interface to tar and zip archives: named members that are read in place."""

import re
from collections.abc import Callable, Iterator

from clipfeed.formats.blob import Blob
from clipfeed.formats.tar import Member, TruncatedTar, list_members
from clipfeed.formats.zip import ZipMember, list_zip
from clipfeed.storage.names import is_hidden
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import plain_path

AnyMember = Member | ZipMember

_ARCHIVE = r"\.(zip|zipx|7z|rar|tar|tgz|tbz2?|txz|gz|bz2|xz|zst|lz4|lzma|cab|iso)"
_WHOLE = re.compile(rf"{_ARCHIVE}$")
_PART = re.compile(rf"(\.[zr]\d\d+|{_ARCHIVE}[._-]?(\d+|a[a-z]{{1,2}}|part[._-]?\w+)|[._-]part[._-]?a[a-z])$")


def is_zip(location: str) -> bool:
    """Decided by the name, since spreadsheets and `.pt` files are zip files too."""
    return plain_path(location).rstrip().lower().endswith(".zip")


def unread_archive(name: str) -> str:
    """Why a file is skipped, if its name shows an unsupported archive. Otherwise empty."""
    if _PART.search(name := name.rstrip().lower()):
        return "one part of a split archive, which is not read; join the parts first"
    return "an archive that is not read in place; unpack it first" if _WHOLE.search(name) else ""


def list_archive(
    source: ByteSource,
    location: str,
    encoding: str | None,
    suspects: Callable[[list[AnyMember]], list[AnyMember]] = lambda _: [],
) -> tuple[list[AnyMember], str]:
    """The members that are not hidden, with normalised names, and a message if the archive is truncated.

    A zip member's name is checked when it is opened. Those of the `suspects` are checked now.
    """
    cut, members = "", list[AnyMember]()
    try:
        members += list_zip(source, encoding) if is_zip(location) else list_members(source)
    except TruncatedTar as error:
        members, cut = list(error.members), str(error)
    members = [member._replace(name=plain_name(member.name)) for member in members]
    if is_zip(location):
        members += _misnamed(source, suspects(members), {member.name for member in members})
    return [member for member in members if not is_hidden(member.name)], cut


def _misnamed(source: ByteSource, suspects: list[AnyMember], taken: set[str]) -> Iterator[ZipMember]:
    """Those that have another name, under that name, so that their samples are rejected and not lost."""
    zipped = [member for member in suspects if isinstance(member, ZipMember)]
    names = (overlapped if source.remote else map)(lambda member: member.other_name(source), zipped)
    for member, name in zip(zipped, names, strict=True):
        if name and plain_name(name) not in taken:
            refusal = f"the zip archive is damaged: its directory names this file {member.name}"
            yield member._replace(name=plain_name(name), refusal=refusal)


def locate_member(archive: ByteSource, member: AnyMember) -> Blob:
    """It lacks the archive's location."""
    blob = (
        member.locate(archive)
        if isinstance(member, ZipMember)
        else Blob(offset=member.offset, size=member.size)
    )
    return blob._replace(file_size=archive.size, member=member.name)


def check_member(opened: ByteSource, member: AnyMember) -> None:
    """Read all of it, if its archive has a checksum that unpacking does not check."""
    if isinstance(member, ZipMember) and not member.packing:
        member.check(opened)


def open_member(archive: ByteSource, member: AnyMember) -> ByteSource:
    """For one that is to be read whole, and so is checked."""
    source = locate_member(archive, member).within(archive)
    check_member(source, member)
    return source


def unpacked_bytes(member: AnyMember) -> int:
    """The memory that reading it takes."""
    return member.size if isinstance(member, ZipMember) and member.packing else 0


def plain_name(name: str) -> str:
    return "/".join(part for part in name.split("/") if part not in ("", "."))
