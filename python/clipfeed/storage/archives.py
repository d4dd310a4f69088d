"""One interface to tar and zip archives: named members that are read in place."""

import re

from clipfeed.storage.names import is_hidden
from clipfeed.storage.packing import Stored, open_stored
from clipfeed.storage.source import ByteSource
from clipfeed.storage.tar import Member, TruncatedTar, list_members
from clipfeed.storage.urls import plain_path
from clipfeed.storage.zip import ZipMember, list_zip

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


def list_archive(source: ByteSource, location: str) -> tuple[list[AnyMember], str]:
    """The members that are not hidden, with normalised names, and a message if the archive is truncated."""
    cut, members = "", list[AnyMember]()
    try:
        members += list_zip(source) if is_zip(location) else list_members(source)
    except TruncatedTar as error:
        members, cut = list(error.members), str(error)
    members = [member._replace(name=plain_name(member.name)) for member in members]
    return [member for member in members if not is_hidden(member.name)], cut


def open_member(archive: ByteSource, member: AnyMember) -> tuple[ByteSource, Stored]:
    stored = member.locate(archive) if isinstance(member, ZipMember) else Stored(member.offset, member.size)
    return open_stored(archive, stored, f"{archive.name}/{member.name}"), stored


def unpacked_bytes(member: AnyMember) -> int:
    """The memory that reading it takes."""
    return member.size if isinstance(member, ZipMember) and member.packing else 0


def plain_name(name: str) -> str:
    return "/".join(part for part in name.split("/") if part not in ("", "."))
