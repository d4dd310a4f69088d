"""What a cache held at one moment, as a sorted table for each kind of entry."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipfeed.cache.entries import KEY, CacheEntry, Form, size_of, split
from clipfeed.cache.folder import Folder, PackListing
from clipfeed.cache.packs import KINDS, ROW, DamagedPack, Pack, read_pack
from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.properties import cached_property
from clipfeed.storage.faults import is_missing
from clipfeed.storage.opening import open_source
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import is_remote, join

WantedKeys = Sequence[bytes] | NDArray[np.bytes_]


class Place(NamedTuple):
    """Where an entry lies."""

    key: bytes
    pack: Pack
    offset: int
    checksum: int
    form: Form

    def read(self, source: ByteSource) -> CacheEntry | None:
        """From its pack. None if it is damaged."""
        data = source.read(self.offset, size_of(self.form))
        if len(data) < size_of(self.form):
            return None
        entry = CacheEntry(self.key, self.form, split(data, self.form))
        return entry if entry.checksum() == self.checksum else None


class EntryTable:
    """The usable entries of one kind. Of several with one key, as two jobs may write, the first counts."""

    def __init__(self, packs: list[Pack], listing: PackListing) -> None:
        self.packs, self.encoder = packs, packs[0].encoder if packs else None
        intact = [
            pack.rows[~np.isin(pack.rows["key"], np.array([*map(bytes.fromhex, damaged)], KEY))]
            if (damaged := listing[pack.name])
            else pack.rows
            for pack in packs
        ]
        rows = np.concatenate(intact) if intact else np.empty(0, ROW)
        self.keys, first = np.unique(rows["key"], return_index=True)
        self._rows = rows[first]
        #: For each entry, the number of its pack.
        self.homes = np.repeat(np.arange(len(packs)), np.array([len(x) for x in intact], int))[first]

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, keys: WantedKeys) -> NDArray[np.intp]:
        """Each key's position, or -1."""
        wanted = np.asarray(keys, KEY)
        if not len(self):
            return np.full(len(wanted), -1)
        at = np.searchsorted(self.keys, wanted) % len(self)
        return np.where(self.keys[at] == wanted, at, -1)

    def place(self, position: int) -> Place:
        key, offset, checksum, form = self._rows[position].item()
        pack = self.packs[self.homes.item(position)]
        return Place(key.ljust(KEY.itemsize, b"\0"), pack, offset, checksum, pack.forms[form])  # NumPy strips

    def by_pack(self, positions: NDArray[Any]) -> list[NDArray[Any]]:
        """For each pack, those of the positions that lie in it, in the order of their bytes."""
        ordered = positions[np.lexsort((self._rows["offset"][positions], self.homes[positions]))]
        return np.split(ordered, np.searchsorted(self.homes[ordered], range(1, len(self.packs))))[
            : len(self.packs)
        ]

    @cached_property
    def forms(self) -> list[Form]:
        return list(dict.fromkeys(form for pack in self.packs for form in pack.forms))


class Contents:
    tables: dict[str, EntryTable]

    def __init__(
        self, folder: Folder, listing: PackListing | None = None, earlier: "Contents | None" = None
    ) -> None:
        """Packs never change, so those of an `earlier` look are not read again."""
        self.folder, self.listing = folder, folder.listing() if listing is None else listing
        known = (
            {pack.name: pack for table in earlier.tables.values() for pack in table.packs} if earlier else {}
        )
        new = [name for name in self.listing if name not in known]
        read = known | dict(
            zip(new, (overlapped if is_remote(folder.location) else map)(self._read, new), strict=True)
        )
        #: The packs that cannot be used, each with the reason.
        self.unusable = {name: why for name in self.listing if isinstance(why := read[name], str)}
        packs = [pack for name in self.listing if isinstance(pack := read[name], Pack)]
        self.tables = {kind: EntryTable([x for x in packs if x.kind == kind], self.listing) for kind in KINDS}
        self.clips, self.captions, self.verdicts, self.buckets, *_ = self.tables.values()
        for kind, table in self.tables.items():
            if other := next((pack for pack in table.packs if pack.encoder != table.encoder), None):
                raise ClipfeedError(
                    f"{folder.name}: it mixes {kind} from the encoders {table.encoder!r} and "
                    f"{other.encoder!r}, as in {table.packs[0].name} and {other.name}"
                )

    def read(self, place: Place) -> CacheEntry | None:
        with open_source(self.location(place.pack), size=place.pack.size) as source:
            return place.read(source)

    def location(self, pack: Pack) -> str:
        return join(self.folder.location, pack.name)

    def _read(self, name: str) -> Pack | str:
        try:
            return read_pack(join(self.folder.location, name), name)
        except (DamagedPack, StorageError) as error:
            if isinstance(error, StorageError) and not is_missing(error.__cause__):
                raise
            return str(error)
