"""Entries that say something about the others.

A verdict says why a clip could not be decoded, so that it is tried once. The note of a drawn bucket has it
all in its key. The notes on files and inputs are needed to find a clip's key at all.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from clipfeed.cache.contents import Contents
from clipfeed.cache.entries import CacheEntry, Field
from clipfeed.cache.folder import Folder
from clipfeed.cache.keys import caption_keys
from clipfeed.cache.writer import Writer
from clipfeed.errors import ClipfeedError
from clipfeed.storage.settings import cache_folder
from clipfeed.storage.urls import redact


def note(key: bytes, reason: str = "") -> CacheEntry:
    text = np.frombuffer(reason.encode(errors="backslashreplace"), np.uint8)
    return CacheEntry(key, (Field("reason", "U8", text.shape),), [text])


def reason_at(contents: Contents, position: int) -> str:
    entry = contents.read(contents.verdicts.place(position))
    return entry.parts[0].tobytes().decode(errors="replace") if entry else "it could not be decoded"


class Notebook:
    """The notes on files and inputs. Those of a cache that cannot be written are kept on this machine."""

    def __init__(self, folder: Folder) -> None:
        name = hashlib.sha256(redact(folder.location).encode(errors="surrogatepass")).hexdigest()[:32]
        self._folders = [folder, Folder.at(cache_folder() / "notes" / name)]
        self._spare: Contents | None = None
        self._notes: dict[str, dict[bytes, bytes]] = {"files": {}, "inputs": {}}

    def read(self, contents: Contents) -> None:
        """Take in the notes that are new."""
        self._spare = Contents(self._folders[1], earlier=self._spare)
        for each in (contents, self._spare):
            for kind, known in self._notes.items():
                for place in map(each.tables[kind].place, range(len(each.tables[kind]))):
                    if place.key not in known and (entry := each.read(place)):
                        known[place.key] = entry.parts[0].tobytes()

    def on_files(self) -> Iterator[bytes]:
        return iter(self._notes["files"].values())

    def on_inputs(self) -> list[dict[str, Any]]:
        return [json.loads(text) for _, text in sorted(self._notes["inputs"].items())]

    def add_files(self, table: bytes) -> None:
        self._add("files", hashlib.blake2b(table, digest_size=16).digest(), table)

    def add_inputs(self, **facts: Any) -> None:
        text = json.dumps(facts)
        self._add("inputs", caption_keys([text]).tobytes(), text.encode())

    def _add(self, kind: str, key: bytes, data: bytes) -> None:
        if key in self._notes[kind]:
            return
        self._notes[kind][key] = data
        entry = CacheEntry(key, (Field(kind, "U8", (len(data),)),), [np.frombuffer(data, np.uint8)])
        for folder in self._folders:
            with suppress(ClipfeedError):
                with Writer(folder, kind, "", 1) as writer:
                    writer.add(entry)
                return
