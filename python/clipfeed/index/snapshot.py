"""What a build saw of local storage. While all of it looks the same, the index is current.

Checking that takes one `stat` for each file and a checksum of each manifest, and holds no rows. The snapshot
only saves time: without it, or after any change, the source is read again.
"""

import hashlib
import json
import os
import threading
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from clipfeed.index.arrays import BATCH_ROWS, array_of, batch_of, paths_in
from clipfeed.index.parallel import map_in_order
from clipfeed.index.spool import Spool
from clipfeed.storage import locations
from clipfeed.storage.atomic import draft_name
from clipfeed.storage.locations import Entry
from clipfeed.storage.opening import open_source
from clipfeed.storage.urls import is_remote

_current: ContextVar["Snapshot | None"] = ContextVar("snapshot", default=None)
_AT_ONCE = 256  # files for one thread to `stat`
_MISSING = -1


class Snapshot:
    def __init__(self, spool: Spool | None) -> None:
        self.spool = spool  #: None once something has been seen that it cannot vouch for
        self._unsaved: dict[str, dict[str, int]] = {}
        self._lock = threading.Lock()  # slow folders are listed in threads

    def note(self, kind: str, marks: dict[str, int]) -> None:
        if self.spool is not None and any(map(is_remote, marks)):
            self.spool = None
        if self.spool is not None:
            with self._lock:
                self._unsaved.setdefault(kind, {}).update(marks)
                if len(self._unsaved[kind]) >= BATCH_ROWS // 2:
                    self._save(kind, self._unsaved.pop(kind))

    def finish(self, seal: Any, warnings: Sequence[str]) -> bool:
        for kind, marks in self._unsaved.items():
            self._save(kind, marks)
        self._save("seal", {json.dumps([seal, warnings]): 0})
        return self.spool is not None

    def _save(self, kind: str, marks: dict[str, int]) -> None:
        try:
            if self.spool is not None:
                self.spool.append(
                    batch_of(
                        {
                            kind: array_of("location", list(marks)),
                            "mark": array_of("size", list(marks.values())),
                        }
                    )
                )
        except OSError:
            self.spool = None


@contextmanager
def recording(path: Path) -> Iterator[Callable[[Any, Sequence[str]], None]]:
    """Gives a function that keeps the snapshot, with a seal that names its index and the build's warnings."""
    draft, snapshot, file = path.with_name(draft_name(uuid.uuid4().hex, ".seen")), Snapshot(None), None
    with suppress(OSError):
        path.unlink(missing_ok=True)
        snapshot.spool = Spool(file := draft.open("xb", buffering=0), kept=True)

    def keep(seal: Any, warnings: Sequence[str]) -> None:
        if snapshot.finish(seal, warnings) and file:
            file.close()
            with suppress(OSError):
                draft.replace(path)

    token = _current.set(snapshot)
    try:
        yield keep
    finally:
        _current.reset(token)
        if file:
            file.close()
            draft.unlink(missing_ok=True)


def still_holds(path: Path, seal: Any, stat: Callable[[str], object]) -> list[str] | None:
    """The warnings of its build, if nothing has changed. `stat` gives an `Entry` for a file that is there."""
    try:
        with path.open("rb") as file:
            spool = Spool.recover(file)
            if not len(spool) or (last := spool[-1]).schema.names[0] != "seal":
                return None
            sealed, warnings = json.loads(last[0][0].as_py())
            same = sealed == seal and all(_looks_the_same(spool[i], stat) for i in range(len(spool) - 1))
            return list(warnings) if same else None
    except OSError:
        return None


def give_up() -> None:
    """The build rests on something that no snapshot shows."""
    if snapshot := _current.get():
        snapshot.spool = None


def note_entries(entries: dict[str, Any]) -> None:
    if (snapshot := _current.get()) and snapshot.spool is not None:
        if any(map(is_remote, entries)):  # whose stamps are no times
            return give_up()
        snapshot.note("file", {location: _mark(entry) for location, entry in entries.items()})


def note_content(location: str) -> None:
    """Call it before the file is read. An edit may keep a manifest's size and time, and is cheap to see."""
    if (snapshot := _current.get()) and snapshot.spool is not None:
        snapshot.note("content", {location: 0 if is_remote(location) else _content(location)})


def walk(folder: str) -> list[Entry]:
    entries = list(locations.walk(folder))
    if snapshot := _current.get():
        snapshot.note("folder", {folder: _listing(entries)})
    return entries


def expand(pattern: str) -> list[str]:
    matches = locations.expand(pattern)
    if snapshot := _current.get():
        snapshot.note("pattern", {pattern: _matches(matches)})
    return matches


def read_bytes(location: str) -> bytes:
    note_content(location)
    return locations.read_bytes(location)


def _looks_the_same(batch: Any, stat: Callable[[str], object]) -> bool:
    kind, paths, marks = batch.schema.names[0], paths_in(batch[0]), list[int](batch[1].to_pylist())
    if kind != "file":
        looks: dict[str, Callable[[str], int]] = {
            "content": _content,
            "folder": lambda folder: _listing(locations.walk(folder)),
            "pattern": lambda pattern: _matches(locations.expand(pattern)),
        }
        return list(map_in_order(looks[kind], paths)) == marks

    def same(start: int) -> bool:
        found = []
        for path in paths[start : start + _AT_ONCE]:
            try:
                status = os.stat(path)  # noqa: PTH116 (several times quicker than pathlib)
                found.append(_mix(status.st_size, status.st_mtime_ns))
            except (OSError, ValueError):
                found.append(_mark(stat(path)))
        return found == marks[start : start + _AT_ONCE]

    return all(map_in_order(same, range(0, len(paths), _AT_ONCE), each=_AT_ONCE // 32))


def _mark(entry: object) -> int:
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
