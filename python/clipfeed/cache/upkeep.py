"""The two jobs that go through a whole cache: checking it, and deleting what is not used."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from clipfeed.cache.contents import Contents, Keys, Place, Table
from clipfeed.cache.entries import size_of
from clipfeed.cache.folder import Folder
from clipfeed.cache.writer import Writer
from clipfeed.storage.source import open_source


def damaged_entries(contents: Contents, advance: Callable[[int], object]) -> Iterator[Place]:
    """Reads every entry that is in use. `advance` is told of the bytes."""
    for table in contents.tables.values():
        for pack, positions in zip(table.packs, table.by_pack(np.arange(len(table))), strict=True):
            with open_source(contents.location(pack)) as source:
                for place in map(table.place, positions):
                    if place.read(source) is None:
                        yield place
                    advance(size_of(place.form))


def prune(folder: Folder, used: Callable[[Contents], Mapping[str, Keys]]) -> int:
    """Keep only the keys that are `used`, by kind, and say how many clips and captions went.

    A pack is deleted once what it has to keep is in another, so a kill loses nothing.
    """
    with folder.alone("prune"):
        contents = Contents(folder)
        keys = used(contents)
        folder.remove(contents.unusable)
        gone = {kind: len(x) - _keep(contents, kind, x, keys[kind]) for kind, x in contents.tables.items()}
        return gone["clips"] + gone["captions"]


def _keep(contents: Contents, kind: str, table: Table, keys: Keys) -> int:
    folder, kept = contents.folder, np.setdiff1d(table.find(keys), [-1])
    stale = [
        (pack, x) for pack, x in zip(table.packs, table.by_pack(kept), strict=True) if len(x) < len(pack.rows)
    ]
    folder.remove(pack.name for pack, positions in stale if not len(positions))  # first, to make room
    copied: list[str] = []
    count = len(kept)

    def remove_copied() -> None:
        folder.remove(copied)
        copied.clear()

    with Writer(folder, kind, table.encoder or "", sum(len(x) for _, x in stale), remove_copied) as writer:
        for pack, positions in stale:
            if len(positions):
                with open_source(contents.location(pack)) as source:
                    for place in map(table.place, positions):
                        if entry := place.read(source):
                            writer.add(entry)
                        else:
                            count -= 1
                copied.append(pack.name)
    remove_copied()
    return count
