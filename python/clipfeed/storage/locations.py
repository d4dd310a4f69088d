"""Finding files, on this machine or at URLs. A location is a path or a URL, as a string."""

import glob
import os
import re
import stat as modes
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from braceexpand import braceexpand

from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.storage.access import has_lost_access, note_access
from clipfeed.storage.faults import is_lasting, is_missing
from clipfeed.storage.names import is_hidden
from clipfeed.storage.opening import open_source
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.retry import retrying
from clipfeed.storage.source import storage_errors
from clipfeed.storage.stores import store_for
from clipfeed.storage.urls import is_http, join, local_path, plain_path, redact

_MOST_NAMES = 1_000_000
_RANGE = re.compile(r"\{(-?\d+)\.\.(-?\d+)")


class Entry(NamedTuple):
    location: str
    size: int  # -1 for what cannot be read, such as a broken link
    stamp: str  # changes when the file does; empty if the server gives nothing to tell by


def read_bytes(location: str) -> bytes:
    with open_source(location) as source:
        return source.read(0, source.size)


def stat(location: str) -> Entry:
    """If the file is missing, the `StorageError`'s cause is a `FileNotFoundError`."""
    if (path := local_path(location)) is not None:
        status = _status(location, path)
        return Entry(location, status.st_size, str(status.st_mtime_ns))
    store = store_for(location)
    size, stamp = retrying(redact(location), lambda: store.stat(location))
    note_access(location, store.stat)
    if size is None:
        with open_source(location) as source:
            size = source.size
    return Entry(location, size, stamp)


def version_of(location: str) -> str:
    """Unlike an entry's stamp, it changes even if an edit keeps the size and the time. It may be empty."""
    if (path := local_path(location)) is None:
        _, size, stamp = stat(location)
        return stamp and f"{size} {stamp}"
    status = _status(location, path)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _status(location: str, path: str) -> os.stat_result:
    try:
        return os.stat(path)  # noqa: PTH116 (several times quicker than pathlib)
    except OSError:
        with storage_errors(location):  # only here, as it costs as much as the call
            raise


def is_folder(location: str) -> bool:
    if (path := local_path(location)) is not None:
        with storage_errors(location):
            return Path(path).is_dir()
    return retrying(redact(location), lambda: store_for(location).is_folder(location))


def walk(folder: str) -> Iterator[Entry]:
    """Every file below a folder, sorted by the parts of its path, leaving out what is hidden."""
    if (path := local_path(folder)) is not None:
        with storage_errors(folder):
            status = Path(path).stat()
        yield from _walk_local(folder, path, {(status.st_dev, status.st_ino)})
        return
    if not is_folder(folder):
        raise StorageError(f"{redact(folder)}: No such folder") from FileNotFoundError
    found = retrying(redact(folder), lambda: store_for(folder).find(folder))
    note_access(folder, store_for(folder).is_folder)
    names = sorted((name for name in found if not is_hidden(name)), key=lambda name: name.split("/"))

    def describe(name: str) -> Entry:
        location, version = join(folder, name), found[name]
        if version and version.size is not None:
            return Entry(location, version.size, version.stamp)
        try:
            return stat(location)
        except StorageError as error:
            if is_missing(error.__cause__) or (is_lasting(error.__cause__) and not has_lost_access(location)):
                return Entry(location, -1, "")
            raise

    yield from map(describe, names) if all(found.values()) else overlapped(describe, names)


def expand(pattern: str) -> list[str]:
    """Expand `{000..127}`, `{a,b}` and globs to locations. A glob must match something."""
    if _exists_locally(pattern):
        return [pattern]
    too_many = ClipfeedError(f"{redact(pattern)}: expands to more than {_MOST_NAMES} names")
    if any(abs(int(last) - int(first)) > _MOST_NAMES for first, last in _RANGE.findall(pattern)):
        raise too_many  # braceexpand would hold the whole range in memory
    try:
        names = list(islice(braceexpand(pattern, escape=False), _MOST_NAMES + 1))
    except ValueError:  # unbalanced braces are part of a name
        names = [pattern]
    if len(names) > _MOST_NAMES:
        raise too_many
    return [location for name in names for location in _glob(name)]


def _glob(pattern: str) -> list[str]:
    is_glob = any(sign in plain_path(pattern) for sign in ("*" if is_http(pattern) else "*?["))
    if not is_glob or _exists_locally(pattern):
        return [pattern]
    if (path := local_path(pattern)) is not None:
        found = glob.glob(path, recursive=True)  # noqa: PTH207 (pathlib's takes no absolute pattern)
    else:
        found = retrying(redact(pattern), lambda: store_for(pattern).glob(pattern))
        if not is_hidden(plain_path(pattern)):
            found = [location for location in found if not is_hidden(plain_path(location))]
    if not found:
        raise StorageError(f"{redact(pattern)}: no file matches") from FileNotFoundError
    return sorted(found)


def _exists_locally(location: str) -> bool:
    path = local_path(location)
    return path is not None and os.path.lexists(path)


def _walk_local(folder: str, path: str, ancestors: set[tuple[int, int]]) -> Iterator[Entry]:
    with storage_errors(folder), os.scandir(path) as listing:
        children = sorted(
            (child for child in listing if not is_hidden(child.name)), key=lambda child: child.name
        )
    for child in children:
        location = child.path if folder == path else join(folder, child.name)
        try:
            status = child.stat()
        except OSError:
            yield Entry(location, -1, "")
            continue
        if modes.S_ISDIR(status.st_mode):
            status = Path(child.path).stat()  # on Windows, a listing has no inode numbers
            if (inode := (status.st_dev, status.st_ino)) not in ancestors:
                yield from _walk_local(location, child.path, ancestors | {inode})
        else:
            yield Entry(
                location, status.st_size if modes.S_ISREG(status.st_mode) else -1, str(status.st_mtime_ns)
            )
