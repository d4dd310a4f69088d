"""The samples of a tar shard, numbered as `wids` numbers them."""

import json
from contextlib import suppress
from typing import NamedTuple

from clipfeed.errors import ClipfeedError, StorageError, attempt, warn
from clipfeed.formats.tar import Member, TruncatedTar, list_members
from clipfeed.storage.downloads import DownloadCache
from clipfeed.storage.lru import LRU
from clipfeed.storage.names import group_files, is_hidden, split_first_dot
from clipfeed.storage.source import ByteSource

Group = tuple[str, dict[str, Member]]  # a sample's key, and its members by extension


class ShardEnded(ClipfeedError):
    """A shard has neither this sample nor any after it."""


class ShardListing(NamedTuple):
    groups: list[Group]
    end: ClipfeedError  # why there is no sample beyond these

    def sample(self, number: int) -> Group:
        if number >= len(self.groups):
            raise ShardEnded(f"{self.end}, so it has no sample {number}")
        return self.groups[number]


class ShardListings:
    """Remembers the listings of the shards used last. It keeps no file open, so it may cross a fork."""

    def __init__(self, capacity: int, downloads: DownloadCache) -> None:
        self.accesses = self.misses = 0
        self._capacity, self._downloads = capacity, downloads
        self._listings = LRU[ShardListing](capacity)

    def __reduce__(self) -> tuple[object, ...]:
        return ShardListings, (self._capacity, self._downloads)

    def clear(self) -> None:
        self._listings.clear()

    def get(self, shard: ByteSource, promised: int) -> ShardListing:
        self.accesses += 1
        key = (shard.identity, promised)
        listing = self._listings.get(key)
        if listing is None:
            self.misses += 1
            listing = self._read(shard, promised)
            self._listings.add(key, listing)
        return listing

    def _read(self, shard: ByteSource, promised: int) -> ShardListing:
        members = attempt(self._members, shard)
        if isinstance(members, ClipfeedError):
            whole = members.members if isinstance(members, TruncatedTar) else []
            return ShardListing(_group(whole, promised), members.with_traceback(None))
        groups = _group(members, promised)
        mismatch = ClipfeedError(f"{shard.name}: holds {len(groups)} samples, but its index says {promised}")
        if len(groups) > promised:
            warn(f"{mismatch}; the others are never read")
        return ShardListing(groups, mismatch)

    def _members(self, shard: ByteSource) -> list[Member]:
        """Listing a remote shard takes a request per video, so workers and later runs share the result."""
        if not shard.remote:
            return list_members(shard)
        key = f"('tar members', {shard.identity})"
        if saved := self._downloads.find(key):
            with saved:
                return [Member(*fields) for fields in json.load(saved)]
        members = list_members(shard)
        with suppress(StorageError):  # a full cache only costs time
            self._downloads.open(key, shard.name, lambda: [json.dumps(members).encode()]).close()
        return members


def _group(members: list[Member], promised: int) -> list[Group]:
    named = [(member.name, member) for member in members]
    runs = group_files(named, split_first_dot, adjacent=True)
    if len(runs) <= promised:
        return runs
    # The index did not count runs: members are out of order, or lie among hidden and stray files.
    merged = group_files((file for file in named if not is_hidden(file[0])), split_first_dot)
    paired = [(key, files) for key, files in merged if len(files) > 1]
    return paired if len(paired) == promised else runs
