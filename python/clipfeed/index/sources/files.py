"""What the kinds of source share: which files are samples, and which caption belongs to which."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from clipfeed.errors import StorageError
from clipfeed.index.jobs import unavailable
from clipfeed.index.latents import LATENT_SUFFIXES
from clipfeed.index.parallel import map_in_order
from clipfeed.index.paths import split_suffix, suffix
from clipfeed.index.record import Record
from clipfeed.index.tables.captions import SIDECAR_SUFFIXES
from clipfeed.storage.locations import Entry, stat
from clipfeed.video import MEDIA_SUFFIXES

T = TypeVar("T")


def is_sample(location: str) -> bool:
    return (ending := suffix(location)) in MEDIA_SUFFIXES or ending in LATENT_SUFFIXES


def sample_suffixes(names: Iterable[str], latents: bool) -> Collection[str]:
    """Videos and images where there are any, unless `latents` are asked for."""
    has_media = not latents and any(split_suffix(name)[1] in MEDIA_SUFFIXES for name in names)
    return MEDIA_SUFFIXES if has_media else LATENT_SUFFIXES


def sidecars_by_stem(files: Mapping[str, T]) -> dict[tuple[str, str], T]:
    return {
        parts: file for name, file in files.items() if (parts := split_suffix(name))[1] in SIDECAR_SUFFIXES
    }


def sidecars_of(stems: Sequence[str], sidecars: Mapping[tuple[str, str], T]) -> tuple[T, ...]:
    """Of each kind of sidecar, the one with the first of the stems."""
    found = (
        [sidecars[stem, ending] for stem in stems if (stem, ending) in sidecars]
        for ending in SIDECAR_SUFFIXES
    )
    return tuple(matches[0] for matches in found if matches)


def stat_all(locations: Iterable[str]) -> dict[str, Entry | Record]:
    """Each file's entry, or the record that rejects it."""

    def look(location: str) -> Entry | Record:
        try:
            return _stat(location)
        except StorageError as error:
            return unavailable(error)
        except ValueError as error:  # a path that no file can have, or an unknown protocol
            return Record(reason=f"unreadable: {location!r}: {error}")

    distinct = list(dict.fromkeys(locations))
    return dict(zip(distinct, map_in_order(look, distinct), strict=True))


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
