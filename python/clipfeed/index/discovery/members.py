"""A manifest's files, looked up in the archives that its `root` names."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial

from clipfeed.errors import ClipfeedError, StorageError, on_bad_sample
from clipfeed.formats.archives import AnyMember, list_archive, plain_name
from clipfeed.index import snapshot
from clipfeed.index.discovery.files import stat_all
from clipfeed.index.discovery.shards import examine_member
from clipfeed.index.jobs import Found, Job, unavailable
from clipfeed.index.parallel import map_in_order
from clipfeed.index.probing import Probe
from clipfeed.index.record import Record
from clipfeed.index.signatures import member_signature
from clipfeed.storage.locations import Entry
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import redact

_NAMED = 3  # archives in one message


class ArchiveMembers:
    @classmethod
    def named_by(cls, root: str, wanted: Iterable[str]) -> "ArchiveMembers":
        entries = stat_all(snapshot.expand(root)).values()
        for entry in entries:
            if isinstance(entry, Record):
                raise ClipfeedError(entry.reason)
        return cls([entry for entry in entries if isinstance(entry, Entry)], wanted)

    def __init__(self, archives: Sequence[Entry], wanted: Iterable[str]) -> None:
        """Lists the archives. `wanted` are all the manifest's paths; other members are not kept."""
        self._archives = archives = list(dict.fromkeys(archives))
        self._wanted = Counter(map(_base, set(map(_spelled, wanted))))
        self._by_base: dict[str, list[tuple[str, Entry, AnyMember]]] = {}
        self._faults: list[str] = []
        listings = map_in_order(self._list, archives, [archive.location for archive in archives])
        for archive, (members, fault) in zip(archives, listings, strict=True):
            self._faults += [fault] if fault else []
            for path, member in members.items():
                self._by_base.setdefault(_base(path), []).append((path, archive, member))
        if len(self._faults) == len(archives) > 0 and not self._by_base:
            raise ClipfeedError(self._faults[0])

    def job(self, key: str, written_path: str, probe: Probe) -> Found:
        """Matches the whole path inside an archive, or else its end, or else the base name."""
        path = _spelled(written_path)
        namesakes = self._by_base.get(_base(path), [])
        by_path = [x for x in namesakes if x[0] == path] or [
            x for x in namesakes if x[0].endswith(f"/{path}")
        ]
        if not (found := by_path or namesakes):
            where = _some([redact(archive.location) for archive in self._archives])
            unread = (
                f"; {len(self._faults)} could not be listed in full: {self._faults[0]}"
                if self._faults
                else ""
            )
            return Record(key, reason=f"missing: {written_path} is not in {where}{unread}")
        # If `cats/1.mp4` and `dogs/1.mp4` are listed, one `1.mp4` cannot be both.
        if len(found) > 1 or (not by_path and self._wanted[_base(path)] > 1):
            places = _some([f"{redact(archive.location)}/{member.name}" for _, archive, member in found])
            rivals = ", but other rows have that name too" if len(found) == 1 else ""
            return Record(key, reason=f"ambiguous: {written_path} may be {places}{rivals}")
        _, archive, member = found[0]
        signature = member_signature(archive, member.name, probe.name)
        return Job(key, signature, partial(_examine, archive, member, probe), archive.location)

    def _list(self, archive: Entry) -> tuple[dict[str, AnyMember], str]:
        """Of members with one name, the last counts."""
        errors: list[ClipfeedError] = []
        try:
            with on_bad_sample(errors.append), open_archive(archive) as source:
                members, cut = list_archive(source, archive.location)
                return {at: x for x in members if _base(at := _spelled(x.name)) in self._wanted}, cut
        except StorageError as error:
            snapshot.give_up()  # granting access changes no stamp
            return {}, unavailable(error, archive.location).reason
        return {}, str(errors[0])


def _examine(archive: Entry, member: AnyMember, probe: Probe, verify: bool) -> list[Record]:
    with open_archive(archive) as source:
        record = examine_member(source, member, probe, verify)
    return [record._replace(location=archive.location)]


def open_archive(archive: Entry) -> AbstractContextManager[ByteSource]:
    return open_source(archive.location, size=archive.size if archive.size > 0 else None)


def _spelled(path: str) -> str:
    return unicodedata.normalize("NFC", plain_name(path.replace("\\", "/")))


def _base(path: str) -> str:
    return path.rpartition("/")[2]


def _some(names: Sequence[str]) -> str:
    more = f" or {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return " or ".join(names[:_NAMED]) + more
