"""A pack while it is written. Each entry goes to the disk at once, and then a line to the draft's journal.

Room for the header is left at the start, so sealing the draft moves no tensor. If its writer is killed, the
next process on its machine to open the cache seals it from the journal. Another machine copies its entries.
"""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from clipfeed.cache import packs
from clipfeed.cache.entries import CacheEntry, form_text, parse_form, size_of, split
from clipfeed.storage.atomic import draft_name

MOST_ENTRIES = 1024
# A pack of large entries ends once it has both, so that files are few whatever an entry's size.
ENOUGH_ENTRIES, ENOUGH_BYTES = 256, 1 << 30


class Draft:
    """Make, adopt and publish drafts only while holding the folder's lock."""

    def __init__(self, journal: Path) -> None:
        """Raises `Timeout` if the draft's writer is alive."""
        self._journal, self._data = journal, journal.with_suffix(".partial")
        self._lock = FileLock(journal.with_suffix(".lock"), thread_local=False)
        self._lock.acquire(blocking=False)
        self._files: list[BinaryIO] = []
        self.kind = self.encoder = ""
        self._written: dict[bytes, packs.Written] = {}
        self._start = self._stop = self._items = 0

    @classmethod
    def create(cls, drafts: Path, kind: str, encoder: str, first: CacheEntry, expected: int) -> "Draft":
        """With room for `expected` entries like the `first`."""
        draft = cls(drafts / draft_name(f"{kind}-{uuid.uuid4().hex[:16]}", ".journal"))
        # Offsets gain digits, and shapes may.
        each = len(packs.header_items(first.key, first.form, 10**12)) + 8 * len(first.form)
        gap = len(packs.header_items(first.key, (first.form[0]._replace(name=".padding"),), 10**12))
        start = packs.header_room((each + gap) * min(max(expected, 1), MOST_ENTRIES))
        draft.kind, draft.encoder, draft._start, draft._stop = kind, encoder, start, start
        try:
            for path in (draft._journal, draft._data):
                draft._files.append(path.open("xb", buffering=0))
            about = {"format": packs.FORMAT, "version": packs.VERSION, "kind": kind, "encoder": encoder}
            _write(draft._files[0], json.dumps(about | {"start": start}).encode() + b"\n")
            _write(draft._files[1], bytes(start))
        except BaseException:
            draft.discard()
            raise
        return draft

    @classmethod
    def adopt(cls, journal: Path) -> "Draft | None":
        """What a dead writer left, as far as the journal and the checksums bear it out."""
        try:
            draft = cls(journal)
        except Timeout:
            return None
        try:
            with suppress(FileNotFoundError, ValueError, TypeError, LookupError):  # it ends where it was cut
                draft._replay()
        except BaseException:
            draft.close()
            raise
        return draft

    def __len__(self) -> int:
        return len(self._written)

    def add(self, entry: CacheEntry) -> bool:
        """False if the pack is full. After an error, it may still be sealed."""
        if entry.key in self._written:
            return True
        items = len(packs.header_items(entry.key, entry.form, self._stop - self._start))
        large = len(self) >= ENOUGH_ENTRIES and self._stop >= ENOUGH_BYTES
        if large or len(self) >= MOST_ENTRIES or self._items + items > packs.items_room(self._start):
            return False
        (journal, data), checksum = self._files, entry.checksum()
        for part in entry.parts:
            _write(data, part.data)
        _write(data, bytes(packs.padding(entry.form)))
        _write(journal, f"{entry.key.hex()} {checksum} {form_text(entry.form)}\n".encode())
        self._note(entry, checksum)
        self._items += items
        return True

    def entries(self, first: int) -> Iterator[CacheEntry]:
        with self._data.open("rb") as data:
            for key, offset, _, form in list(self._written.values())[first:]:
                data.seek(offset)
                yield CacheEntry(key, form, split(data.read(size_of(form)), form))

    def seal(self) -> None:
        """Make it a whole pack on the disk. It may be done again."""
        if not self._written:
            return
        head, tail = packs.ends(self.kind, self.encoder, self._start, self._stop, [*self._written.values()])
        with self._data.open("r+b", buffering=0) as file:
            file.truncate(self._stop)
            _write(file, head)
            file.seek(self._stop)
            _write(file, tail)
            os.fsync(file.fileno())

    def publish(self, folder: Path) -> None:
        self._close_files()
        if self._written:
            self._data.replace(folder / f"{self._journal.stem.partition('@')[0]}.safetensors")
        self.discard()

    def discard(self) -> None:
        self.close()
        for path in (
            self._data,
            self._journal,
            self._journal.with_suffix(".copied"),
            Path(self._lock.lock_file),
        ):
            path.unlink(missing_ok=True)

    def close(self) -> None:
        """Leave it for another to adopt."""
        self._close_files()
        self._lock.release()

    def _close_files(self) -> None:
        while self._files:
            self._files.pop().close()

    def _note(self, entry: CacheEntry, checksum: int) -> None:
        self._written[entry.key] = packs.Written(entry.key, self._stop, checksum, entry.form)
        self._stop += size_of(entry.form) + packs.padding(entry.form)

    def _replay(self) -> None:
        with self._journal.open("rb") as journal, self._data.open("rb") as data:
            about, size = json.loads(journal.readline()), os.fstat(data.fileno()).st_size
            packs.check_version(about["format"], about["version"], str(self._journal))
            self.kind, self.encoder = about["kind"], about["encoder"]
            self._start = self._stop = int(about["start"])
            for line in journal:
                key, checksum, text = line.split(b" ", 2)
                if self._stop + size_of(form := parse_form(text)) > size:
                    return
                data.seek(self._stop)
                entry = CacheEntry(bytes.fromhex(key.decode()), form, split(data.read(size_of(form)), form))
                if entry.checksum() != int(checksum):  # after a power cut
                    return
                self._note(entry, int(checksum))


def encoder_of(journal: Path) -> str | None:
    """That of a draft which another process is writing."""
    with suppress(FileNotFoundError, ValueError, KeyError), journal.open("rb") as file:
        return str(json.loads(file.readline())["encoder"])
    return None


def _write(file: BinaryIO, data: bytes | memoryview) -> None:
    """An unbuffered file may take only a part."""
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
