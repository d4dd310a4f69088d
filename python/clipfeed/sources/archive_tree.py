"""An open archive as a tree, so that what reads the lists of a folder reads those of an archive."""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from clipfeed.errors import ClipfeedError
from clipfeed.formats.archives import AnyMember, open_member
from clipfeed.properties import cached_property
from clipfeed.records.record import Rejection
from clipfeed.sources.tree import Stamp, Tree
from clipfeed.storage.locations import Entry
from clipfeed.storage.paths import base_name
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import is_url, plain_path, redact


class ArchiveTree(Tree):
    """Its files lie below the archive's path, and nothing lies elsewhere.

    It notes nothing, since the archive's own stamp covers all of it.
    """

    def __init__(self, archive: ByteSource, location: str, members: Iterable[AnyMember]) -> None:
        super().__init__()
        self._archive = archive
        self._root = f"/{base_name(location)}" if is_url(location) else plain_path(location)
        self._members = {f"{self._root}/{member.name}": member for member in members}
        #: By their names in the archive. Of those with one name, the last counts.
        self.files = {x.name: Entry(at, x.size, "") for at, x in self._members.items()}

    def member(self, location: str) -> AnyMember | None:
        return self._members.get(location) or self._members.get(_tidy(location))

    def stamps(self, wanted: Iterable[str]) -> dict[str, Stamp]:
        return {}

    def stat_all(self, wanted: Iterable[str]) -> dict[str, Entry | Rejection]:
        return {location: self._stat(location) for location in wanted}

    def is_folder(self, location: str) -> bool:
        return False  # only a folder of frames is asked for, and that is read from files

    def walk(self, folder: str) -> list[Entry]:
        prefix = f"{_tidy(folder)}/"
        return [entry for entry in self.files.values() if entry.location.startswith(prefix)]

    def names(self, folder: str) -> list[str]:
        return list(self._folders.get(_tidy(folder), ()))

    @contextmanager
    def open(self, location: str, size: int | None = None) -> Iterator[ByteSource]:
        if (member := self.member(location)) is None:
            raise ClipfeedError(f"{location}: it is not in the archive")
        yield open_member(self._archive, member)

    def _stat(self, location: str) -> Entry | Rejection:
        if member := self.member(location):
            return self.files[member.name]
        if _tidy(location) in self._folders:
            return Rejection("unusable", f"{location}: a folder of frames is not read in place; unpack it")
        return Rejection("missing", f"missing: {redact(location)} is not in {self._archive.name}")

    @cached_property
    def _folders(self) -> dict[str, set[str]]:
        folders: dict[str, set[str]] = {}
        for location in self._members:
            while location != self._root:
                location, _, name = location.rpartition("/")
                folders.setdefault(location, set()).add(name)
        return folders


def _tidy(location: str) -> str:
    return location if is_url(location) else posixpath.normpath(plain_path(location))
