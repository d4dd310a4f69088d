"""The two jobs that go through a whole cache: checking it, and deleting what is not used."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed.cache.contents import Contents, EntryTable, Place, WantedKeys
from clipfeed.cache.entries import size_of
from clipfeed.cache.folder import Folder
from clipfeed.cache.writer import Writer
from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.storage.opening import open_source


def damaged_entries(contents: Contents, advance: Callable[[int], object]) -> Iterator[Place]:
    """Reads every entry that is in use. `advance` is told of the bytes."""
    for table in contents.tables.values():
        for pack, positions in zip(table.packs, table.by_pack(np.arange(len(table))), strict=True):
            with open_source(contents.location(pack)) as source:
                for place in map(table.place, positions):
                    if place.read(source) is None:
                        yield place
                    advance(size_of(place.form))


def prune(
    folder: Folder,
    used: Callable[[Contents], Mapping[str, WantedKeys]],
    dry_run: bool = False,
    force: bool = False,
) -> int:
    """Keep only the keys that are `used`, by kind, and say how many clips and captions went.

    A pack is deleted once what it has to keep is in another, so a kill loses nothing. One that cannot be read
    stays, since it may still be on its way.
    """
    with nullcontext() if dry_run else folder.pruning():
        contents = Contents(folder)
        kept = {kind: np.setdiff1d(contents.tables[kind].find(x), [-1]) for kind, x in used(contents).items()}
        unused = {kind: len(contents.tables[kind]) - len(kept[kind]) for kind in ("clips", "captions")}
        if dry_run:
            return sum(unused.values())
        if not force:
            _refuse_if_unlikely(contents, unused)
        gone = {kind: _keep(contents, kind, contents.tables[kind], x) for kind, x in kept.items()}
        return gone["clips"] + gone["captions"]


def _refuse_if_unlikely(contents: Contents, unused: Mapping[str, int]) -> None:
    refusal = f"{contents.folder.name}: nothing was pruned, as"
    if any(2 * count > len(contents.tables[kind]) for kind, count in unused.items()):
        counts = " and ".join(f"{x:,} of {len(contents.tables[kind]):,} {kind}" for kind, x in unused.items())
        raise ClipfeedError(
            f"{refusal} {counts} would go. Check that the loader has the options that filled the cache, and "
            "that all its data is there; or give force=True"
        )
    for name, reason in contents.unusable.items():
        if name.startswith("inputs") and any(unused.values()):
            raise ClipfeedError(
                f"{refusal} some entries cannot be found without {reason}; or give force=True"
            )


def _keep(contents: Contents, kind: str, table: EntryTable, kept: NDArray[Any]) -> int:
    """Returns how many entries went."""
    folder, gone = contents.folder, len(table) - len(kept)
    stale = [
        (pack, x) for pack, x in zip(table.packs, table.by_pack(kept), strict=True) if len(x) < len(pack.rows)
    ]
    folder.remove(pack.name for pack, positions in stale if not len(positions))  # first, to make room
    copied: list[str] = []

    def remove_copied() -> None:
        folder.remove(copied)
        copied.clear()

    with Writer(folder, kind, table.encoder or "", sum(len(x) for _, x in stale), remove_copied) as writer:
        for pack, positions in stale:
            if not len(positions):
                continue
            with open_source(contents.location(pack)) as source:
                places = list(map(table.place, positions))
                if not all(place.read(source) for place in places):
                    gone -= int((table.homes == table.homes[positions[0]]).sum()) - len(places)
                    continue
                for entry in (place.read(source) for place in places):
                    if entry is None:
                        raise StorageError(f"{source.name}: it changed while it was being pruned")
                    writer.add(entry)
            copied.append(pack.name)
    remove_copied()
    return gone
