"""Shards: tar and zip archives, and tables with media inside, whose samples are read in place."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from clipfeed.errors import ClipfeedError, attempt
from clipfeed.formats.allowance import unpacking
from clipfeed.formats.archives import (
    AnyMember,
    check_member,
    locate_member,
    open_member,
    unpacked_bytes,
    unread_archive,
)
from clipfeed.formats.blob import Blob
from clipfeed.records.probing import VIDEO, Probe, examine_sample
from clipfeed.records.record import Record, Rejection, Result
from clipfeed.sources.base import Scan, Source, SourceBatch
from clipfeed.sources.captions import read_captions
from clipfeed.sources.jobs import Found, ProbeJob
from clipfeed.sources.saved_tables import examine_data_file, has_media, is_data_file
from clipfeed.sources.signatures import parquet_signature, shard_signature
from clipfeed.storage.locations import Entry
from clipfeed.storage.names import split_suffix
from clipfeed.storage.paths import base_name, short_names, suffix
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import plain_path, redact

# Compressed ones count, so that they get a message and are not passed over.
_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".tar.lz4")
_PACKED_TABLE = re.compile(r"\.(csv|tsv|jsonl?|txt)\.\w+$", re.IGNORECASE)
_SMALL = 256 << 10  # a member that costs little more to check than to probe


def is_shard(location: str) -> bool:
    """Also of a pattern such as `{a.tar,b.zip}`."""
    return plain_path(location).rstrip().rstrip("}").lower().endswith(_ENDINGS)


def is_archive(location: str) -> bool:
    """One that cannot be read in place is rejected later. A compressed manifest is refused as one."""
    name = base_name(location)
    return is_shard(location) or bool(unread_archive(name) and not _PACKED_TABLE.search(name))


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
    from clipfeed.sources.archive_samples import examine_archive  # it reads manifests, which may name shards

    inputs = options.latents, options.layout, options.texts, options.encoding, path_column
    return ProbeJob(key, shard_signature(shard, *inputs), partial(examine_archive, scan), shard.location)


def holds_media(location: str, scan: Scan) -> bool:
    """Whether this is a table with the videos or images inside, and so a shard and no manifest."""
    if scan.options.latents:
        return False
    if suffix(location) != ".parquet":
        return is_data_file(location) and has_media(location, scan)
    from clipfeed.sources.media_column import has_media_column

    return has_media_column(location, scan)


def examine_member(
    archive: ByteSource,
    member: AnyMember,
    probe: Probe,
    verify: bool,
    sidecars: Sequence[AnyMember] = (),
    texts: Sequence[str] = (),
    encoding: str | None = None,
    listed: Sequence[str] = (),
) -> Result:
    def examine() -> Record:
        place = locate_member(archive, member)
        source = place.within(archive)
        record = examine_sample(source, probe, verify, place)
        is_image = probe is VIDEO and record.num_frames == 1  # which has been read whole
        if verify or source.size <= _SMALL or is_image:
            check_member(source, member)
        opened = ((open_member(archive, x), split_suffix(x.name)[1]) for x in sidecars)
        text, extra = read_captions(opened, texts, encoding, listed)
        return record._replace(text=text, extra=extra)

    with unpacking(unpacked_bytes(member)):
        record = attempt(examine)
    if isinstance(record, ClipfeedError):
        blob = Blob(file_size=archive.size, member=member.name, offset=member.offset)
        return Rejection("unusable", str(record), blob)
    return record
