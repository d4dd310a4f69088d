"""Partners that are files, or folders of frames."""

from collections.abc import Sequence
from typing import NamedTuple

from clipfeed.errors import StorageError
from clipfeed.index import snapshot
from clipfeed.index.discovery.files import stat_all
from clipfeed.index.discovery.frame_folders import frames_job
from clipfeed.index.jobs import Found, unavailable
from clipfeed.index.partners.patterns import Listing, Wanted, why_not_one
from clipfeed.index.paths import absolute, base_name, short_names, suffix
from clipfeed.index.probing import VIDEO, Probe, file_job
from clipfeed.index.record import Record
from clipfeed.media.containers import MEDIA_SUFFIXES
from clipfeed.storage.locations import Entry, is_folder
from clipfeed.storage.urls import is_remote, join, parent, redact


class Sought(NamedTuple):
    video: Record
    folder: str
    wanted: Wanted

    @property
    def location(self) -> str:
        """With a wildcard, only its folder counts."""
        return absolute(join(self.folder, self.wanted.path + "_" * bool(self.wanted.rest)))


class FolderSearch:
    def __init__(self, probe: Probe, texts: Sequence[str]) -> None:
        """With the index's own `texts`, a file that it has probed as a sample is not opened again."""
        self._probe, self._texts = probe, texts
        self._listings: dict[str, Listing[Entry] | str] = {}

    def jobs(self, sought: Sequence[Sought]) -> list[Found]:
        places = [each.location for each in sought]
        entries = stat_all(at for at, each in zip(places, sought, strict=True) if not each.wanted.rest)
        return [self._job(each, at, entries) for at, each in zip(places, sought, strict=True)]

    def _job(self, sought: Sought, location: str, entries: dict[str, Entry | Record]) -> Found:
        video, _, wanted = sought
        if wanted.rest:
            entry = self._match(video, parent(location), wanted._replace(path=wanted.path.rpartition("/")[2]))
        else:
            entry = entries[location]
            may_be_folder = self._probe is VIDEO and suffix(location) not in MEDIA_SUFFIXES
            if may_be_folder and (frames := frames_job(video.key, location, video.fps or None)):
                return frames
        if isinstance(entry, Record):
            return entry._replace(key=video.key)
        return file_job(video.key, entry, self._probe, None, (), self._texts)

    def _match(self, video: Record, folder: str, wanted: Wanted) -> Entry | Record:
        if folder not in self._listings:
            self._listings[folder] = _list(folder)
        listing, place = self._listings[folder], f"{redact(folder).rstrip('/')}/{wanted}"
        if isinstance(listing, str):
            return Record(reason=f"missing: {place}: {listing}")
        own = listing.get(base_name(video.location)) if parent(absolute(video.location)) == folder else None
        found = listing.matches(wanted, self._probe.suffixes, own)
        return found.popitem()[1] if len(found) == 1 else Record(reason=why_not_one(place, found))


def _list(folder: str) -> Listing[Entry] | str:
    """Or why it cannot be listed."""
    try:
        if is_folder(folder):
            entries = snapshot.walk(folder)
            names = short_names([entry.location for entry in entries], folder)
            return Listing(
                {name: entry for name, entry in zip(names, entries, strict=True) if "/" not in name}
            )
    except StorageError as error:
        snapshot.give_up()  # granting access changes no stamp
        return unavailable(error, folder).reason
    snapshot.give_up()
    return "no such folder" + ", or its server lists no files, so that * finds none" * is_remote(folder)
