"""Partners in the archive that holds their video. It is listed only if some job has no result yet."""

import posixpath
import threading
from collections.abc import Sequence
from functools import partial

from clipfeed.formats.archives import AnyMember, list_archive
from clipfeed.media.containers import MEDIA_SUFFIXES
from clipfeed.records.probing import Probe
from clipfeed.records.record import Record, Result
from clipfeed.sources.jobs import ProbeJob
from clipfeed.sources.members import known_size
from clipfeed.sources.metadata_files import METADATA, owner_of
from clipfeed.sources.pairing.patterns import Listing, Wanted, why_not_one
from clipfeed.sources.shards import examine_member
from clipfeed.sources.signatures import partner_signature
from clipfeed.sources.suffixes import IMAGE_SUFFIXES
from clipfeed.storage.locations import Entry
from clipfeed.storage.names import split_first_dot
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import ByteSource

_VIDEOS = MEDIA_SUFFIXES - IMAGE_SUFFIXES


class ArchiveSearch:
    def __init__(self, archive: Entry, probe: Probe, encoding: str | None) -> None:
        self._archive, self._probe, self._encoding = archive, probe, encoding
        self._manifests: set[str] = set()  # the prefixes of the folders that have a metadata file
        self._lock = threading.Lock()
        self._listing: Listing[AnyMember] | None = None

    def job(self, video: Record, wanted: Sequence[Wanted], cell: str = "") -> ProbeJob:
        """A second `wanted` is by WebDataset's key. A path in a `cell` starts at its metadata file."""
        signature = partner_signature(
            self._archive, video.blob.member, [*map(str, wanted), *filter(None, [cell])], self._probe.name
        )
        return ProbeJob(
            video.key,
            signature,
            partial(self._examine, video.blob.member, wanted, cell),
            self._archive.location,
            is_portable=False,
        )

    def _examine(
        self, own: str, wanted: Sequence[Wanted], cell: str, location: str, verify: bool
    ) -> list[Result]:
        with open_source(location, size=known_size(self._archive)) as source:
            listing = self._list(source)
            if cell and (folder := owner_of(own, self._manifests)) is not None:
                wanted = [Wanted(posixpath.normpath(folder + cell)), *wanted]
            found = listing.matches(wanted[0], self._probe.suffixes, listing.get(own))
            # `1.video.mp4` goes with `1.mask.png`, unless `1.mp4` does.
            key = Wanted(split_first_dot(own)[0] + ".", "*")
            if not found and (cell or not listing.matches(key, [_VIDEOS], None)):
                found = listing.matches(wanted[-1], self._probe.suffixes, listing.get(own))
            if len(found) != 1:
                return [why_not_one(f"{source.name}/{wanted[0]}", found)]
            return [examine_member(source, found.popitem()[1], self._probe, verify)]

    def _list(self, source: ByteSource) -> Listing[AnyMember]:
        with self._lock:
            if self._listing is None:
                members, _ = list_archive(
                    source, self._archive.location, self._encoding
                )  # the index reports a cut
                parts = (member.name.rpartition("/") for member in members)
                self._manifests = {
                    folder + slash for folder, slash, base in parts if base.lower() in METADATA
                }
                self._listing = Listing({member.name: member for member in members})
            return self._listing
