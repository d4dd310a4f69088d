"""Shards: tar and zip archives, and Parquet files with media inside, whose samples are read in place."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from clipfeed.errors import ClipfeedError, attempt
from clipfeed.formats.allowance import unpacking
from clipfeed.formats.archives import (
    AnyMember,
    check_member,
    list_archive,
    locate_member,
    unpacked_bytes,
    unread_archive,
)
from clipfeed.formats.blob import Blob
from clipfeed.records.probing import VIDEO, Probe, examine_sample, probe_for
from clipfeed.records.record import Record, Rejection, Result
from clipfeed.sources.base import Scan, Source, SourceBatch
from clipfeed.sources.captions import caption_stems, read_captions, sidecars_by_stem, sidecars_of
from clipfeed.sources.jobs import Found, ProbeJob
from clipfeed.sources.options import SourceOptions
from clipfeed.sources.signatures import shard_signature
from clipfeed.sources.suffixes import sample_suffixes
from clipfeed.storage.locations import Entry
from clipfeed.storage.names import is_hidden, split_first_dot, split_suffix
from clipfeed.storage.opening import open_source
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.paths import base_name, short_names, suffix
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import plain_path, redact

# Compressed ones count, so that they get a message and are not passed over.
_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".tar.lz4")
_PACKED_TABLE = re.compile(r"\.(csv|tsv|jsonl?|txt)\.\w+$", re.IGNORECASE)
_MEMBERS_AT_ONCE = 4  # of each remote shard; more gain little, since its listing cannot overlap
_SMALL = 256 << 10  # a member that costs little more to check than to probe
_THUMBNAILS = (".jpg", ".jpeg", ".png", ".webp")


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
            return shard_job(name, entry, scan.options)

        return scan.batches(list(map(find, short_names(self.locations), self.locations)))


def shard_job(key: str, shard: Entry, options: SourceOptions) -> ProbeJob:
    """For an archive, or a Parquet file that `holds_media`."""
    if suffix(shard.location) == ".parquet":
        from clipfeed.sources.parquet_shards import parquet_job  # Parquet's reader is slow to import

        return parquet_job(key, shard, options)
    inputs = options.latents, options.layout, options.texts, options.encoding
    return ProbeJob(key, shard_signature(shard, *inputs), partial(_examine_shard, *inputs), shard.location)


def holds_media(location: str, scan: Scan) -> bool:
    """Whether this is a Parquet file with the videos or images inside, and so a shard and no manifest."""
    if scan.options.latents or suffix(location) != ".parquet":
        return False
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
) -> Result:

    def examine() -> Record:
        place = locate_member(archive, member)
        source = place.within(archive)
        record = examine_sample(source, probe, verify, place)
        is_image = probe is VIDEO and record.num_frames == 1  # which has been read whole
        if verify or source.size <= _SMALL or is_image:
            check_member(source, member)
        text, extra = read_captions(map(partial(_sidecar, archive), sidecars), texts, encoding)
        return record._replace(text=text, extra=extra)

    with unpacking(unpacked_bytes(member)):
        record = attempt(examine)
    return _rejected(archive, member, str(record)) if isinstance(record, ClipfeedError) else record


def _sidecar(archive: ByteSource, member: AnyMember) -> tuple[ByteSource, str]:
    source = locate_member(archive, member).within(archive)
    check_member(source, member)
    return source, split_suffix(member.name)[1]


def _rejected(archive: ByteSource, member: AnyMember, message: str) -> Rejection:
    return Rejection(
        "unusable", message, Blob(file_size=archive.size, member=member.name, offset=member.offset)
    )


def _examine_shard(
    latents: bool, layout: str, texts: Sequence[str], encoding: str | None, location: str, verify: bool
) -> list[Result]:
    with open_source(location) as source:
        members, cut = list_archive(source, location, partial(_suspects, source.remote, latents))
        samples = list(_samples(members, latents))
        most_sidecars = max((len(sidecars) for _, sidecars, _ in samples), default=0)

        def refuse(member: AnyMember, why: str) -> Rejection:
            return _rejected(source, member, f"{source.name}/{member.name}: {why}")

        def examine(sample: tuple[AnyMember, list[AnyMember], bool]) -> Result:
            member, sidecars, replaced = sample
            if replaced:
                return refuse(member, "replaced by a later member of the same name")
            if cut and (len(sidecars) < most_sidecars or (not sidecars and member is samples[-1][0])):
                return refuse(member, "its caption may be lost, as the shard is truncated")
            return examine_member(
                source, member, probe_for(member.name, layout), verify, sidecars, texts, encoding
            )

        waits = source.remote and not verify
        records = list(overlapped(examine, samples, _MEMBERS_AT_ONCE) if waits else map(examine, samples))
    keys = {split_first_dot(member.name)[0] for member, _, _ in samples}  # `1.npy.gz` belongs to `1.mp4`
    inner = [
        refuse(member, why)
        for member in members
        if (why := unread_archive(member.name)) and split_first_dot(member.name)[0] not in keys
    ]
    if records:
        records = sorted([*records, *inner], key=lambda record: record.blob.offset)
    if cut or not records:
        kinds = "latents" if latents else "videos, images or latents"
        reason = cut or f"{source.name}: no {kinds} among its {len(members):,} files"
        reason += f". {inner[0].message}" if inner else ""
        records.append(Rejection("unusable", reason, Blob(offset=source.size)))
    return records


def _suspects(remote: bool, latents: bool, members: list[AnyMember]) -> list[AnyMember]:
    """Where a look costs a request, only those that will not be opened, or that share a name."""
    if not remote:
        return members
    uses = Counter(member.name for member in members)
    visible = [member for member in members if not is_hidden(member.name)]
    opened = {x.name for sample, sidecars, _ in _samples(visible, latents) for x in (sample, *sidecars)}
    return [member for member in members if member.name not in opened or uses[member.name] > 1]


def _samples(members: list[AnyMember], latents: bool) -> Iterator[tuple[AnyMember, list[AnyMember], bool]]:
    """Each sample in order of its bytes, with its sidecars and whether a later member replaces it."""
    latest = {member.name: member for member in members}
    suffixes = sample_suffixes(latest, latents)
    sidecars = sidecars_by_stem(latest)
    samples = [(member, *parts) for member in members if (parts := split_suffix(member.name))[1] in suffixes]
    stems = {stem for _, stem, _ in samples}
    videos = {stem for _, stem, ending in samples if ending not in _THUMBNAILS}
    for member, stem, ending in sorted(samples, key=lambda sample: (sample[0].offset, sample[0].name)):
        if ending in _THUMBNAILS and stem in videos:
            continue  # members that share a stem are one sample
        # WebDataset ends a key at the first dot: `1.video.mp4` goes with `1.txt`, unless `1.mp4` does.
        key = split_first_dot(stem)[0]
        candidates = caption_stems(member.name)
        if key not in stems:
            candidates[2:2] = key, f"{key}.caption"
        yield member, sidecars_of(candidates, sidecars), latest[member.name] is not member
