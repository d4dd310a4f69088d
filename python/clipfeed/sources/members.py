"""A manifest's files, looked up in the archives that its `root` names."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

from clipfeed.errors import ClipfeedError, StorageError, attempt
from clipfeed.formats.archives import AnyMember, list_archive, plain_name
from clipfeed.records.probing import Probe
from clipfeed.records.record import Rejection, Result
from clipfeed.sources.base import Scan
from clipfeed.sources.jobs import Found, ProbeJob, unavailable
from clipfeed.sources.shards import examine_member
from clipfeed.sources.signatures import member_signature
from clipfeed.sources.spellings import composed, folded
from clipfeed.storage.locations import Entry
from clipfeed.storage.opening import open_source
from clipfeed.storage.parallel import map_in_order
from clipfeed.storage.urls import redact

_NAMED = 3  # archives in one message


class ArchiveMembers:
    def __init__(self, root: str, wanted: Iterable[str], scan: Scan) -> None:
        """Lists the archives. `wanted` are all the manifest's paths; other members are not kept."""
        self._tree, self._encoding, self._archives = scan.tree, scan.options.encoding, list[Entry]()
        for entry in scan.tree.stat_all(scan.tree.expand(root)).values():
            if isinstance(entry, Rejection):
                raise ClipfeedError(entry.message)
            self._archives.append(entry)
        archives = self._archives = list(dict.fromkeys(self._archives))
        self._wanted = Counter(map(_base, set(map(_spelled, wanted))))
        self._folded = set(map(folded, self._wanted))
        self._by_base: dict[str, list[tuple[str, Entry, AnyMember]]] = {}
        self._faults: list[str] = []
        listings = map_in_order(self._list, archives, [archive.location for archive in archives])
        for archive, (members, fault) in zip(archives, listings, strict=True):
            self._faults += [fault] if fault else []
            for path, member in members.items():
                self._by_base.setdefault(folded(_base(path)), []).append((path, archive, member))
        if len(self._faults) == len(archives) > 0 and not self._by_base:
            raise ClipfeedError(self._faults[0])

    def job(self, key: str, written_path: str, probe: Probe) -> Found:
        """Matches the whole path inside an archive, or else its end, or else the base name."""
        path = _spelled(written_path)
        alike = self._by_base.get(folded(_base(path)), [])
        namesakes = [x for x in alike if _base(x[0]) == _base(path)] or [
            x
            for x in alike
            if _base(x[0]) not in self._wanted  # in another case, and no other row's
        ]
        by_path = (
            [x for x in namesakes if x[0] == path]
            or [x for x in namesakes if x[0].endswith(f"/{path}")]
            or [x for x in namesakes if folded(f"/{x[0]}").endswith(folded(f"/{path}"))]
        )
        if not (found := by_path or namesakes):
            where = _some([redact(archive.location) for archive in self._archives])
            unread = (
                f"; {len(self._faults)} could not be listed in full: {self._faults[0]}"
                if self._faults
                else ""
            )
            return Rejection("missing", f"missing: {written_path} is not in {where}{unread}", key=key)
        # If `cats/1.mp4` and `dogs/1.mp4` are listed, one `1.mp4` cannot be both.
        if len(found) > 1 or (not by_path and self._wanted[_base(path)] > 1):
            places = _some([f"{redact(archive.location)}/{member.name}" for _, archive, member in found])
            rivals = ", but other rows have that name too" if len(found) == 1 else ""
            return Rejection("ambiguous", f"ambiguous: {written_path} may be {places}{rivals}", key=key)
        _, archive, member = found[0]
        signature = member_signature(archive, member.name, probe.name)
        return ProbeJob(
            key, signature, partial(_examine, known_size(archive), member, probe), archive.location
        )

    def _list(self, archive: Entry) -> tuple[dict[str, AnyMember], str]:
        """Of members with one name, the last counts."""
        try:
            listed = attempt(self._members_of, archive)
        except StorageError as error:
            return {}, unavailable(error, archive.location).message
        if isinstance(listed, ClipfeedError):
            return {}, str(listed)
        members, cut = listed
        by_path = ((_spelled(member.name), member) for member in members)
        return {path: member for path, member in by_path if folded(_base(path)) in self._folded}, cut

    def _members_of(self, archive: Entry) -> tuple[list[AnyMember], str]:
        with self._tree.open(archive.location, known_size(archive)) as source:
            return list_archive(source, archive.location, self._encoding)


def _examine(size: int | None, member: AnyMember, probe: Probe, location: str, verify: bool) -> list[Result]:
    with open_source(location, size=size) as source:
        return [examine_member(source, member, probe, verify)]


def known_size(archive: Entry) -> int | None:
    return archive.size if archive.size > 0 else None


def _spelled(path: str) -> str:
    return composed(plain_name(path.replace("\\", "/")))


def _base(path: str) -> str:
    return path.rpartition("/")[2]


def _some(names: Sequence[str]) -> str:
    more = f" or {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return " or ".join(names[:_NAMED]) + more
