"""Storage as a source sees it. Each look goes into the snapshot, and can be taken again."""

import hashlib
import itertools
import os
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from clipfeed.errors import StorageError
from clipfeed.formats.blob import Blob
from clipfeed.records.record import Rejection
from clipfeed.sources.jobs import unavailable
from clipfeed.sources.snapshot import Snapshot
from clipfeed.sources.spellings import folded
from clipfeed.storage import locations
from clipfeed.storage.locations import Entry
from clipfeed.storage.opening import open_source
from clipfeed.storage.parallel import map_in_order
from clipfeed.storage.paths import base_name
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import is_url, join, parent, redact

Stamp = tuple[int, int]  #: a file's size, and its time of modification

_AT_ONCE = 256  # files for one thread to `stat`
_MISSING = -1


class Tree:
    def __init__(self, snapshot: Snapshot | None = None) -> None:
        self._snapshot = snapshot or Snapshot()
        self.give_up = self._snapshot.give_up  #: for a source that has looked at storage by itself
        self._alike: dict[str, dict[str, list[str]]] = {}  # the names in some folders, by their folded form

    def stamps(self, wanted: Iterable[str]) -> dict[str, Stamp]:
        """Of those that are paths of this machine, and are there. It is `stat_all` for very many files."""
        paths = list(dict.fromkeys(wanted))
        found = {path: stamp for path, stamp in zip(paths, _stamps(paths), strict=True) if stamp}
        if self._snapshot.wants():
            self._snapshot.note(
                "file", dict(zip(found, itertools.starmap(_mix, found.values()), strict=True))
            )
        return found

    def stat_all(self, wanted: Iterable[str]) -> dict[str, Entry | Rejection]:
        distinct = list(dict.fromkeys(wanted))
        stamps = self.stamps(location for location in distinct if not is_url(location))
        rest = [location for location in distinct if location not in stamps]
        others = dict(zip(rest, map_in_order(_look_at, rest, rest), strict=True))
        if self._snapshot.wants(*rest):
            self._snapshot.note("file", {location: _mark(entry) for location, entry in others.items()})
        return {x: others[x] if x in others else Entry(x, stamps[x][0], str(stamps[x][1])) for x in distinct}

    def is_folder(self, location: str) -> bool:
        with self._watching():
            found = locations.is_folder(location)
        self._note("is folder", location, lambda: int(found))
        return found

    def walk(self, folder: str) -> list[Entry]:
        with self._watching():
            entries = list(locations.walk(folder))
        self._note("folder", folder, lambda: _listing(entries))
        return entries

    def names(self, folder: str) -> list[str]:
        """Of what lies directly in a folder of this machine. Empty if it is remote, or cannot be listed."""
        if is_url(folder):
            return []
        names = _names(folder)
        self._note("names", folder, lambda: _matches(names))
        return names

    def respell(self, location: str) -> str | None:
        """The one file or folder whose path is this, but for letter case and accents."""
        folder, name = parent(location), base_name(location)
        if is_url(location) or folder == location:
            return None
        if not self._folded(folder):
            folder = self.respell(folder) or folder
        alike = self._folded(folder).get(folded(name), [])
        return join(folder, alike[0]) if len(alike) == 1 else None

    def _folded(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._alike:
            alike = self._alike[folder] = {}
            for name in self.names(folder):
                alike.setdefault(folded(name), []).append(name)
        return self._alike[folder]

    def expand(self, pattern: str) -> list[str]:
        with self._watching():
            matches = locations.expand(pattern)
        self._note("pattern", pattern, lambda: _matches(matches))
        return matches

    @contextmanager
    def open(self, location: str, size: int | None = None) -> Iterator[ByteSource]:
        """Its size and time are noted."""
        if self._snapshot.wants(location):
            self.stamps([location])
        with self._watching(), open_source(location, size=size) as source:
            yield source

    def note_content(self, location: str) -> None:
        """Call it before a manifest is read. An edit may keep its size and time, and is cheap to see."""
        with self._watching():
            self._note("content", location, lambda: _content(location))

    def read_bytes(self, location: str) -> bytes:
        self.note_content(location)
        with self.open(location) as source:
            return source.read(0, source.size)

    def _note(self, kind: str, location: str, mark: Callable[[], int]) -> None:
        if self._snapshot.wants(location):
            self._snapshot.note(kind, {location: mark()})

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except StorageError:
            self.give_up()  # granting access changes no stamp
            raise


def look_again(kind: str, wanted: list[str]) -> list[int]:
    """The marks that a tree would note now."""
    if kind == "file":
        stamps = zip(wanted, _stamps(wanted), strict=True)
        return [_mix(*stamp) if stamp else _mark(_look_at(path)) for path, stamp in stamps]
    looks: dict[str, Callable[[str], int]] = {
        "content": _content,
        "is folder": locations.is_folder,
        "folder": lambda folder: _listing(locations.walk(folder)),
        "names": lambda folder: _matches(_names(folder)),
        "pattern": lambda pattern: _matches(locations.expand(pattern)),
    }
    return list(map_in_order(looks[kind], wanted))


def _stamps(paths: Sequence[str]) -> Iterator[Stamp | None]:
    """In groups, as one `stat` takes less time than handing it to a thread, or than timing it."""

    def look(start: int) -> list[Stamp | None]:
        found: list[Stamp | None] = []
        for path in paths[start : start + _AT_ONCE]:
            try:
                status = os.stat(path)  # noqa: PTH116 (several times quicker than pathlib)
                found.append((status.st_size, status.st_mtime_ns))
            except (OSError, ValueError):
                found.append(None)
        return found

    return itertools.chain.from_iterable(
        map_in_order(look, range(0, len(paths), _AT_ONCE), each=_AT_ONCE // 32)
    )


def _names(folder: str) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
    except (OSError, ValueError):
        return []


def _look_at(location: str) -> Entry | Rejection:
    try:
        return _stat(location)
    except StorageError as error:
        return unavailable(error, location)
    except ValueError as error:  # a path that no file can have, or an unknown protocol
        return Rejection("unreadable", f"unreadable: {redact(location)!r}: {error}", Blob(location))


def _stat(location: str) -> Entry:
    """Accents have two spellings, and a list made on macOS may not use the one on the disk."""
    try:
        return locations.stat(location)
    except StorageError as error:
        if isinstance(error.__cause__, FileNotFoundError):
            for spelling in {unicodedata.normalize(form, location) for form in ("NFC", "NFD")} - {location}:
                with suppress(StorageError):
                    return locations.stat(spelling)
        raise


def _mark(entry: Entry | Rejection) -> int:
    return _mix(entry.size, int(entry.stamp)) if isinstance(entry, Entry) else _MISSING


def _mix(size: int, time: int) -> int:
    return (time + size * 0x1E3779B97F4A7C15) & 0x7FFFFFFFFFFFFFFF


def _content(location: str) -> int:
    with open_source(location) as source:
        crc = 0
        for start in range(0, source.size, 1 << 20):
            crc = zlib.crc32(source.read(start, 1 << 20), crc)
        return _mix(source.size, crc)


def _matches(names: Iterable[str]) -> int:
    return _listing(Entry(name, 0, "") for name in names)


def _listing(entries: Iterable[Entry]) -> int:
    digest = hashlib.sha256()
    for location, size, stamp in entries:
        digest.update(f"{location}\0{size}\0{stamp}\0".encode(errors="surrogatepass"))
    return int.from_bytes(digest.digest()[:7], "little")
