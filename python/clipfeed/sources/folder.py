"""Folders, in which every media file is a sample, unless a metadata file above it lists the samples."""

from collections.abc import Iterator
from contextlib import suppress

from clipfeed.errors import ClipfeedError, StorageError, attempt
from clipfeed.formats.archives import unread_archive
from clipfeed.formats.blob import Blob
from clipfeed.records.arrow import PATHS, array_of, paths_in
from clipfeed.records.record import Code, Rejection
from clipfeed.sources.base import Scan, Source, SourceBatch
from clipfeed.sources.caption_lists import CaptionLists
from clipfeed.sources.captions import Sidecars
from clipfeed.sources.files import sample_job
from clipfeed.sources.jobs import Found, unavailable
from clipfeed.sources.metadata_files import METADATA, find_manifests, owner_of
from clipfeed.sources.saved_tables import is_data_file, misfits
from clipfeed.sources.shard_jobs import Shards, shard_job
from clipfeed.sources.shards import holds_media, is_archive, is_shard
from clipfeed.sources.suffixes import is_sample, sample_suffixes, unread_media
from clipfeed.sources.trainers import TrainerFiles, precomputed
from clipfeed.sources.tree import Tree
from clipfeed.storage.locations import Entry, is_folder
from clipfeed.storage.names import split_suffix
from clipfeed.storage.parallel import map_in_order
from clipfeed.storage.paths import short_names
from clipfeed.storage.urls import is_url, join, parent, redact


class Folders(Source):
    @classmethod
    def claims(cls, location: str, scan: Scan) -> bool:
        # Asking a server about each of thousands of shards would take long.
        is_named_as_file = is_sample(location) or is_archive(location)
        return not (is_url(location) and is_named_as_file) and scan.tree.is_folder(location)

    def scan(self, scan: Scan) -> Iterator[SourceBatch]:
        for folder in self.locations:
            yield from _scan_folder(folder, scan)


def unlisted_folder(url: str) -> str | None:
    """The metadata file in a web folder whose server does not list its files."""
    with suppress(StorageError):
        if is_folder(url):
            return None
    names = [*sorted(METADATA), "data/id_list.json", "videos.txt"]
    entries = Tree().stat_all(join(url, name) for name in names).values()
    return next((entry.location for entry in entries if isinstance(entry, Entry)), None)


def _scan_folder(folder: str, scan: Scan) -> Iterator[SourceBatch]:
    entries, latents = scan.tree.walk(folder), scan.options.latents
    files = dict(zip(short_names([entry.location for entry in entries], folder), entries, strict=True))
    if hidden := precomputed(folder, files, latents, scan.tree):
        yield from _scan_folder(hidden, scan)
        return
    manifests: dict[str, str] = {}  # by their folders' prefixes
    named: set[str] = set()
    for prefix, manifest, batches in find_manifests(files, scan, Shards):
        manifests[prefix] = manifest
        for batch in batches:
            named.update(location for name in PATHS for location in paths_in(batch.columns[name]) if location)
            keys = array_of("key", [prefix + key for key in batch.columns["key"].to_pylist()])
            yield batch._replace(columns=batch.columns | {"key": keys})
    found = list(_other_files(folder, files, manifests, named, scan))
    if not found and not manifests:
        kinds = "latents or shards" if latents else "videos, images, latents or shards"
        raise ClipfeedError(f"{redact(folder)}: no {kinds} among its {len(files):,} files")
    yield from scan.batches(found)


def _other_files(
    folder: str, files: dict[str, Entry], manifests: dict[str, str], named: set[str], scan: Scan
) -> Iterator[Found]:
    """Those that the manifests have not `named`."""
    options, trainer = scan.options, TrainerFiles(files)
    suffixes = sample_suffixes(named or files, options.latents)
    samples = [name for name in files if split_suffix(name)[1] in suffixes]
    sidecars, listed = Sidecars(files, samples, scan.doubt), CaptionLists(files, samples, scan)
    unsaved = {x.key: x for x in misfits(files, scan)}
    yield from unsaved.values()
    tabular = [x for x in files if x not in unsaved and (split_suffix(x)[1] == ".parquet" or is_data_file(x))]
    tables = _table_shards({x: files[x] for x in tabular if owner_of(x, manifests) is None}, scan)

    def reject(name: str, code: Code, message: str) -> Rejection:
        return Rejection(code, message, Blob(files[name].location), name)

    for name, entry in files.items():
        wanted = split_suffix(name)[1] in suffixes and name not in trainer.parts
        unread = "" if wanted or options.latents else unread_media(name)
        owner = owner_of(name, manifests) if manifests else None
        if owner is not None:
            is_named = entry.location in named or parent(entry.location) in named
            if not is_named and (wanted or unread or unread_archive(name)):
                yield reject(
                    name, "unlisted", f"{redact(entry.location)}: not listed in {redact(manifests[owner])}"
                )
        elif wanted and (text := trainer.lacks(name)):
            yield reject(name, "missing", f"missing: {redact(join(folder, text))}, the text of {name}")
        elif wanted:
            own = sidecars.of(name)
            texts = listed.find(name, [x.location for x in own])
            yield sample_job(name, entry, own, options, trainer.embeddings(name), texts)
        elif is_shard(name):
            yield shard_job(name, entry, scan)
        elif name in tables:
            yield tables[name]
        elif why := unread or unread_archive(name):
            yield reject(name, "unusable", f"{redact(entry.location)}: {why}")


def _table_shards(files: dict[str, Entry], scan: Scan) -> dict[str, Found]:
    """Those of the Parquet and Arrow files that have media inside, or cannot be read."""

    def find(name: str) -> Found | None:
        entry = files[name]
        try:
            holds = attempt(holds_media, entry.location, scan)
        except StorageError as error:
            return unavailable(error, entry.location).of(name)
        if isinstance(holds, ClipfeedError):
            return Rejection("unusable", str(holds), Blob(entry.location), name)
        return shard_job(name, entry, scan) if holds else None

    found = map_in_order(find, files, (entry.location for entry in files.values()))
    return {name: item for name, item in zip(files, found, strict=True) if item}
