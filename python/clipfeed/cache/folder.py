"""Which packs a cache has, and every change to that. Changes take turns under one lock, and are brief."""

import errno
import json
import os
import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from clipfeed.cache import packs
from clipfeed.cache.drafts import Draft, encoder_of
from clipfeed.cache.entries import CacheEntry
from clipfeed.errors import ClipfeedError, StorageError, warn
from clipfeed.storage import hosts
from clipfeed.storage.atomic import atomic_write, draft_name, is_in_use_elsewhere, remove_leftovers
from clipfeed.storage.faults import is_missing
from clipfeed.storage.locations import read_bytes
from clipfeed.storage.paths import absolute
from clipfeed.storage.source import storage_errors
from clipfeed.storage.urls import join, local_path, redact

_LIST = "cache.json"
_PACK = re.compile(rf"({'|'.join(packs.KINDS)})-[0-9a-f]{{16}}\.safetensors")

#: Each pack's name, with the keys of its entries that were found damaged, in hexadecimal.
PackListing = dict[str, list[str]]


class Folder(NamedTuple):
    location: str

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> "Folder":
        if not os.fspath(location):
            raise ValueError("the cache's folder is an empty string")
        hosts.name(found := absolute(location))
        return cls(found)

    @property
    def name(self) -> str:
        return redact(self.location)

    @property
    def path(self) -> Path:
        """For writing."""
        if (path := local_path(self.location)) is None:
            raise ClipfeedError(f"{self.name}: a URL can only be read; change a local cache and upload it")
        return Path(path)

    def listing(self) -> PackListing:
        """On a disk the files themselves count, with what dead writers have left. A URL needs the list."""
        if local_path(self.location) is None:
            return self._listed()
        if any(self._journals()):
            try:
                with self._changing():
                    self._recover()
            except StorageError as error:  # a reader may not be allowed to write
                warn(f"the entries of an interrupted fill cannot be used yet: {error}")
        return self._found()

    def check_encoder(self, kind: str, encoder: str) -> None:
        """Against the packs, and the drafts of other jobs."""
        remote = local_path(self.location) is None
        others = [] if remote else [encoder_of(journal) for journal in self._journals(kind)]
        for name in self._listed() if remote else self._found():
            if name.startswith(kind):
                with suppress(packs.DamagedPack):
                    others.append(packs.read_pack(join(self.location, name), name).encoder)
                    break
        if other := next((other for other in others if other not in (None, encoder)), None):
            raise ClipfeedError(
                f"{self.name}: its {kind} come from the encoder {other!r}, not {encoder!r}. "
                f"Use another folder, or delete its {kind}-*.safetensors files"
            )

    def new_draft(self, kind: str, encoder: str, first: CacheEntry, expected: int) -> Draft:
        with self.alone("folder"), self.writing():
            self.check_encoder(kind, encoder)
            return Draft.create(self._drafts, kind, encoder, first, expected)

    def publish(self, draft: Draft) -> None:
        try:
            with self.writing():
                draft.seal()
            with self._changing():
                draft.publish(self.path)
        finally:
            draft.close()

    def remove(self, names: Iterable[str]) -> None:
        with self._changing():
            for name in names:
                (self.path / name).unlink(missing_ok=True)

    def mark_damaged(self, keys: Mapping[str, Iterable[bytes]]) -> bool:
        """By pack. They count as missing from now on. False if the cache cannot be written."""
        with suppress(ClipfeedError), self._changing():
            listing = self._found()
            for name in keys.keys() & listing.keys():
                listing[name] = sorted({*listing[name], *(key.hex() for key in keys[name])})
            self._write(listing)
            return True
        return False

    def check_writable(self) -> None:
        with self._changing():
            pass

    def is_writable(self) -> bool:
        with suppress(ClipfeedError):
            self.check_writable()
            return True
        return False

    @contextmanager
    def pruning(self) -> Iterator[None]:
        """Two at once could each delete a pack because the other's has its entries."""
        with self.alone("prune"), self.writing():
            mark = self._drafts / draft_name("prune", ".mark")
            mark.touch()
            try:
                if other := next(filter(is_in_use_elsewhere, self._drafts.glob("prune*.mark")), None):
                    raise ClipfeedError(f"{self.name}: another machine is pruning it. If not, delete {other}")
                yield
            finally:
                mark.unlink()

    @contextmanager
    def alone(self, job: str) -> Iterator[None]:
        """Wait until no other process is at the same job."""
        with self.writing():
            self._drafts.mkdir(parents=True, exist_ok=True)
            held = FileLock(self._drafts / f"{job}.lock").acquire()
        with held:
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except StorageError:
            raise
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            advice = "; the entries written so far are kept, so make room and go on" if full else ""
            raise StorageError(f"{self.name}: {error.strerror or error}{advice}") from error

    @property
    def _drafts(self) -> Path:
        return self.path / ".drafts"

    def _journals(self, kind: str = "") -> list[Path]:
        return sorted(self._drafts.glob(f"{kind}*.journal"))

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self.alone("folder"), self.writing():
            yield
            remove_leftovers(self._drafts, ".*.partial")
            listed = None
            while listed != (found := self._found()):  # another machine may not see the lock
                self._write(listed := found)

    def _recover(self) -> None:
        for journal in self._journals():
            if is_in_use_elsewhere(journal):
                with suppress(FileNotFoundError):  # its writer has published it meanwhile
                    self._copy(journal)
            elif (draft := Draft.adopt(journal)) is not None:
                with closing(draft):
                    draft.seal()
                    draft.publish(self.path)

    def _copy(self, journal: Path) -> None:
        """The new entries of a draft whose writer may be alive. See Note [Other machines]."""
        mark, size = journal.with_suffix(".copied"), journal.stat().st_size
        seen, count = struct.unpack("<2Q", (mark.read_bytes() if mark.exists() else b"").ljust(16, b"\0"))
        if seen == size or (draft := Draft.adopt(journal)) is None:
            return
        with closing(draft):
            entries = draft.entries(count)
            entry = next(entries, None)
            while entry:
                with closing(
                    Draft.create(self._drafts, draft.kind, draft.encoder, entry, len(draft))
                ) as copy:
                    while entry and copy.add(entry):
                        entry = next(entries, None)
                    copy.seal()
                    copy.publish(self.path)
            mark.write_bytes(struct.pack("<2Q", size, len(draft)))

    def _found(self) -> PackListing:
        with storage_errors(self.name):
            names = sorted(file.name for file in self.path.iterdir()) if self.path.exists() else []
        listed: PackListing = {}
        if _LIST in names:
            with suppress(packs.DamagedPack):  # it holds nothing that cannot be found out again
                listed = self._listed()
        return {name: listed.get(name, []) for name in names if _PACK.fullmatch(name)}

    def _listed(self) -> PackListing:
        location = join(self.location, _LIST)
        try:
            about = json.loads(read_bytes(location))
            packs.check_version(about["format"], about["version"], redact(location))
            listed = about["packs"].items()
            return {
                name: [bytes.fromhex(x).hex() for x in keys] for name, keys in listed if _PACK.fullmatch(name)
            }
        except StorageError as error:
            if is_missing(error.__cause__):
                raise StorageError(
                    f"{self.name}: not a latent cache, as it has no {_LIST}"
                ) from error.__cause__
            raise
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise packs.DamagedPack(f"{redact(location)}: the file is damaged ({error})") from None

    def _write(self, listing: PackListing) -> None:
        about = {"format": packs.FORMAT, "version": packs.VERSION, "packs": listing}
        text, path = json.dumps(about, indent=1).encode() + b"\n", self.path / _LIST
        if not path.exists() or path.read_bytes() != text:
            with atomic_write(path, drafts=self._drafts) as file:
                file.write(text)
