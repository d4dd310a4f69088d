"""Captions in files of their own, beside the video."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from clipfeed.errors import ClipfeedError, attempt, warn
from clipfeed.sources.spellings import respellings
from clipfeed.sources.tables.columns import extra_cells, extra_name, take_text, with_column_names
from clipfeed.sources.tables.json_rows import json_values
from clipfeed.sources.tables.text import decode
from clipfeed.storage.names import split_suffix
from clipfeed.storage.opening import SourceLike, open_source

T = TypeVar("T")
SIDECAR_SUFFIXES = (".txt", ".json", ".caption")
_LARGEST = 16 << 20


class _Unrelated(ClipfeedError):
    """JSON that is well formed, and holds something other than a caption and columns."""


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


class Sidecars(Generic[T]):
    """The caption files of a folder or archive."""

    def __init__(
        self,
        files: Mapping[str, T],
        samples: Collection[str],
        on_doubt: Callable[[str], None],
        stems_of: Callable[[str], list[str]] = caption_stems,
    ) -> None:
        kinds: dict[str, dict[str, T]] = {ending: {} for ending in SIDECAR_SUFFIXES}
        for name, file in files.items():
            stem, ending = split_suffix(name)
            if ending in kinds:
                kinds[ending][stem] = file
        self._stems_of, self._kinds = stems_of, [by_stem for by_stem in kinds.values() if by_stem]
        own = {split_suffix(name)[0] for name in samples} if self._kinds else set()
        for by_stem in self._kinds:
            if spare := by_stem.keys() - own:
                wanted = (stem for name in samples for stem in stems_of(name))
                spelled = respellings(wanted, spare, on_doubt)
                by_stem |= {stem: by_stem[other] for stem, other in spelled.items() if stem not in by_stem}

    def of(self, name: str) -> list[T]:
        """Of each kind of sidecar, the one with the first of the sample's stems."""
        stems = self._stems_of(name) if self._kinds else []
        found = []
        for by_stem in self._kinds:
            for stem in stems:
                if stem in by_stem:
                    found.append(by_stem[stem])
                    break
        return found


def read_captions(
    sidecars: Iterable[tuple[SourceLike, str]],
    texts: Sequence[str],
    encoding: str | None,
    listed: Sequence[str] = (),
) -> tuple[str, dict[str, Any]]:
    """The first text and the other columns in a sample's sidecars, given with their suffixes.

    Where they have no text, the captions that the folder has `listed` count.
    """
    text, extra, fault = "", dict[str, Any](), None
    for sidecar, ending in sidecars:
        if ending != ".json":
            content = _read(sidecar, encoding)[1].strip()
        elif isinstance(found := attempt(_read_json, sidecar, texts, encoding), ClipfeedError):
            content, fault = "", found
        else:
            content, extra = found
        text = text or content
    if not text and listed:
        text, extra = listed[0], extra | ({extra_name(texts[0]): list(listed)} if listed[1:] else {})
    if fault and not text:
        raise fault
    if fault and not isinstance(fault, _Unrelated):
        warn(f"{fault}. Its sample has a caption elsewhere, and does without this file's columns")
    return text, extra


def _read(sidecar: SourceLike, encoding: str | None) -> tuple[str, str]:
    """Its name and its text."""
    with open_source(sidecar) as source:
        if source.size > _LARGEST:
            raise ClipfeedError(f"{source.name}: a caption file may have {_LARGEST >> 20} MiB at most")
        return source.name, decode(source.read(0, source.size), source.name, encoding)


def _read_json(sidecar: SourceLike, texts: Sequence[str], encoding: str | None) -> tuple[str, dict[str, Any]]:
    name, content = _read(sidecar, encoding)
    values = list(json_values(content, name))
    if len(values) > 1:
        raise _Unrelated(f"{name}, line {values[1][0]}: a caption file holds one JSON value")
    value = values[0][1] if values else None
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if isinstance(value, list) and not all(isinstance(item, str | None) for item in value):
        raise _Unrelated(f"{name}: a list that is not text, so it holds no caption")
    row = with_column_names(value, name) if isinstance(value, dict) else {texts[0]: value}
    return take_text(row, texts, name), extra_cells(row)
