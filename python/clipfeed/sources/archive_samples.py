"""The samples of a tar or zip archive: those that its metadata files list, and else every video or image."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from clipfeed.errors import attempt
from clipfeed.formats.archives import AnyMember, list_archive, unread_archive
from clipfeed.formats.blob import Blob
from clipfeed.records import extras
from clipfeed.records.probing import probe_for
from clipfeed.records.record import Code, Record, Rejection, Result
from clipfeed.sources.archive_tree import ArchiveTree
from clipfeed.sources.base import Scan, SourceBatch, as_job
from clipfeed.sources.caption_lists import CaptionLists
from clipfeed.sources.captions import Sidecars, caption_stems
from clipfeed.sources.jobs import Found
from clipfeed.sources.metadata_files import find_manifests, owner_of
from clipfeed.sources.shards import examine_member, holds_media
from clipfeed.sources.suffixes import (
    IMAGE_SUFFIXES,
    UNREAD_PICTURES,
    sample_suffixes,
    unread_media,
)
from clipfeed.sources.tables.columns import NotAManifest
from clipfeed.storage.names import is_hidden, split_first_dot, split_suffix
from clipfeed.storage.opening import open_source
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.source import ByteSource

_MEMBERS_AT_ONCE = 4  # of each remote shard; more gain little, since its listing cannot overlap
_THUMBNAILS = (".jpg", ".jpeg", ".png", ".webp")


def examine_archive(scan: Scan, location: str, verify: bool) -> list[Result]:
    options = scan.options
    with open_source(location) as source:
        suspects = partial(_suspects, source.remote, options.latents)
        members, cut = list_archive(source, location, options.encoding, suspects)
        archive = _Archive(source, location, members, scan, verify)
        listed, found, unread = archive.listed(), archive.found(bool(cut)), archive.unread()
    has_samples = listed or found or any(unread_media(x.blob.member) for x in unread)
    results = listed + sorted(found + unread, key=lambda result: result.blob.offset) if has_samples else []
    if cut or not results:
        kinds = "latents" if options.latents else "videos, images or latents"
        reason = cut or f"{source.name}: no {kinds} among its {len(members):,} files"
        reason += f". {unread[0].message}" if unread else ""
        results.append(Rejection("unusable", reason, Blob(offset=source.size)))
    return results


class _Archive:
    def __init__(
        self, source: ByteSource, location: str, members: list[AnyMember], scan: Scan, verify: bool
    ) -> None:
        self._source, self._members, self._verify = source, members, verify
        self._tree, self._options = ArchiveTree(source, location, members), scan.options
        self._scan = replace(
            scan,
            options=replace(scan.options, root=None),
            tree=self._tree,
            new_spool=list,
            expect=lambda _: None,
            share=slice(None),
        )
        self._samples = _samples(members, scan.options.latents)
        self._stems = {split_suffix(member.name)[0] for member in self._samples}
        self._files = {
            name: entry
            for name, entry in self._tree.files.items()
            if not name.endswith(".json") or name[:-5] not in self._stems  # which is a sample's caption
        }
        self._manifests: dict[str, str] = {}  # by their folders' prefixes
        self._named: set[str] = set()
        self._unused: list[Rejection] = []  # lists that name no samples

    def listed(self) -> list[Result]:
        """The rows of its metadata files. Call it first."""
        rows: list[tuple[str, Found, dict[str, Any]]] = []
        for prefix, manifest, batches in find_manifests(self._files, self._scan, None, self._pass_by):
            self._manifests[prefix] = manifest
            rows += ((prefix, *row) for batch in batches for row in _rows(batch))
        return self._each(lambda row: self._examine_row(*row), rows)

    def found(self, is_cut: bool) -> list[Result]:
        """The samples that no metadata file names."""
        latest = {member.name: member for member in self._members}
        samples = [member for member in self._samples if member.name not in self._named]
        names = [member.name for member in samples]
        sidecars = Sidecars(latest, names, self._scan.doubt, self._caption_stems)
        lists = CaptionLists(self._files, names, self._scan, self._pass_by)
        captions = [(member, sidecars.of(member.name)) for member in samples]
        most_sidecars = max((len(own) for _, own in captions), default=0)

        def examine(sample: tuple[AnyMember, list[AnyMember], list[str]]) -> Result:
            member, own, listed = sample
            if self._manifests and (owner := owner_of(member.name, self._manifests)) is not None:
                return self._refuse(member, f"not listed in {self._manifests[owner]}", "unlisted")
            if latest[member.name] is not member:
                return self._refuse(member, "replaced by a later member of the same name")
            if is_cut and not listed and (len(own) < most_sidecars or (not own and member is samples[-1])):
                return self._refuse(member, "its caption may be lost, as the shard is truncated")
            return self._examine(member, own, listed)

        work = [(member, own, lists.find(member.name, [x.name for x in own])) for member, own in captions]
        return self._each(examine, work)

    def unread(self) -> list[Rejection]:
        """The members that may be or hold samples, and are not read. Call it last."""
        names = [member.name for member in self._samples]
        keys = {split_first_dot(name)[0] for name in names}
        videos = {split_first_dot(name)[0] for name in names if split_suffix(name)[1] not in IMAGE_SUFFIXES}
        reasons = (
            (member, self._why_unread(member.name, keys, videos))
            for member in self._members
            if member.name not in self._named
        )
        return [self._refuse(member, why) for member, why in reasons if why] + self._unused

    def _why_unread(self, name: str, keys: Collection[str], videos: Collection[str]) -> str:
        """`1.npy.gz` and `1.depth.exr` are parts of the sample `1.mp4`."""
        key, ending = split_first_dot(name)[0], split_suffix(name)[1]
        if why := unread_media(name):
            return "" if self._options.latents or (ending in UNREAD_PICTURES and key in videos) else why
        if key in keys:
            return ""
        if attempt(holds_media, self._tree.files[name].location, self._scan) is True:
            return "a table with media inside, which is not read from an archive; unpack it first"
        return unread_archive(name)

    def _examine_row(self, prefix: str, found: Found, cells: dict[str, Any]) -> Result:
        job = as_job(found)
        member = self._tree.member(job.location)
        if member is None or isinstance(found, Rejection):
            missing = Rejection("missing", f"missing: {job.key} is not in {self._source.name}")
            rejection = found if isinstance(found, Rejection) else missing
            self._named.update([member.name] if member else [])
            return rejection._replace(blob=Blob(member=prefix + job.key), may_pass=False)
        self._named.add(member.name)
        if job.embeddings:
            return self._refuse(member, "embeddings are not read from archives; unpack them")
        result = self._examine(member)
        return result._replace(**cells) if isinstance(result, Record) else result

    def _examine(
        self, member: AnyMember, sidecars: Sequence[AnyMember] = (), listed: Sequence[str] = ()
    ) -> Result:
        options, probe = self._options, probe_for(member.name, self._options.layout)
        return examine_member(
            self._source, member, probe, self._verify, sidecars, options.texts, options.encoding, listed
        )

    def _caption_stems(self, name: str) -> list[str]:
        """WebDataset ends a key at the first dot: `1.video.mp4` goes with `1.txt`, unless `1.mp4` does."""
        key, stems = split_first_dot(name)[0], caption_stems(name)
        return stems if key in self._stems else [*stems[:2], key, f"{key}.caption", *stems[2:]]

    def _pass_by(self, location: str, error: NotAManifest) -> None:
        """Nobody can move such a file out of the way, so it does not cost the archive its samples."""
        member = self._tree.member(location)
        assert member
        self._unused.append(self._refuse(member, "")._replace(message=str(error)))

    def _refuse(self, member: AnyMember, why: str, code: Code = "unusable") -> Rejection:
        blob = Blob(file_size=self._source.size, member=member.name, offset=member.offset)
        return Rejection(code, f"{self._source.name}/{member.name}: {why}", blob)

    def _each(self, examine: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        waits = self._source.remote and not self._verify
        return list(overlapped(examine, items, _MEMBERS_AT_ONCE) if waits else map(examine, items))


def _rows(batch: SourceBatch) -> Iterator[tuple[Found, dict[str, Any]]]:
    """Each row's job, and the fields of its record that the manifest gives."""
    columns = {name: extras.values_of(x) for name, x in extras.among(batch.columns).items()}
    assert batch.found is not None
    for i, text in enumerate(batch.columns["text"].to_pylist()):
        yield batch.found[i], {"text": text or "", "extra": {name: x[i] for name, x in columns.items()}}


def _suspects(remote: bool, latents: bool, members: list[AnyMember]) -> list[AnyMember]:
    """Where a look costs a request, only those that will not be opened, or that share a name."""
    if not remote:
        return members
    uses = Counter(member.name for member in members)
    names = [x.name for x in _samples([x for x in members if not is_hidden(x.name)], latents)]
    sidecars = Sidecars({name: name for name in uses}, names, lambda _: None)
    opened = {x for name in names for x in (name, *sidecars.of(name))}
    return [member for member in members if member.name not in opened or uses[member.name] > 1]


def _samples(members: list[AnyMember], latents: bool) -> list[AnyMember]:
    """In order of their bytes. Members that share a stem are one sample, so a thumbnail is none."""
    suffixes = sample_suffixes((member.name for member in members), latents)
    samples = [(member, *parts) for member in members if (parts := split_suffix(member.name))[1] in suffixes]
    videos = {stem for _, stem, ending in samples if ending not in _THUMBNAILS}
    kept = (member for member, stem, ending in samples if ending not in _THUMBNAILS or stem not in videos)
    return sorted(kept, key=lambda member: (member.offset, member.name))
