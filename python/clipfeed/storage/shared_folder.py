"""A folder that processes fill together, each file once, up to a limit.

A file is written as a draft, under a lock that the system frees when its holder dies, and is renamed once it
is whole. So this machine's draft whose lock is free is a leftover. A ledger spares each writer a count of the
folder.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from clipfeed.storage import settings
from clipfeed.storage.atomic import draft_name, is_in_use_elsewhere
from clipfeed.system import reserve

_LEDGER = "bytes"


class FolderFull(OSError):
    nbytes = 0  #: that did not fit


@contextmanager
def locked_draft(draft: Path, lock: BaseFileLock, wait: bool) -> Iterator[bool]:
    """Whether the draft is the caller's to write. Unless it has been renamed by the end, it is deleted."""
    if not _acquire(lock, draft, wait):
        yield False
        return
    try:
        yield True
    finally:
        draft.unlink(missing_ok=True)
        lock.release()


def _acquire(lock: BaseFileLock, draft: Path, wait: bool) -> bool:
    """It waits only as long as the holder keeps writing: a stopped process must not stop the others."""
    written = None
    while True:
        with suppress(Timeout):
            lock.acquire(timeout=2 * settings.timeout() if wait else 0, poll_interval=0.01)
            return True
        before = written
        with suppress(FileNotFoundError):
            written = draft.stat().st_mtime_ns
        if not wait or written == before:
            return False


class SharedFolder:
    """Its methods raise `OSError`. It can be pickled."""

    def __init__(self, root: Path, limit: int | None) -> None:
        self.root, self.limit = root, limit
        self._drafts = root / ".drafts"
        self._is_swept = self._is_counted = False

    @contextmanager
    def claim(self, name: str, wait: bool) -> Iterator[bool]:
        """Whether the file is the caller's to write. Another may have written it just before."""
        self._drafts.mkdir(parents=True, exist_ok=True)
        if not self._is_swept:
            self._sweep()
        with self._locked(self._draft(name), wait) as is_ours:
            yield is_ours

    @contextmanager
    def writing(self, name: str, nbytes: int) -> Iterator[Path]:
        """A draft of that size, which becomes the claimed file unless the block raises."""
        draft, path = self._draft(name), self.root / name
        self.remove(name)
        try:
            with draft.open("wb") as file:
                with self._counting(nbytes):
                    file.truncate(nbytes)  # so that a count finds it
                reserve(file, nbytes)
            yield draft
            path.parent.mkdir(exist_ok=True)
            draft.replace(path)
        except FolderFull:
            raise
        except BaseException:
            self._is_counted = False
            raise

    def write(self, name: str, data: bytes) -> None:
        """Of a claimed file."""
        with self.writing(name, len(data)) as draft, draft.open("r+b") as file:
            file.write(data)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            path = self.root / name
            with self._counting(-path.stat().st_size):
                path.unlink()

    def count(self) -> int:
        """The bytes of its files and drafts."""
        total = 0
        for folder, _, names in os.walk(self.root):
            for name in set(names) - {_LEDGER}:
                with suppress(FileNotFoundError):
                    total += Path(folder, name).stat().st_size
        return total

    def _draft(self, name: str) -> Path:
        return self._drafts / draft_name(name.rpartition("/")[2], ".partial")

    @contextmanager
    def _locked(self, draft: Path, wait: bool) -> Iterator[bool]:
        lock = self._drafts / f"{draft.name.partition('@')[0]}.lock"
        with locked_draft(draft, FileLock(lock), wait) as is_ours:
            try:
                yield is_ours
            finally:
                if is_ours:
                    # Two that come later may then both hold a lock. They would write the same bytes.
                    with suppress(OSError):
                        lock.unlink()

    def _sweep(self) -> None:
        """Delete the drafts of killed processes.

        The others wait, or one that wants such a draft would take its sweeper for its writer.
        """
        drafts = [*self._drafts.glob("*.partial"), *self.root.glob("*.partial")]
        if drafts := [draft for draft in drafts if not is_in_use_elsewhere(draft)]:
            with FileLock(self._drafts / "sweeping.lock", timeout=60):
                for draft in filter(Path.exists, drafts):
                    with self._locked(draft, wait=False):
                        self._is_counted = False
        self._is_swept = True

    @contextmanager
    def _counting(self, nbytes: int) -> Iterator[None]:
        """Enter in the ledger what the block adds."""
        if self.limit is None:
            yield
            return
        ledger = self.root / _LEDGER
        with FileLock(ledger.with_suffix(".lock"), timeout=60):
            held = -1
            with suppress(OSError, ValueError):
                held = int(ledger.read_text()) if self._is_counted else -1
            if held < 0:
                held, self._is_counted = self.count(), True
                ledger.write_text(str(held))
            if nbytes > 0 and held + nbytes > self.limit:
                full = FolderFull(
                    errno.ENOSPC, f"It has reached its limit of {self.limit} bytes", str(self.root)
                )
                full.nbytes = nbytes
                raise full
            yield
            ledger.write_text(str(held + nbytes))
