"""From the locations and patterns that a user gives to the sources that claim them."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from clipfeed.errors import ClipfeedError
from clipfeed.sources.base import Scan, Source
from clipfeed.sources.files import MediaFiles
from clipfeed.sources.folder import Folders, unlisted_folder
from clipfeed.sources.lerobot import LeRobot
from clipfeed.sources.manifest_files import Manifests
from clipfeed.sources.options import SourceOptions
from clipfeed.sources.shard_jobs import Shards
from clipfeed.sources.shards import is_archive, is_shard
from clipfeed.sources.suffixes import is_sample, sample_suffixes, unread_media
from clipfeed.storage.locations import expand, is_folder
from clipfeed.storage.names import is_hidden
from clipfeed.storage.parallel import map_in_order
from clipfeed.storage.paths import base_name, suffix
from clipfeed.storage.urls import is_http, redact

#: The first that claims a location gets it.
KINDS: list[type[Source]] = [
    LeRobot,
    Folders,
    Shards,
    MediaFiles,
    Manifests,
]


def locations_of(pattern: str, options: SourceOptions) -> list[str]:
    matches = expand(pattern)
    if matches == [pattern]:
        return [unlisted_folder(pattern) or pattern] if is_http(pattern) and not suffix(pattern) else matches
    matches = [match for match in matches if not is_hidden(base_name(match))]
    if any(
        is_sample(x) or is_shard(x) or unread_media(x) for x in matches
    ):  # `clips/*` also matches the captions
        wanted = sample_suffixes(map(base_name, matches), options.latents)
        matches = [
            match
            for match in matches
            if suffix(match) in wanted
            or is_archive(match)
            or (unread_media(match) and not options.latents)
            or (not suffix(match) and is_folder(match))
        ]
    if not matches:
        raise ClipfeedError(f"{redact(pattern)}: no file matches")
    return matches


def claim(items: Sequence[str | Source], scan: Scan, kinds: Sequence[type[Source]]) -> Iterator[Source]:
    def kind_of(item: str | Source) -> type[Source] | None:
        return next(kind for kind in kinds if kind.claims(item, scan)) if isinstance(item, str) else None

    looked_into = (x for x in items if isinstance(x, str) and not is_shard(x) and not is_sample(x))
    claimed = list(zip(map_in_order(kind_of, items, looked_into), items, strict=True))
    for kind, group in groupby(claimed, itemgetter(0)):
        members = [item for _, item in group]
        if kind:
            yield kind(list(map(str, members)))
        else:
            yield from (item for item in members if isinstance(item, Source))
