"""The checksums of the files that a loader's clips come from. Each version of a file is hashed once."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from clipfeed.cache.checksums import checksums_there, try_checksum
from clipfeed.cache.identity import Numbers
from clipfeed.cache.keys import number_of_text
from clipfeed.cache.notes import Notebook
from clipfeed.distributed.group import RankGroup
from clipfeed.errors import StorageError
from clipfeed.executors.workers import Workers
from clipfeed.formats.blob import Blob
from clipfeed.index.view import IndexView
from clipfeed.storage.faults import is_lasting
from clipfeed.storage.parallel import map_in_order
from clipfeed.storage.urls import is_remote

#: A file as an index has it, the version that was hashed, the index's `content`, the checksum, and when.
NOTE = np.dtype([(name, "<i8") for name in ("indexed", "version", "content", "checksum", "time")])
_FIRST_ROUND = 64  # files
_LONGEST_ROUND = 300  # seconds between two looks at what other ranks have done


class Files:
    """They are numbered as they are added."""

    def __init__(self, notebook: Notebook, read_notes: Callable[[], None]) -> None:
        self._notebook, self._read_notes = notebook, read_notes
        self._rows: list[tuple[IndexView, int]] = []
        self._numbers: dict[tuple[str, str], int] = {}
        #: For each file. Until it has been hashed, its version is 0 and its checksum is that of no other.
        self.known: NDArray[np.void] = np.empty(0, NOTE)
        self.faults: dict[int, str] = {}  #: why some could not be hashed
        self.has_looked = False
        self._trusted: list[bool] = []
        self._blobs: list[Blob] = []  # without their packet tables, which are large

    def add(self, files: IndexView, rows: Numbers, refreshed: bool) -> Numbers:
        """The numbers of these rows' files. `refreshed` says whether the index may look at files."""
        distinct, places = np.unique(rows, return_inverse=True)
        numbers, new = [], []
        for row in distinct.tolist():
            blob = files.record(row).blob
            numbers.append(self._numbers.setdefault((blob.location, blob.member), len(self._rows)))
            if numbers[-1] < len(self._rows):
                continue
            self._rows.append((files, row))
            self._blobs.append(blob._replace(packets=b""))
            indexed = number_of_text(f"{blob.signature or blob.name} {blob.member} {blob.content}")
            new.append((indexed, 0, blob.content, indexed, 0))
            # An index has just asked the store about a remote file, but knows less of a local one.
            self._trusted.append(bool(blob.signature) and (is_remote(blob.location) or not refreshed))
        self.known = np.append(self.known, np.array(new, NOTE))
        return np.array(numbers, int)[places]

    def update(
        self, group: RankGroup, workers: Workers | None, looked_at: Sequence[int] | Numbers = ()
    ) -> None:
        """Find every checksum. Those that are `looked_at` are not taken on the index's word."""
        self._read_notes()
        self.faults, notes = {}, self._notes()
        by_index = _latest(notes, "indexed", self.known["indexed"])
        self.known[by_index >= 0] = notes[by_index[by_index >= 0]]
        doubted = (by_index < 0) | ~np.array(self._trusted, bool)
        doubted[np.asarray(looked_at, int)] = True
        files = np.flatnonzero(doubted)
        versions = np.zeros(len(self.known), np.int64)
        versions[files] = self._versions(files)
        self._hash(group.share(files, files), versions, workers)
        group.meet()
        self._hash(np.roll(files, -len(files) * group.rank // group.size), versions, workers)
        self.has_looked = True

    def unchanged(self, files: Iterable[int]) -> set[int]:
        """Those that are still the versions that were hashed."""
        numbers = np.array(sorted(set(files)), int)
        now = np.array(self._versions(numbers), np.int64)
        return set(numbers[(now == self.known["version"][numbers]) & (now != 0)].tolist())

    def told_by_content(self) -> NDArray[np.bool_]:
        """For each file, whether no other bytes have ever been seen with its `content`."""
        seen = np.unique(np.concatenate([x[["content", "checksum"]] for x in (self._notes(), self.known)]))
        return ~np.isin(self.known["content"], seen["content"][1:][np.diff(seen["content"]) == 0])

    def blob(self, file: int) -> Blob:
        files, row = self._rows[file]
        return files.record(row).blob

    def _notes(self) -> NDArray[np.void]:
        notes = np.frombuffer(b"".join(self._notebook.on_files()), NOTE)
        return notes[notes["time"].argsort(kind="stable")]

    def _versions(self, files: Numbers) -> list[int]:
        """0 for a file that is not there."""
        by_location: dict[str, str] = {}  # a shard holds many

        def version(file: int) -> int:
            blob = self._blobs[file]
            try:
                if blob.location not in by_location:
                    by_location[blob.location] = blob.version()
            except StorageError as error:
                if not is_lasting(error.__cause__):
                    raise
                self.faults[file] = str(error)
                return 0
            found = by_location[blob.location] or blob.signature  # some servers tell no version
            return number_of_text(f"{blob.name} {blob.offset} {blob.content} {found}")

        return list(map_in_order(version, files.tolist(), self._locations(files)))

    def _hash(self, files: Numbers, versions: Numbers, workers: Workers | None) -> None:
        """In rounds, between which it takes over what other processes have found."""
        files, count = files[versions[files] != 0], _FIRST_ROUND
        total = len(files)
        with tqdm(desc="Hashing", total=total, unit=" files", disable=None, delay=2, leave=False) as bar:
            while len(files := self._not_noted(files, versions)):
                bar.update(total - len(files) - bar.n)
                began = time.monotonic()
                self._round(files[:count], versions, workers, bar.update)
                files = files[count:]
                if time.monotonic() - began < _LONGEST_ROUND / 4:
                    count *= 4

    def _not_noted(self, files: Numbers, versions: Numbers) -> Numbers:
        if len(files):
            self._read_notes()
        notes = self._notes()
        found = _latest(notes, "version", versions[files])
        noted, taken = files[found >= 0], notes[found[found >= 0]]
        # The index may know the file by another signature now, as after its caption was edited.
        stale = self.known["version"][noted] != taken["version"]
        self._note(
            noted,
            taken["version"],
            taken["checksum"],
            stale & (taken["indexed"] != self.known["indexed"][noted]),
        )
        return np.array([file for file in files[found < 0] if file not in self.faults], int)

    def _round(
        self, files: Numbers, versions: Numbers, workers: Workers | None, advance: Callable[[], object]
    ) -> None:
        notes, alike = self._notes(), defaultdict[int, set[int]](set)
        for content, number in notes[np.isin(notes["content"], self.known["content"][files])][
            ["content", "checksum"]
        ].tolist():
            alike[content].add(number)

        jobs = ((blob, alike.get(blob.content, set())) for blob in map(self.blob, files.tolist()))
        outcomes = (
            checksums_there(workers, jobs)
            if workers
            else map_in_order(try_checksum, jobs, self._locations(files))
        )
        found: dict[int, int] = {}
        try:
            for file, outcome in zip(files.tolist(), outcomes, strict=True):
                advance()
                if isinstance(outcome, str):
                    indexed, self.faults[file] = self.known["indexed"][file], outcome
                    self.known[file] = indexed, 0, self.known["content"][file], indexed, 0
                else:
                    found[file] = outcome
        finally:
            hashed = np.array(list(found), int)
            self._note(hashed, versions[hashed], np.array(list(found.values()), np.int64), slice(None))

    def _locations(self, files: Numbers) -> Iterable[str]:
        return (self._blobs[file].location for file in files.tolist())

    def _note(self, files: Numbers, versions: Numbers, checksums: Numbers, new: Numbers | slice) -> None:
        known = self.known
        known["version"][files], known["checksum"][files], known["time"][files] = (
            versions,
            checksums,
            time.time_ns(),
        )
        if len(files[new]):
            self._notebook.add_files(known[files[new]].tobytes())


def _latest(notes: NDArray[np.void], field: str, wanted: Numbers) -> Numbers:
    """The position of the last note with each wanted value, or -1."""
    if not len(notes):
        return np.full(len(wanted), -1)
    order = notes[field].argsort(kind="stable")
    found = order[notes[field][order].searchsorted(wanted, "right") - 1]
    return np.where(notes[field][found] == wanted, found, -1)
