"""From the rows of a table to jobs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress, starmap
from typing import Any, NamedTuple

import numpy as np

from clipfeed.formats.blob import Blob
from clipfeed.media.containers import MEDIA_SUFFIXES
from clipfeed.records import extras
from clipfeed.records.arrow import Columns, Numbers, from_numpy
from clipfeed.records.probing import VIDEO, probe_for
from clipfeed.records.record import Rejection
from clipfeed.sources.base import Scan, SourceBatch
from clipfeed.sources.files import VideoJobs, file_job
from clipfeed.sources.frame_folders import frames_job
from clipfeed.sources.jobs import Found
from clipfeed.sources.members import ArchiveMembers
from clipfeed.sources.shards import is_shard
from clipfeed.sources.signatures import video_signatures
from clipfeed.sources.spellings import folded
from clipfeed.sources.suffixes import is_sample
from clipfeed.sources.tables.columns import extra_name
from clipfeed.sources.tables.roles import Roles
from clipfeed.sources.tables.table import Table
from clipfeed.storage.locations import Entry
from clipfeed.storage.parallel import map_in_order
from clipfeed.storage.paths import base_name, shared_length
from clipfeed.storage.urls import is_url, join, plain_path

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|[\w+.-]+(://|::)")


def scan_table(table: Table, folder: str, scan: Scan) -> Iterator[SourceBatch]:
    """Its paths start at `root`, or else at `folder`."""
    rows = _Rows(table, scan.options.root or folder, scan)
    scan.expect(len(range(table.length)[scan.share]))
    return starmap(rows.batch, table.chunks(scan.share))


def is_absolute(path: str) -> bool:
    return (path[:1] == "/" or ":" in path) and _ABSOLUTE.match(path) is not None


def locate(base: str, path: str) -> str:
    return path if is_absolute(path) and not is_url(path) else join(base, path)


def _locate_all(base: str, paths: Iterable[str]) -> list[str]:
    folder = "" if is_url(base) else join(base, "")  # to which a plain relative path is simply added
    return [
        path and (folder + path if folder and path[0] != "/" and ":" not in path else locate(base, path))
        for path in paths
    ]


def _is_missing(entry: Entry | Rejection) -> bool:
    return isinstance(entry, Rejection) and entry.code == "missing"


class _Row(NamedTuple):
    place: int  #: in its table
    key: str
    path: str
    location: str
    embeddings: str | None  #: None if no row has any
    fps: Any


class _Rows:
    def __init__(self, table: Table, base: str, scan: Scan) -> None:
        self._table, self._base, self._tree, self._options = table, base, scan.tree, scan.options
        self._roles = Roles(table, scan.options)
        if self._roles.lacks_captions:
            names = ", ".join(list(table.names)[:30])
            scan.warn(f"{table.name}: no captions among {names}; give text_column", of_captions=True)
        self._shared: int | None = None
        self._uses: Counter[str] | None = None  # how many spellings the rows have for each location
        self._members: ArchiveMembers | None = None
        if scan.options.root and is_shard(base):
            self._members = ArchiveMembers(base, self._all_paths(), scan)

    def batch(self, places: Numbers, columns: Columns) -> SourceBatch:
        paths = self._roles.take_paths(places, columns)
        embeddings = self._roles.take_embeddings(places, columns, paths)
        listed = {"text": self._roles.take_texts(places, columns)}
        listed |= {extras.PREFIX + extra_name(name): column for name, column in columns.items()}
        numbers = places.tolist()
        if not all(paths):  # a row that is all empty is none
            cells = zip(paths, *map(extras.values_of, listed.values()), strict=True)
            kept = np.array([any(cell not in (None, "") for cell in row) for row in cells], bool)
            numbers, paths = list(compress(numbers, kept)), list(compress(paths, kept))
            embeddings = list(compress(embeddings, kept))
            listed = {name: column.filter(from_numpy(kept)) for name, column in listed.items()}
        keys = [self._key(path) if path[:1] == "/" or ":" in path else path for path in paths]
        locations = _locate_all(self._base, paths)
        signatures = self._signatures(locations)
        rest = [i for i, signature in enumerate(signatures) if not signature]
        fps = listed.get(extras.PREFIX + extra_name("fps"))
        rates = extras.values_of(fps) if rest and fps is not None else [None] * len(paths)
        rows = [_Row(numbers[i], keys[i], paths[i], locations[i], embeddings[i], rates[i]) for i in rest]
        others = dict(zip(rest, self._find(rows), strict=True))
        return VideoJobs(keys, locations, signatures, others).batch(listed, self._base)

    def _key(self, path: str) -> str:
        return plain_path(path)[self._shared_length() :] if is_absolute(path) else path

    def _signatures(self, locations: list[str]) -> list[int]:
        """Of the usual rows, which name a local video or image that is there; and 0 for the others."""
        if self._members or self._options.latents:
            return [0] * len(locations)
        usual = (x for x in locations if x[x.rfind(".") :].lower() in MEDIA_SUFFIXES and "://" not in x)
        known = video_signatures(self._tree.stamps(usual))
        return [known.get(location, 0) for location in locations]

    def _find(self, rows: list[_Row]) -> list[Found]:
        embeddings = _locate_all(self._base, (row.embeddings or "" for row in rows))
        wanted = [] if self._members else [*(row.location for row in rows), *embeddings]
        entries = self._tree.stat_all(filter(None, wanted))
        entries |= self._respelled([x for x, entry in entries.items() if _is_missing(entry)])
        found = [
            self._job(row, entries.get(row.location), entries.get(x))
            for row, x in zip(rows, embeddings, strict=True)
        ]
        if self._members or self._options.latents:
            return found
        folders = [i for i, row in enumerate(rows) if row.path and not is_sample(row.path)]

        def frames(i: int) -> Found | None:
            return frames_job(rows[i].key, rows[i].location, rows[i].fps, self._tree)

        for i, job in zip(
            folders, map_in_order(frames, folders, (rows[i].location for i in folders)), strict=True
        ):
            found[i] = job or found[i]
        return found

    def _respelled(self, missing: list[str]) -> dict[str, Entry]:
        """A list made on Windows or macOS may differ from the disk in case. No row takes another's file."""
        found = {at: other for at in missing if (other := self._tree.respell(at)) and other != at}
        if found and self._uses is None:
            self._uses = Counter(map(folded, _locate_all(self._base, set(self._all_paths()))))
        uses = self._uses or Counter()
        entries = self._tree.stat_all(other for other in found.values() if uses[folded(other)] <= 1)
        return {at: x for at, other in found.items() if isinstance(x := entries.get(other), Entry)}

    def _job(self, row: _Row, file: Entry | Rejection | None, embeddings: Entry | Rejection | None) -> Found:
        place, key, path, location = row[:4]
        where = self._roles.place(place)
        if not path:
            return Rejection(
                "missing", f"{where}: names no file", key=f"{base_name(self._table.name)}:{place}"
            )
        probe, blob = probe_for(path, self._options.layout), Blob(location)
        if self._options.latents and probe is VIDEO:
            return Rejection("unusable", f"{where}: {path} is not a latent", blob, key)
        if probe is not VIDEO and row.embeddings == "":
            return Rejection("missing", f"{where}: names no embeddings, and other rows do", blob, key)
        if self._members and row.embeddings:
            return Rejection(
                "unusable", f"{where}: embeddings are not read from archives; unpack them", key=key
            )
        if self._members:
            return self._members.job(key, path, probe)
        for entry in (file, embeddings):
            if isinstance(entry, Rejection):
                return Rejection(entry.code, f"{entry.message} ({where})", blob, key)
        assert isinstance(file, Entry) and not isinstance(embeddings, Rejection)
        return file_job(key, file, probe, embeddings, (), ())

    def _all_paths(self) -> Iterator[str]:
        for rows in self._table.chunks(only=self._roles.paths):
            yield from self._roles.take_paths(*rows)

    def _shared_length(self) -> int:
        """Of the folder that keys leave out of absolute paths."""
        if self._shared is None:
            ends: list[str] = []
            for name in map(plain_path, filter(is_absolute, self._all_paths())):
                if not ends or not ends[0] <= name <= ends[1]:
                    ends = [min([name, *ends]), max([name, *ends])]
            self._shared = shared_length(ends, self._base)
        return self._shared
