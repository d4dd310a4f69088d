"""Folders, and media files that are named one by one."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from clipfeed.errors import ClipfeedError, StorageError, on_bad_sample, warn
from clipfeed.formats.archives import unread_archive
from clipfeed.index import snapshot
from clipfeed.index.discovery.caption_lists import CaptionLists
from clipfeed.index.discovery.files import (
    caption_stems,
    is_sample,
    sample_suffixes,
    sidecars_by_stem,
    sidecars_of,
    stat_all,
)
from clipfeed.index.discovery.line_lists import PROMPT_LISTS
from clipfeed.index.discovery.manifest import find_in_manifest
from clipfeed.index.discovery.search import Search
from clipfeed.index.discovery.shards import holds_media, is_shard, shard_job
from clipfeed.index.discovery.trainers import TrainerFiles, precomputed
from clipfeed.index.jobs import Chunk, Found, unavailable
from clipfeed.index.options import SourceOptions
from clipfeed.index.parallel import map_in_order
from clipfeed.index.paths import base_name, short_names, suffix
from clipfeed.index.probing import file_job, is_latent, probe_for
from clipfeed.index.record import Record
from clipfeed.index.tables.captions import SIDECAR_SUFFIXES
from clipfeed.index.tables.columns import NotAManifest
from clipfeed.index.tables.text import decode
from clipfeed.storage.locations import Entry, is_folder
from clipfeed.storage.names import split_suffix
from clipfeed.storage.urls import join, parent, redact

_METADATA = {f"metadata.{ending}" for ending in ("csv", "tsv", "jsonl", "json", "parquet")} | {"id_list.json"}


def find_in_folder(folder: str, search: Search) -> Iterator[Chunk]:
    """A metadata file lists the samples of its folder and those below. Elsewhere, every media file is one."""
    entries, options = snapshot.walk(folder), search.options
    files = dict(zip(short_names([entry.location for entry in entries], folder), entries, strict=True))
    if hidden := precomputed(folder, files, options.latents):
        yield from find_in_folder(hidden, search)
        return
    found: list[Found] = []
    claimed: dict[str, str] = {}
    named: set[str] = set()
    for prefix, manifest, chunks in _manifests(files, search):
        claimed[prefix] = manifest
        for items, columns, base in chunks:
            named.update(
                location for item in items for location in (item.location, item.embeddings) if location
            )
            yield Chunk(
                [item._replace(key=prefix + item.key) for item in items] if prefix else items, columns, base
            )
    suffixes = sample_suffixes(named or files, options.latents)
    sidecars, listed = sidecars_by_stem(files), CaptionLists(files, options)
    trainer = TrainerFiles(files)
    tables = _parquet_shards(
        {x: files[x] for x in files if split_suffix(x)[1] == ".parquet" and _owner(x, claimed) is None},
        options,
    )
    for name, entry in files.items():
        wanted = split_suffix(name)[1] in suffixes and name not in trainer.parts
        if claimed and (owner := _owner(name, claimed)) is not None:
            if (wanted or unread_archive(name)) and named.isdisjoint(
                (entry.location, parent(entry.location))
            ):
                found.append(
                    Record(name, reason=f"{redact(entry.location)}: not listed in {redact(claimed[owner])}")
                )
        elif wanted and (text := trainer.lacks(name)):
            found.append(Record(name, reason=f"missing: {redact(join(folder, text))}, the text of {name}"))
        elif wanted:
            found.append(_sample(name, entry, sidecars, options, listed, trainer.embeddings(name)))
        elif is_shard(name):
            found.append(shard_job(name, entry, options))
        elif name in tables:
            found.append(tables[name])
        elif why := unread_archive(name):
            found.append(Record(name, reason=f"{redact(entry.location)}: {why}"))
    if not found and not claimed:
        kinds = "latents or shards" if options.latents else "videos, images, latents or shards"
        raise ClipfeedError(f"{redact(folder)}: no {kinds} among its {len(files):,} files")
    yield from search.chunks(found)


def _parquet_shards(files: dict[str, Entry], options: SourceOptions) -> dict[str, Found]:
    """Those of the Parquet files that have media inside, or cannot be read."""

    def find(name: str) -> Found | None:
        entry, errors = files[name], list[ClipfeedError]()
        try:
            with on_bad_sample(errors.append):
                return shard_job(name, entry, options) if holds_media(entry.location, options) else None
        except StorageError as error:
            snapshot.give_up()  # granting access changes no stamp
            return unavailable(error, entry.location)._replace(key=name)
        return Record(name, reason=str(errors[0]))

    found = map_in_order(find, files, (entry.location for entry in files.values()))
    return {name: item for name, item in zip(files, found, strict=True) if item}


def unlisted_folder(url: str) -> str | None:
    """The metadata file in a web folder whose server does not list its files."""
    with suppress(StorageError):
        if is_folder(url):
            return None
    names = [*sorted(_METADATA), "data/id_list.json", "videos.txt"]
    entries = stat_all(join(url, name) for name in names).values()
    return next((entry.location for entry in entries if isinstance(entry, Entry)), None)


def find_in_files(locations: list[str], options: SourceOptions) -> list[Found]:
    chosen = list(zip(short_names(locations), locations, strict=True))
    for location in locations if options.latents else ():
        if not is_latent(location):
            raise ClipfeedError(f"{redact(location)}: not a latent")
    spellings = [*SIDECAR_SUFFIXES, ".TXT", ".JSON", ".caption.txt"]
    beside = {
        split_suffix(name)[0] + ending: split_suffix(location)[0] + ending
        for name, location in chosen
        for ending in spellings
        if "?" not in location  # a signed address grants one file
    }
    entries = stat_all([*(location for _, location in chosen), *beside.values()])
    sidecars = sidecars_by_stem(
        {name: x for name, at in beside.items() if isinstance(x := entries[at], Entry)}
    )
    return [
        _sample(name, entry, sidecars, options)
        if isinstance(entry := entries[at], Entry)
        else entry._replace(key=name)
        for name, at in chosen
    ]


def _sample(
    name: str,
    entry: Entry,
    sidecars: dict[str, dict[str, Entry]],
    options: SourceOptions,
    listed: CaptionLists | None = None,
    embeddings: Entry | None = None,
) -> Found:
    captions = sidecars_of(caption_stems(name), sidecars) if sidecars else ()
    probe = probe_for(name, options.layout)
    job = file_job(name, entry, probe, embeddings, captions, options.texts, options.encoding)
    return job._replace(text=listed.find(name)) if listed and not captions else job


def _manifests(files: dict[str, Entry], search: Search) -> Iterator[tuple[str, str, Iterator[Chunk]]]:
    """For each outermost metadata file: its folder's prefix, its location and what it lists."""
    lowered = {name.lower() for name in files}
    candidates: dict[str, list[str]] = {}
    for name, entry in files.items():
        prefix, base = name[: name.rfind("/") + 1], base_name(name).lower()
        paired = base == "videos.txt" and any(prefix.lower() + other in lowered for other in PROMPT_LISTS)
        if (base in _METADATA and not holds_media(entry.location, search.options)) or paired:
            candidates.setdefault(prefix, []).append(entry.location)
    claimed: set[str] = set()
    ignored = []
    for prefix in sorted(candidates):
        if _owner(prefix, claimed) is not None:
            continue
        lists = {}
        for location in candidates[prefix]:
            try:
                lists[location] = find_in_manifest(location, search)
            except NotAManifest as error:
                if suffix(location) != ".json":  # a metadata.json often describes the dataset instead
                    raise
                if sample := _sample_named_in(location, prefix, files, search.options):
                    raise ClipfeedError(f"{error}. It names {sample}, so it may hold captions") from None
                ignored.append(error)
        if len(lists) > 1:
            raise ClipfeedError(
                f"{' and '.join(map(redact, lists))} each list the samples; give one of them as the source"
            )
        for location, items in lists.items():
            claimed.add(prefix)
            yield prefix, location, items
    if ignored:
        warn(f"{len(ignored)} metadata file(s) not used. The first: {ignored[0]}")


def _sample_named_in(
    location: str, prefix: str, files: Collection[str], options: SourceOptions
) -> str | None:
    strings = set(re.findall(r'"([^"]*)"', decode(snapshot.read_bytes(location), location, options.encoding)))
    for name in files:
        base = name.rpartition("/")[2]
        spellings = (name.removeprefix(prefix), base, split_suffix(base)[0])
        if name.startswith(prefix) and is_sample(name) and not strings.isdisjoint(spellings):
            return name
    return None


def _owner(name: str, prefixes: Collection[str]) -> str | None:
    """The prefix of the folder that holds `name`, at any depth."""
    ends = [0, *(i + 1 for i, letter in enumerate(name) if letter == "/")]
    return next((name[:end] for end in ends if name[:end] in prefixes), None)
