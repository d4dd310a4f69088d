"""The files of a tar archive, as ranges to read in place."""

from collections.abc import Sequence
from typing import NamedTuple

from clipfeed._native import FormatError, tar
from clipfeed.errors import ClipfeedError
from clipfeed.storage.opening import SourceLike, open_source
from clipfeed.storage.source import REQUEST_COST


class Member(NamedTuple):
    name: str
    offset: int
    size: int


class TruncatedTar(ClipfeedError):
    """The archive stops before its end marker. `members` are the whole files before the cut."""

    def __init__(self, message: str, members: Sequence[Member] = ()) -> None:
        super().__init__(message)
        self.members = list(members)


def list_members(source: SourceLike) -> list[Member]:
    """The regular files and hard links, in order. Bytes of a name that are not UTF-8 become escapes."""
    with open_source(source) as opened:
        try:
            found, truncated = tar.list_members(opened, REQUEST_COST if opened.remote else 0)
        except FormatError as error:
            raise ClipfeedError(f"{opened.name}: {error}") from None
    members = [Member(name.decode(errors="backslashreplace"), offset, size) for name, offset, size in found]
    if truncated:
        place = f"after {members[-1].name}" if members else "before its first file ends"
        raise TruncatedTar(f"{opened.name}: the tar archive is truncated {place}", members)
    return members
