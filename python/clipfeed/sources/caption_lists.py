"""`captions.json`: one file that gives the captions of a folder's samples, but does not choose them."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from clipfeed.errors import ClipfeedError
from clipfeed.sources.base import Scan
from clipfeed.sources.tables.columns import PATH_COLUMNS, take_text, with_column_names
from clipfeed.sources.tables.json_rows import json_rows, json_values
from clipfeed.sources.tables.text import decode
from clipfeed.storage.locations import Entry
from clipfeed.storage.names import split_suffix
from clipfeed.storage.urls import redact

_NAMES = ("captions.json", "captions.jsonl")
_IDS = (*PATH_COLUMNS, "filename", "file", "name", "id", "video_id")


class CaptionLists:
    def __init__(self, files: Mapping[str, Entry], scan: Scan) -> None:
        self._files, self._tree, self._options = files, scan.tree, scan.options
        self._read_once = cache(self._read)
        self._lists = {
            name[: name.rfind("/") + 1]: entry.location
            for name, entry in files.items()
            if name.rpartition("/")[2].lower() in _NAMES
        }

    def find(self, name: str) -> str:
        """From the nearest list that has the sample's path or name, with or without its suffix."""
        folder = name
        while self._lists and folder:
            folder = folder[: folder.rfind("/", 0, -1) + 1]
            if folder in self._lists:
                texts = self._read_once(self._lists[folder])
                for written in (name[len(folder) :], name.rpartition("/")[2]):
                    if text := texts.get(written) or texts.get(split_suffix(written)[0]):
                        return text
        return ""

    def _read(self, location: str) -> dict[str, str]:
        name = redact(location)
        texts: dict[str, str] = {}
        values = list(
            json_values(decode(self._tree.read_bytes(location), name, self._options.encoding), name)
        )
        for _, row in json_rows(values, name, _IDS, lambda key: not _is_table(values[0][1][key]))[0]:
            written = next((str(row[column]) for column in _IDS if row.get(column) is not None), "")
            if written and (text := take_text(with_column_names(row, name), self._options.texts, name)):
                texts.setdefault(written.replace("\\", "/").removeprefix("./"), text)
        known = (split_suffix(x.rpartition("/")[2])[0] for x in self._files)
        stems = {
            x
            for written in texts
            for base in [written.rpartition("/")[2]]
            for x in (base, split_suffix(base)[0])
        }
        if stems.isdisjoint(known):
            raise ClipfeedError(
                f"{name}: expected the names of this folder's files, each with its caption. "
                "Give text_column, or move it away"
            )
        return texts


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)
