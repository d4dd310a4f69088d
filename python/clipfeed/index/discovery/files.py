"""What the kinds of source share: which files are samples, and which caption belongs to which."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from clipfeed.errors import StorageError
from clipfeed.index import snapshot
from clipfeed.index.jobs import unavailable
from clipfeed.index.latents import LATENT_SUFFIXES
from clipfeed.index.parallel import map_in_order
from clipfeed.index.paths import suffix
from clipfeed.index.record import Record
from clipfeed.index.tables.captions import SIDECAR_SUFFIXES
from clipfeed.media.containers import MEDIA_SUFFIXES
from clipfeed.storage.locations import Entry, stat
from clipfeed.storage.names import group_files, split_suffix
from clipfeed.storage.urls import redact

T = TypeVar("T")
SAMPLE_SUFFIXES = MEDIA_SUFFIXES | LATENT_SUFFIXES


def is_sample(location: str) -> bool:
    return suffix(location) in SAMPLE_SUFFIXES


def sample_suffixes(names: Iterable[str], latents: bool) -> Collection[str]:
    """Videos and images where there are any, unless `latents` are asked for."""
    has_media = not latents and any(split_suffix(name)[1] in MEDIA_SUFFIXES for name in names)
    return MEDIA_SUFFIXES if has_media else LATENT_SUFFIXES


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


def stat_all(locations: Iterable[str]) -> dict[str, Entry | Record]:
    """Each file's entry, or the record that rejects it."""
    distinct = list(dict.fromkeys(locations))
    entries = dict(zip(distinct, map_in_order(look_at, distinct, distinct), strict=True))
    snapshot.note_entries(entries)
    return entries


def look_at(location: str) -> Entry | Record:
    try:
        return _stat(location)
    except StorageError as error:
        return unavailable(error, location)
    except ValueError as error:  # a path that no file can have, or an unknown protocol
        return Record(reason=f"unreadable: {redact(location)!r}: {error}")


def _stat(location: str) -> Entry:
    """Accents have two spellings, and a list made on macOS may not use the one on the disk."""
    try:
        return stat(location)
    except StorageError as error:
        if isinstance(error.__cause__, FileNotFoundError):
            for spelling in {unicodedata.normalize(form, location) for form in ("NFC", "NFD")} - {location}:
                with suppress(StorageError):
                    return stat(spelling)
        raise
