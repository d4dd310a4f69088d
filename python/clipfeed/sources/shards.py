"""Shards: tar and zip archives, and tables with media inside, whose samples are read in place."""

import re
from collections.abc import Sequence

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
from clipfeed.sources.base import Scan
from clipfeed.sources.captions import read_captions
from clipfeed.sources.saved_tables import has_media, is_data_file
from clipfeed.storage.names import split_suffix
from clipfeed.storage.paths import base_name, suffix
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import plain_path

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
        is_image = probe == VIDEO and record.num_frames == 1  # which has been read whole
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
