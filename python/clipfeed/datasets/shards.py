"""The samples of a tar shard, numbered as `wids` numbers them."""

import json
import warnings
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.storage.downloads import DownloadCache
from clipfeed.storage.source import Source
from clipfeed.storage.tar import Member, TruncatedTar, list_members


class Sample(NamedTuple):
    key: str
    members: dict[str, Member]  # by extension, with its dot


class Table(NamedTuple):
    samples: list[Sample]
    shortfall: str  # why there is no sample beyond these


class ShardTables:
    """Remembers the tables of the shards used last. It keeps no file open, so it may cross a fork."""

    def __init__(self, capacity: int, downloads: DownloadCache) -> None:
        self.accesses = self.misses = 0
        self._capacity, self._downloads = capacity, downloads
        self._tables: dict[object, Table] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return ShardTables, (self._capacity, self._downloads)

    def clear(self) -> None:
        self._tables.clear()

    def get(self, shard: Source, promised: int) -> Table:
        self.accesses += 1
        key = (shard.identity, promised)
        table = self._tables.get(key)
        if table is None:
            self.misses += 1
            table = self._read(shard, promised)
        self._tables.pop(key, None)
        self._tables[key] = table
        for old in list(self._tables)[: -self._capacity]:
            self._tables.pop(old, None)
        return table

    def _read(self, shard: Source, promised: int) -> Table:
        try:
            samples = _group(self._members(shard), promised)
        except StorageError:
            raise
        except TruncatedTar as error:
            return Table(_group(error.members, promised), str(error))
        except ClipfeedError as error:
            return Table([], str(error))
        mismatch = f"{shard.name}: holds {len(samples)} samples, but its index says {promised}"
        if len(samples) > promised:
            warnings.warn(f"{mismatch}; the others are never read", stacklevel=2)
        return Table(samples, mismatch)

    def _members(self, shard: Source) -> list[Member]:
        """Listing a remote shard takes a request per video, so workers and later runs share the result."""
        if not shard.remote:
            return list_members(shard)
        key = ("tar members", shard.identity)
        if saved := self._downloads.find(key):
            with saved:
                return [Member(*fields) for fields in json.load(saved)]
        members = list_members(shard)
        with suppress(StorageError):  # a full cache only costs time
            self._downloads.open(key, shard.name, lambda: [json.dumps(members).encode()]).close()
        return members


def _split(name: str) -> tuple[str, str]:
    """The key and the extension, which starts at the first dot of the base name."""
    folder, slash, base = name.rpartition("/")
    stem, dot, extension = base.partition(".")
    return folder + slash + stem, dot + extension


def _group(members: list[Member], promised: int) -> list[Sample]:
    named = [
        (key, extension, member)
        for member in members
        for key, extension in [_split(member.name)]
        if extension
    ]
    runs = [
        Sample(key, {extension: member for _, extension, member in run})
        for key, run in groupby(named, key=lambda item: item[0])
    ]
    if len(runs) <= promised:
        return runs
    # The index did not count runs: members are out of order, or lie among hidden and stray files.
    merged: dict[str, dict[str, Member]] = {}
    for key, files in runs:
        if key.rpartition("/")[2]:
            merged.setdefault(key, {}).update(files)
    paired = [Sample(key, files) for key, files in merged.items() if len(files) > 1]
    return paired if len(paired) == promised else runs
