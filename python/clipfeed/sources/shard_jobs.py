"""The source that names shards. A shard is one job, which gives all its samples."""

from collections.abc import Iterator
from functools import partial

from clipfeed.formats.archives import (
    unread_archive,
)
from clipfeed.formats.blob import Blob
from clipfeed.records.record import Rejection
from clipfeed.sources.archive_samples import examine_archive
from clipfeed.sources.base import Scan, Source, SourceBatch
from clipfeed.sources.jobs import Found, ProbeJob
from clipfeed.sources.saved_tables import examine_data_file, is_data_file
from clipfeed.sources.shards import holds_media, is_archive, is_shard
from clipfeed.sources.signatures import parquet_signature, shard_signature
from clipfeed.storage.locations import Entry
from clipfeed.storage.paths import short_names, suffix
from clipfeed.storage.urls import redact


class Shards(Source):
    @classmethod
    def claims(cls, location: str, scan: Scan) -> bool:
        return is_archive(location) or holds_media(location, scan)

    def scan(self, scan: Scan) -> Iterator[SourceBatch]:
        entries = scan.tree.stat_all(self.locations)

        def find(name: str, location: str) -> Found:
            entry = entries[location]
            if isinstance(entry, Rejection):
                return entry.of(name)
            if not is_shard(location) and (why := unread_archive(name)):
                return Rejection("unusable", f"{redact(location)}: {why}", Blob(location), name)
            return shard_job(name, entry, scan)

        return scan.batches(list(map(find, short_names(self.locations), self.locations)))


def shard_job(key: str, shard: Entry, scan: Scan) -> ProbeJob:
    """For an archive, or a table that `holds_media`."""
    options, path_column = scan.options, scan.options.path_column or ""
    if suffix(shard.location) == ".parquet":
        from clipfeed.sources.parquet_shards import parquet_job  # Parquet's reader is slow to import

        return parquet_job(key, shard, options)
    if is_data_file(shard.location):
        signature = parquet_signature(shard, path_column, options.texts)
        return ProbeJob(
            key, signature, partial(examine_data_file, path_column, options.texts), shard.location
        )
    inputs = options.latents, options.layout, options.texts, options.encoding, path_column
    return ProbeJob(key, shard_signature(shard, *inputs), partial(examine_archive, scan), shard.location)
