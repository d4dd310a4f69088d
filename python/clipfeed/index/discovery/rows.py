"""From the rows of a table to jobs."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from clipfeed.index import extras
from clipfeed.index.arrays import Columns, from_numpy
from clipfeed.index.discovery.files import SAMPLE_SUFFIXES, stat_all
from clipfeed.index.discovery.frame_folders import frames_job
from clipfeed.index.discovery.members import ArchiveMembers
from clipfeed.index.discovery.roles import Roles
from clipfeed.index.discovery.search import Search
from clipfeed.index.discovery.shards import is_shard
from clipfeed.index.jobs import Chunk, Found
from clipfeed.index.latents import LATENT_SUFFIXES
from clipfeed.index.multimap import Numbers
from clipfeed.index.parallel import map_in_order
from clipfeed.index.paths import base_name, shared_length, suffix
from clipfeed.index.probing import VIDEO, file_job, latent_probe
from clipfeed.index.record import Record
from clipfeed.index.tables.columns import extra_name
from clipfeed.index.tables.table import Table
from clipfeed.storage.urls import is_url, join, plain_path

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|[\w+.-]+(://|::)")


def find_in_table(table: Table, folder: str, search: Search) -> Iterator[Chunk]:
    """Its paths start at `root`, or else at `folder`."""
    finder = _Finder(table, base := search.options.root or folder, search)
    search.expect(len(range(table.length)[search.share]))
    return (finder.chunk(*rows)._replace(folder=base) for rows in table.chunks(search.share))


def is_absolute(path: str) -> bool:
    return (path[:1] == "/" or ":" in path) and _ABSOLUTE.match(path) is not None


def locate(base: str, path: str) -> str:
    return path if is_absolute(path) and not is_url(path) else join(base, path)


def locate_all(base: str, paths: Iterable[str]) -> dict[str, str]:
    folder = "" if is_url(base) else join(base, "")  # to which a plain relative path is simply added
    return {x: folder + x if folder and x[0] != "/" and ":" not in x else locate(base, x) for x in paths}


def _find_frames(items: list[Found], rows: list[int], fps: Any) -> None:
    """Replaces the items of those `rows` that turn out to name folders."""
    rates = extras.values_of(fps) if rows and fps is not None else [None] * len(items)
    folders = [(items[i].key, items[i].location, rates[i]) for i in rows]
    jobs = map_in_order(lambda folder: frames_job(*folder), folders, (items[i].location for i in rows))
    for i, job in zip(rows, jobs, strict=True):
        items[i] = job or items[i]


class _Finder:
    def __init__(self, table: Table, base: str, search: Search) -> None:
        self._table, self._base, self._options = table, base, search.options
        self._roles = Roles(table, search.options)
        self._shared: int | None = None
        self._members = (
            ArchiveMembers.named_by(base, self._all_paths())
            if search.options.root and is_shard(base)
            else None
        )

    def chunk(self, places: Numbers, columns: Columns) -> Chunk:
        roles = self._roles
        paths = roles.take_paths(places, columns)
        embeddings = roles.take_embeddings(places, columns, paths)
        listed = {"text": roles.take_texts(places, columns)}
        listed |= {extras.PREFIX + extra_name(name): column for name, column in columns.items()}
        locations, endings = (
            locate_all(self._base, filter(None, (*paths, *embeddings))),
            list(map(suffix, paths)),
        )
        entries = {} if self._members else stat_all(locations.values())
        items = [
            self._item(place, path, ending, beside, locations, entries)
            for place, path, ending, beside in zip(places.tolist(), paths, endings, embeddings, strict=True)
        ]
        if not self._members and not self._options.latents:
            unknown = [i for i, ending in enumerate(endings) if ending not in SAMPLE_SUFFIXES and paths[i]]
            _find_frames(items, unknown, columns.get("fps"))
        if all(paths):
            return Chunk(items, listed)
        rest = zip(*map(extras.values_of, listed.values()), strict=True)
        kept = [
            bool(path) or any(x not in (None, "") for x in cells)
            for path, cells in zip(paths, rest, strict=True)
        ]
        mask = from_numpy(np.array(kept, bool))
        return Chunk(
            list(itertools.compress(items, kept)), {name: x.filter(mask) for name, x in listed.items()}
        )

    def _item(
        self,
        place: int,
        path: str,
        ending: str,
        beside: str | None,
        locations: dict[str, str],
        entries: dict[str, Any],
    ) -> Found:
        where = self._roles.place
        if not path:
            return Record(f"{base_name(self._table.name)}:{place}", reason=f"{where(place)}: names no file")
        key = plain_path(path)[self._shared_length() :] if is_absolute(path) else path
        location = locations[path]
        probe = latent_probe(self._options.layout) if ending in LATENT_SUFFIXES else VIDEO
        if self._options.latents and probe is VIDEO:
            return Record(key, location=location, reason=f"{where(place)}: {path} is not a latent")
        if probe is not VIDEO and beside == "":
            return Record(
                key, location=location, reason=f"{where(place)}: names no embeddings, and other rows do"
            )
        if self._members and beside:
            return Record(key, reason=f"{where(place)}: embeddings are not read from archives; unpack them")
        if self._members:
            return self._members.job(key, path, probe)
        file, embeddings = entries[location], entries[locations[beside]] if beside else None
        for entry in (file, embeddings):
            if isinstance(entry, Record):
                return Record(key, location=location, reason=f"{entry.reason} ({where(place)})")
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
