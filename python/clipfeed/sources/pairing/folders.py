"""Partners that are files, or folders of frames."""

from collections.abc import Sequence
from typing import NamedTuple

from clipfeed.errors import StorageError
from clipfeed.media.containers import MEDIA_SUFFIXES
from clipfeed.records.probing import VIDEO, Probe
from clipfeed.records.record import Record, Rejection
from clipfeed.sources.base import Scan
from clipfeed.sources.files import file_job
from clipfeed.sources.frame_folders import frames_job
from clipfeed.sources.jobs import Found, unavailable
from clipfeed.sources.pairing.patterns import Listing, Wanted, why_not_one
from clipfeed.sources.tree import Tree
from clipfeed.storage.locations import Entry
from clipfeed.storage.paths import absolute, base_name, short_names, suffix
from clipfeed.storage.urls import is_remote, join, parent, redact


class Sought(NamedTuple):
    video: Record
    folder: str
    wanted: Wanted

    @property
    def location(self) -> str:
        """With a wildcard, only its folder counts."""
        return absolute(join(self.folder, f"{self.wanted.path}_" if self.wanted.rest else self.wanted.path))


class FolderSearch:
    def __init__(self, probe: Probe, scan: Scan) -> None:
        """With the index's own `texts`, a file that it has probed as a sample is not opened again."""
        self._probe, self._texts, self._tree = probe, scan.options.texts, scan.tree
        self._listings: dict[str, Listing[Entry] | Rejection] = {}

    def jobs(self, sought: Sequence[Sought]) -> list[Found]:
        places = [each.location for each in sought]
        entries = self._tree.stat_all(
            at for at, each in zip(places, sought, strict=True) if not each.wanted.rest
        )
        return [self._job(each, at, entries) for at, each in zip(places, sought, strict=True)]

    def _job(self, sought: Sought, location: str, entries: dict[str, Entry | Rejection]) -> Found:
        video, _, wanted = sought
        if wanted.rest:
            entry = self._match(video, parent(location), wanted._replace(path=wanted.path.rpartition("/")[2]))
        else:
            entry = entries[location]
            may_be_folder = self._probe is VIDEO and suffix(location) not in MEDIA_SUFFIXES
            if may_be_folder and (frames := frames_job(video.key, location, video.fps or None, self._tree)):
                return frames
        if isinstance(entry, Rejection):
            return entry.of(video.key)
        return file_job(video.key, entry, self._probe, None, (), self._texts)

    def _match(self, video: Record, folder: str, wanted: Wanted) -> Entry | Rejection:
        if folder not in self._listings:
            self._listings[folder] = _list(folder, self._tree)
        listing, place = self._listings[folder], f"{redact(folder).rstrip('/')}/{wanted}"
        if isinstance(listing, Rejection):
            return Rejection(listing.code, f"missing: {place}: {listing.message}")
        own = (
            listing.get(base_name(video.blob.location))
            if parent(absolute(video.blob.location)) == folder
            else None
        )
        found = listing.matches(wanted, self._probe.suffixes, own)
        return found.popitem()[1] if len(found) == 1 else why_not_one(place, found)


def _list(folder: str, tree: Tree) -> Listing[Entry] | Rejection:
    try:
        if not tree.is_folder(folder):
            or_else = ", or its server lists no files, so that * finds none" if is_remote(folder) else ""
            return Rejection("missing", f"no such folder{or_else}")
        entries = tree.walk(folder)
    except StorageError as error:
        return unavailable(error, folder)
    names = short_names([entry.location for entry in entries], folder)
    return Listing({name: entry for name, entry in zip(names, entries, strict=True) if "/" not in name})
