"""The hidden folder beside an index: its lock, the journals of unfinished builds, and the draft."""

import json
import os
import uuid
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from clipfeed.errors import StorageError
from clipfeed.index.record import Record
from clipfeed.index.stored import VERSION, IndexTable
from clipfeed.storage.atomic import atomic_write

Results = dict[int, list[Record]]  # by the signature of their job


class Unwritable(StorageError):
    """The index cannot be stored where it should be."""


class Workspace:
    def __init__(self, index_path: str) -> None:
        self._name = index_path
        self._target = Path(index_path).resolve()
        self._folder = self._target.with_name(f".{self._target.name}.work")
        self.aside = str(self._folder / "larger.arrow")

    @contextmanager
    def turn(self, request: str, on_wait: Callable[[], None]) -> Iterator[bool]:
        """Wait for other builders. Yields whether one of them has just answered the same `request`.

        Only a build that began after this call counts, so none misses a change made before it. However
        many ranks start together, few look at the files.
        """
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
            ticket = uuid.uuid4().hex
            _write(note, ticket)
            yield False
            _write(note, f"{ticket} {request}")

    def unfinished(self, verify: bool) -> Results:
        """What interrupted builds had learned."""
        results: Results = {}
        for path in sorted(self._folder.glob(f"*.v{VERSION}.journal")):
            for line in _read(path).splitlines():
                with suppress(ValueError, TypeError):  # the line that was being written
                    signature, verified, records = json.loads(line)
                    if verified or not (verify or signature in results):
                        results[signature] = [Record._make([*x[:-2], *map(b64decode, x[-2:])]) for x in records]
        return results

    @contextmanager
    def journal(self, verify: bool) -> Iterator[Callable[[list[Record]], None]]:
        """Gives a function that saves one job's records where `unfinished` finds them."""
        with self._writing():
            self._folder.mkdir(parents=True, exist_ok=True)
            file = (self._folder / f"{uuid.uuid4().hex}.v{VERSION}.journal").open("xb", buffering=0)

        def save(records: list[Record]) -> None:
            if records[0].signature:
                with self._writing():
                    file.write(
                        json.dumps([records[0].signature, verify, records], default=_text).encode() + b"\n"
                    )

        with file:
            yield save

    def publish(self, table: IndexTable) -> None:
        """Replace the index. The draft is written here, where `tidy` finds it after a crash."""
        self._remove("*.partial")
        with self._writing(), atomic_write(self._target, drafts=self._folder) as file:
            table.write(file)

    def set_aside(self) -> None:
        """Keep the index as it is now, for when the files that it knows come back."""
        with suppress(OSError):
            Path(self.aside).unlink(missing_ok=True)
            os.link(self._target, self.aside)

    def tidy(self) -> None:
        self._remove("*.journal")
        self._remove("*.partial")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unwritable(f"{self._name}: {error.strerror or error}") from error

    def _remove(self, pattern: str) -> None:
        for path in self._folder.glob(pattern):
            with suppress(OSError):
                path.unlink()


def _text(data: bytes) -> str:
    return b64encode(data).decode()


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="ascii", errors="replace")
    except OSError:
        return ""


def _write(path: Path, text: str) -> None:
    with suppress(OSError):  # the note only saves time
        path.write_text(text, encoding="ascii")
