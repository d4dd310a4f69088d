"""`captions.json`: one file that gives the captions of a folder's samples, but does not choose them."""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

from clipfeed.errors import ClipfeedError, attempt
from clipfeed.sources.base import Scan
from clipfeed.sources.spellings import folded, respellings
from clipfeed.sources.tables.columns import PATH_COLUMNS, NotAManifest, refuse, take_text
from clipfeed.sources.tables.json_rows import json_rows, json_values
from clipfeed.sources.tables.text import decode
from clipfeed.storage.locations import Entry
from clipfeed.storage.names import split_suffix
from clipfeed.storage.paths import suffix
from clipfeed.storage.urls import redact

_NAMES = ("captions.json", "captions.jsonl")
_IDS = (*PATH_COLUMNS, "filename", "file", "name", "id", "video_id")


class CaptionLists:
    def __init__(
        self,
        files: Mapping[str, Entry],
        samples: Collection[str],
        scan: Scan,
        on_unusable: Callable[[str, NotAManifest], None] = refuse,
    ) -> None:
        self._files, self._samples, self._scan, self._on_unusable = files, samples, scan, on_unusable
        self._read_once = cache(lambda folder: attempt(self._read, folder))
        self._lists = {
            name[: name.rfind("/") + 1]: entry.location
            for name, entry in files.items()
            if name.rpartition("/")[2].lower() in _NAMES
        }

    def find(self, name: str, sidecars: Collection[str]) -> list[str]:
        """From the nearest list that has the sample's path or name, with or without its suffix.

        Its `sidecars` come first, but a `.json` may be about something else.
        """
        if not self._lists or any(suffix(x) != ".json" for x in sidecars):
            return []
        folder = name
        while folder:
            folder = folder[: folder.rfind("/", 0, -1) + 1]
            if folder in self._lists:
                texts = self._read_once(folder)
                if isinstance(texts, ClipfeedError):
                    if sidecars:
                        return []
                    raise texts
                for written in _spellings(name[len(folder) :]):
                    if written in texts:
                        return texts[written]
        return []

    def _read(self, folder: str) -> dict[str, list[str]]:
        location = self._lists[folder]
        try:
            texts = self._parse(location)
            self._check(location, texts)
        except NotAManifest as error:
            self._on_unusable(location, error)
            return {}
        inside = (name[len(folder) :] for name in self._samples if name.startswith(folder))
        spelled = respellings((x for name in inside for x in _spellings(name)), texts, self._scan.doubt)
        return texts | {name: texts[other] for name, other in spelled.items()}

    def _parse(self, location: str) -> dict[str, list[str]]:
        """A file may have a list of captions, or several rows."""
        name, options = redact(location), self._scan.options
        values = list(json_values(decode(self._scan.tree.read_bytes(location), name, options.encoding), name))
        texts: dict[str, list[str]] = {}
        for _, row in json_rows(values, name, _IDS, lambda key: not _is_table(values[0][1][key]))[0]:
            written = next((str(row[column]) for column in _IDS if row.get(column) is not None), "")
            if written and (captions := _captions(row, options.texts, name)):
                texts.setdefault(written.replace("\\", "/").removeprefix("./"), []).extend(captions)
        return texts

    def _check(self, location: str, texts: Collection[str]) -> None:
        known = (folded(split_suffix(x.rpartition("/")[2])[0]) for x in self._files)
        if {folded(x) for written in texts for x in _spellings(written)[2:]}.isdisjoint(known):
            raise NotAManifest(
                f"{redact(location)}: expected the names of this folder's files, each with its caption. "
                "Give text_column, or move it away"
            )


def _spellings(path: str) -> list[str]:
    base = path.rpartition("/")[2]
    return [path, split_suffix(path)[0], base, split_suffix(base)[0]]


def _captions(row: dict[str, Any], columns: Collection[str], place: str) -> list[str]:
    """All in the first of the columns that has any."""
    for column in columns:
        cell = row.get(column)
        items = cell if isinstance(cell, list) else [cell]
        if found := [text for item in items if (text := take_text({column: item}, [column], place))]:
            return found
    return []


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)
