"""The hidden folder beside an index: its lock, journals, drafts and snapshot."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from clipfeed.errors import StorageError
from clipfeed.index.stored import VERSION, write_table
from clipfeed.index.table import IndexTable
from clipfeed.records.spool import Spool
from clipfeed.storage.atomic import atomic_write, draft_name, remove_leftovers


class Unwritable(StorageError):
    """The index cannot be stored where it should be."""


class Workspace:
    def __init__(self, index_path: str) -> None:
        self._name = index_path
        self._target = Path(index_path).resolve()
        self._folder = self._target.with_name(f".{self._target.name}.work")
        self.aside, self.snapshot = str(self._folder / "larger.arrow"), self._folder / "snapshot"
        self._files = ExitStack()
        self.close = self._files.close

    @contextmanager
    def turn(self, request: str, on_wait: Callable[[], None]) -> Iterator[bool]:
        """Wait for other builders. Yields whether one of them has meanwhile answered the same `request`."""
        note = self._folder / "latest"
        earlier = _read(note).split()[:1]
        with ExitStack() as stack:
            # Builds stay correct without the lock, as on a read-only disk; they only repeat work.
            with suppress(OSError, NotImplementedError):
                self._folder.mkdir(parents=True, exist_ok=True)
                lock = FileLock(self._folder / "lock")
                try:
                    stack.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    on_wait()
                    stack.enter_context(lock)
            latest = _read(note).split()
            if latest[:1] != earlier and latest[1:] == [request]:
                yield True
                return
            yield False
            _write(note, f"{uuid.uuid4().hex} {request}")

    def unfinished(self, verify: bool) -> Iterator[Spool]:
        """The journals of other builds, the verified ones first."""
        for kind in ("verified", "probed")[: 2 - verify]:
            for path in sorted(self._folder.glob(f"*.{kind}.v{VERSION}.journal")):
                with suppress(OSError):
                    yield Spool.recover(self._files.enter_context(path.open("rb")))

    def journal(self, verify: bool) -> Spool:
        name = draft_name(uuid.uuid4().hex, f".{'verified' if verify else 'probed'}.v{VERSION}.journal")
        with self._writing():
            self._folder.mkdir(parents=True, exist_ok=True)
            return Spool(
                self._files.enter_context((self._folder / name).open("x+b", buffering=0)),
                self._writing,
                kept=True,
            )

    def spool(self) -> Spool:
        """Beside the index, where there must be room anyway, unless nothing can be written there."""
        folder = self._folder if self._folder.is_dir() and os.access(self._folder, os.W_OK) else None
        with self._writing():
            return Spool(
                self._files.enter_context(tempfile.TemporaryFile(buffering=0, dir=folder)), self._writing
            )

    def publish(self, table: IndexTable) -> None:
        """Replace the index. The draft is written here, where `tidy` finds it after a crash."""
        remove_leftovers(self._folder, "*.partial")
        with self._writing(), atomic_write(self._target, drafts=self._folder) as file:
            write_table(table, file)

    def set_aside(self) -> None:
        """Keep the index as it is now, for when the files that it knows come back."""
        with suppress(OSError):
            Path(self.aside).unlink(missing_ok=True)
            os.link(self._target, self.aside)

    def tidy(self) -> None:
        self.close()
        for pattern in ("*.journal", "*.partial", "*.seen"):
            remove_leftovers(self._folder, pattern)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unwritable(f"{self._name}: {error.strerror or error}") from error


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="ascii", errors="replace")
    except OSError:
        return ""


def _write(path: Path, text: str) -> None:
    with suppress(OSError):  # the note only saves time
        path.write_text(text, encoding="ascii")
