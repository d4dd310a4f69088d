"""WebDataset shards: tar files whose members are read in place."""

from collections.abc import Iterator, Sequence
from functools import partial

from clipfeed.errors import ClipfeedError, on_bad_sample
from clipfeed.index.discovery.files import (
    caption_stems,
    sample_suffixes,
    sidecars_by_stem,
    sidecars_of,
    stat_all,
)
from clipfeed.index.jobs import Found, Job
from clipfeed.index.options import SourceOptions
from clipfeed.index.paths import short_names
from clipfeed.index.probing import examine_sample, layout_for
from clipfeed.index.record import Record
from clipfeed.index.signatures import shard_signature
from clipfeed.index.tables.captions import read_captions
from clipfeed.storage.locations import Entry
from clipfeed.storage.names import is_hidden, split_first_dot, split_suffix
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.source import ByteSource, Part, open_source
from clipfeed.storage.tar import Member, TruncatedTar, list_members
from clipfeed.storage.urls import plain_path

# Compressed ones count, so that they get a message and are not passed over.
_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".tar.lz4")
_MEMBERS_AT_ONCE = 4  # of each remote shard; more gain little, since its listing cannot overlap
_THUMBNAILS = (".jpg", ".jpeg", ".png", ".webp")


def is_shard(location: str) -> bool:
    return plain_path(location).rstrip().lower().endswith(_ENDINGS)


def find_in_shards(locations: Sequence[str], options: SourceOptions) -> list[Found]:
    entries = stat_all(locations)
    return [
        shard_job(name, entry, options)
        if isinstance(entry := entries[at], Entry)
        else entry._replace(key=name)
        for name, at in zip(short_names(locations), locations, strict=True)
    ]


def shard_job(key: str, shard: Entry, options: SourceOptions) -> Job:
    inputs = shard, options.latents, options.layout, options.texts
    return Job(key, shard_signature(*inputs), partial(_examine_shard, *inputs), shard.location)


def _examine_shard(
    shard: Entry, latents: bool, layout: str, texts: Sequence[str], verify: bool
) -> list[Record]:
    with open_source(shard.location) as source:
        cut = ""
        try:
            members = list_members(source)
        except TruncatedTar as error:
            members, cut = error.members, str(error)
        samples = list(_samples(members, latents))
        most_sidecars = max((len(sidecars) for _, sidecars, _ in samples), default=0)

        def examine(sample: tuple[Member, list[Member], bool]) -> Record:
            member, sidecars, replaced = sample
            records: list[Record] = []
            part = _part(source, member)
            with on_bad_sample(lambda error: records.append(Record(reason=str(error)))):
                if replaced:
                    raise ClipfeedError(f"{part.name}: replaced by a later member of the same name")
                if cut and (len(sidecars) < most_sidecars or (not sidecars and member is samples[-1][0])):
                    raise ClipfeedError(f"{part.name}: its caption may be lost, as the shard is truncated")
                record = examine_sample(part, layout_for(member.name, layout), verify)
                text, extra = read_captions(
                    ((_part(source, x), split_suffix(x.name)[1]) for x in sidecars), texts
                )
                records.append(record._replace(text=text, extra=extra))
            return records[-1]._replace(
                location=shard.location, file_size=source.size, member=member.name, offset=member.offset
            )

        waits = source.remote and not verify
        records = list(overlapped(examine, samples, _MEMBERS_AT_ONCE) if waits else map(examine, samples))
    if cut or not records:
        kinds = "latents" if latents else "videos, images or latents"
        reason = cut or f"{source.name}: no {kinds} among its {len(members):,} files"
        records.append(Record(offset=source.size, reason=reason))
    return records


def _part(shard: ByteSource, member: Member) -> Part:
    return Part(shard, member.offset, member.size, f"{shard.name}/{member.name}")


def _samples(members: list[Member], latents: bool) -> Iterator[tuple[Member, list[Member], bool]]:
    """Each sample in order of its bytes, with its sidecars and whether a later member replaces it."""
    members = [member._replace(name=_plain(member.name)) for member in members]
    members = [member for member in members if not is_hidden(member.name)]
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


def _plain(name: str) -> str:
    return "/".join(part for part in name.split("/") if part not in ("", "."))
