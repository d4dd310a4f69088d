"""A folder of downloads, bounded in size and shared by processes.

A file is named by the hash of its key, and is written under another name until it is whole. Each first
byte of a hash has a lock, held to write, open or delete its files. The system frees a killed process's
lock, so this machine's draft whose lock is free is a leftover.
"""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

import filelock

from clipfeed.storage import settings
from clipfeed.storage.atomic import draft_name, is_in_use_elsewhere
from clipfeed.storage.faults import Busy, Refused
from clipfeed.storage.retry import retrying
from clipfeed.storage.shared_folder import locked_draft
from clipfeed.storage.source import storage_errors

Fetch = Callable[[], Iterable[bytes]]


class DownloadCache:
    def __init__(self, folder: str | os.PathLike[str] | None = None, limit: int | None = None) -> None:
        self.folder = Path(folder or settings.cache_folder()).expanduser() / "downloads-v1"
        self.limit = settings.cache_size() if limit is None else limit

    def find(self, key: str, size: int | None = None) -> BinaryIO | None:
        with suppress(OSError):
            return _reuse(self._path(key), size)
        return None

    def open(self, key: str, name: str, fetch: Fetch, size: int | None = None) -> BinaryIO:
        """The file stored under `key`, made by `fetch` if need be. `name` is for messages."""
        path = self._path(key)
        with self._disk_errors(name):
            if file := _reuse(path, size):
                return file
            self.folder.mkdir(parents=True, exist_ok=True)
            draft = self.folder / draft_name(path.name[:2], ".partial")
            with locked_draft(draft, self._lock(path), wait=True) as is_ours:
                if not is_ours:
                    return self._fetch_privately(name, fetch, size)
                if file := _reuse(path, size):
                    return file
                with draft.open("wb") as file:
                    self._fill(file, name, fetch, size, lambda: self._make_room(draft))
                draft.replace(path)
                return path.open("rb")

    def _fetch_privately(self, name: str, fetch: Fetch, size: int | None) -> BinaryIO:
        file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115 (the caller closes it)
        try:
            self._fill(file, name, fetch, size, lambda: None)
        except BaseException:
            file.close()
            raise
        return file

    def _fill(
        self, file: BinaryIO, name: str, fetch: Fetch, size: int | None, grew: Callable[[], None]
    ) -> None:
        def reserve(needed: int, wanted: int) -> int:
            if needed > self.limit:
                raise Refused(
                    f"must be downloaded whole, but is larger than the cache's {self.limit} bytes"
                    " (CLIPFEED_CACHE_SIZE sets the limit)"
                )
            with self._disk_errors(name):
                reserved = file.truncate(min(wanted, self.limit))  # other processes count it from now on
                grew()
            return reserved

        def attempt() -> None:
            file.seek(0)
            reserved = reserve(size or 0, size or 0)
            for chunk in fetch():
                if (needed := file.tell() + len(chunk)) > reserved:
                    reserved = reserve(needed, needed * 5 // 4)
                with self._disk_errors(name):
                    file.write(chunk)
                    file.flush()
            if size not in (None, file.tell()):
                raise Busy(f"got {file.tell()} of {size} bytes")

        retrying(name, attempt)
        file.truncate()
        os.fsync(file.fileno())
        file.seek(0)

    def _make_room(self, draft: Path) -> None:
        """Delete leftovers, then the files that were used longest ago. The draft's lock is held."""
        files = []
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                if path.suffix != ".lock":
                    files.append((path, path.stat()))
        total = sum(status.st_size for _, status in files)
        for path, status in sorted(files, key=lambda file: (file[0].suffix == "", file[1].st_mtime_ns)):
            if path == draft or is_in_use_elsewhere(path) or (total <= self.limit and path.suffix == ""):
                continue
            # Whoever has the file open keeps reading it; Windows refuses to delete it instead.
            with suppress(filelock.Timeout, PermissionError):
                if path.name[:2] == draft.name[:2]:
                    path.unlink(missing_ok=True)
                else:
                    with self._lock(path).acquire(timeout=0):
                        path.unlink(missing_ok=True)
                total -= status.st_size

    def _path(self, key: str) -> Path:
        return self.folder / hashlib.sha256(key.encode()).hexdigest()

    def _lock(self, path: Path) -> filelock.BaseFileLock:
        return filelock.FileLock(self.folder / f"{path.name[:2]}.lock")

    def _disk_errors(self, name: str) -> AbstractContextManager[None]:
        return storage_errors(f"{name}: cannot be stored in {self.folder}")


def _reuse(path: Path, size: int | None) -> BinaryIO | None:
    """A file of another size is damaged."""
    with suppress(OSError):  # the cache may be another user's
        now = time.time_ns()
        os.utime(path, ns=(now, now))
    try:
        return path.open("rb") if size in (None, path.stat().st_size) else None
    except FileNotFoundError:
        return None
