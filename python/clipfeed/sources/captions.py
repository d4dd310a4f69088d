"""Captions in files of their own, beside the video."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from clipfeed.errors import ClipfeedError
from clipfeed.sources.tables.columns import extra_cells, take_text, with_column_names
from clipfeed.sources.tables.json_rows import json_values
from clipfeed.sources.tables.text import decode
from clipfeed.storage.names import group_files, split_suffix
from clipfeed.storage.opening import SourceLike, open_source

T = TypeVar("T")
SIDECAR_SUFFIXES = (".txt", ".json", ".caption")
_LARGEST = 16 << 20


def sidecars_by_stem(files: Mapping[str, T]) -> dict[str, dict[str, T]]:
    sidecars = (file for file in files.items() if split_suffix(file[0])[1] in SIDECAR_SUFFIXES)
    return dict(group_files(sidecars, split_suffix))


def caption_stems(name: str) -> list[str]:
    """Where a sample's caption may be, less its suffix: beside it, or in a folder for captions."""
    stem = split_suffix(name)[0]
    folder, slash, base = stem.rpartition("/")
    around = [folder + slash, folder[: folder.rfind("/") + 1]] if slash else [""]
    return [
        name,
        stem,
        f"{stem}.caption",
        *(f"{at}{x}/{base}" for at in around for x in ("metas", "captions")),
    ]


def sidecars_of(stems: Sequence[str], sidecars: Mapping[str, Mapping[str, T]]) -> list[T]:
    """Of each kind of sidecar, the one with the first of the stems."""
    found = {ending: file for stem in reversed(stems) for ending, file in sidecars.get(stem, {}).items()}
    return [found[ending] for ending in SIDECAR_SUFFIXES if ending in found]


def read_captions(
    sidecars: Iterable[tuple[SourceLike, str]], texts: Sequence[str], encoding: str | None
) -> tuple[str, dict[str, Any]]:
    """The first text and the other columns in a sample's sidecars, given with their suffixes."""
    text, extra = "", {}
    for sidecar, suffix in sidecars:
        with open_source(sidecar) as source:
            if source.size > _LARGEST:
                raise ClipfeedError(f"{source.name}: a caption file may have {_LARGEST >> 20} MiB at most")
            content = decode(source.read(0, source.size), source.name, encoding)
        if suffix == ".json":
            row = _fields(content, source.name, texts[0])
            content = take_text(row, texts, source.name)
            extra = extra_cells(row)
        text = text or content.strip()
    return text, extra


def _fields(content: str, name: str, text_column: str) -> dict[str, Any]:
    values = list(json_values(content, name))
    if len(values) > 1:
        raise ClipfeedError(f"{name}, line {values[1][0]}: a caption file holds one JSON value")
    value = values[0][1] if values else None
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    return with_column_names(value, name) if isinstance(value, dict) else {text_column: value}
