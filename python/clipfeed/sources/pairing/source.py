"""From each sample of an index to the job that probes its partner."""

import itertools
import posixpath
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from clipfeed.errors import printable
from clipfeed.formats.blob import Blob
from clipfeed.records import extras
from clipfeed.records.arrow import BATCH_ROWS, blanks, from_numpy
from clipfeed.records.probing import AUDIO, Probe
from clipfeed.records.record import Record, Rejection
from clipfeed.sources.base import Scan, Source, SourceBatch
from clipfeed.sources.jobs import Found
from clipfeed.sources.members import ArchiveMembers
from clipfeed.sources.pairing.archives import ArchiveSearch
from clipfeed.sources.pairing.folders import FolderSearch, Sought
from clipfeed.sources.pairing.patterns import Wanted
from clipfeed.sources.rows import is_absolute
from clipfeed.sources.saved_tables import is_data_file
from clipfeed.sources.shards import is_shard
from clipfeed.sources.tables.columns import column_name, extra_name
from clipfeed.sources.tables.roles import tidy_path
from clipfeed.storage.locations import Entry
from clipfeed.storage.names import split_first_dot, split_suffix
from clipfeed.storage.paths import base_name, suffix
from clipfeed.storage.urls import is_url, parent

OWNER = extras.PREFIX + "row"  #: the column that says whose partner a record is


class Owner(NamedTuple):
    """A sample that needs a partner."""

    video: Record
    folder: str | None  #: where its manifest's paths start; empty if unknown, and None if it has no manifest
    cell: Any  #: in the stream's column


def owned(found: list[Found], first: int) -> SourceBatch:
    """The partners of the samples from the `first` on."""
    return SourceBatch.of(
        found, {"text": blanks("text", len(found)), OWNER: from_numpy(first + np.arange(len(found)))}
    )


def column_of(columns: Collection[str], written: str, probe: Probe, features: Collection[str]) -> str | None:
    """The column that a stream's source names, or None if that is a pattern."""
    name = written if written in columns else extra_name(column_name(written))
    if name in columns:
        return name
    if f"{name}_file_name" in columns:  # `datasets` calls it by its first part
        return f"{name}_file_name"
    is_file = any(suffix(written) in x for x in (*probe.suffixes, *AUDIO.suffixes))
    if "{" in written or "*" in written or "/" in written or is_file:
        return None
    if features:
        raise ValueError(printable(f"there is no feature {written!r}; the dataset has {', '.join(features)}"))
    raise ValueError(
        printable(
            f"{written!r} is neither a pattern such as '{{stem}}.depth.mp4' nor a column; "
            f"the columns are {', '.join(columns) or 'none'}"
        )
    )


class Pairing(Source):
    def __init__(
        self,
        owners: Callable[[], Iterator[Owner]],
        count: int,
        column: str | None,
        pattern: str,
        probe: Probe,
    ) -> None:
        """The `pattern` counts where there is no `column`."""
        self._owners, self._count = owners, count
        self._column, self._pattern, self._probe = column, pattern, probe
        self._archives: dict[str, ArchiveSearch | Rejection] = {}
        self._cells: dict[str, Callable[[Record], Found] | None] = {}  # None where a table has only paths
        self._roots: dict[str, ArchiveMembers] = {}

    def scan(self, scan: Scan) -> Iterator[SourceBatch]:
        folders, remaining = FolderSearch(self._probe, scan), self._owners()
        scan.expect(self._count)
        for first in range(0, self._count, BATCH_ROWS):
            owners = list(itertools.islice(remaining, BATCH_ROWS))
            self._open({x.video.blob.location for x in owners if x.video.blob.member}, scan)
            located = [self._locate(owner, scan) for owner in owners]
            files = iter(folders.jobs([x for x in located if isinstance(x, Sought)]))
            yield owned([next(files) if isinstance(x, Sought) else x for x in located], first)

    def _open(self, locations: set[str], scan: Scan) -> None:
        """A shard that goes on from the last batch keeps its listing."""
        tables = {at for at in locations if suffix(at) == ".parquet" or is_data_file(at)}
        self._archives = {at: x for at, x in self._archives.items() if at in locations}
        for at, entry in scan.tree.stat_all(locations - tables - self._archives.keys()).items():
            self._archives[at] = (
                ArchiveSearch(entry, self._probe, scan.options.encoding)
                if isinstance(entry, Entry)
                else entry
            )
        self._cells = {at: x for at, x in self._cells.items() if at in tables}
        if self._column and tables:
            from clipfeed.sources.pairing.cells import CellSearch  # Parquet's reader is slow to import

            for at, entry in scan.tree.stat_all(tables - self._cells.keys()).items():
                if isinstance(entry, Entry):
                    search = CellSearch.of(entry, self._column, self._probe, scan.tree)
                    self._cells[at] = search.job if search else None

    def _locate(self, owner: Owner, scan: Scan) -> Found | Sought:
        video, folder, cell = owner
        if self._probe is AUDIO and video.num_frames == 1:
            return Record(video.key)  # a still is silent
        if not self._column:
            return self._beside(video, [Wanted.from_pattern(self._pattern, x) for x in _stems(video.blob)])
        if in_row := self._cells.get(video.blob.location):
            return in_row(video)
        if inline := self._probe.inline(cell):
            return inline._replace(key=video.key)
        path = tidy_path(cell)
        if not path and self._probe is AUDIO:
            return Record(video.key)  # its video's own track is heard
        if not path:
            return Rejection("missing", f"missing: the column {self._column!r} names no file", key=video.key)
        if folder is None or (video.blob.member and not folder):
            return self._beside(video, [Wanted(path)], path)
        if is_shard(folder) and not is_url(path):
            if folder not in self._roots:
                self._roots[folder] = ArchiveMembers(
                    folder, (tidy_path(x.cell) for x in self._owners()), scan
                )
            return self._roots[folder].job(video.key, path, self._probe)
        return Sought(video, folder or video.base, Wanted(path))

    def _beside(self, video: Record, wanted: list[Wanted], cell: str = "") -> Found | Sought:
        location, member = video.blob.location, video.blob.member
        if not member or is_absolute(wanted[0].path):
            return Sought(video, parent(location), wanted[0])
        inside = [_below(posixpath.dirname(member), x) for x in wanted]
        path, archive = inside[0].path, self._archives.get(location)
        if path.startswith("../") or archive is None:  # it leads out of the shard
            return Sought(video, parent(location), inside[0]._replace(path=path.removeprefix("../")))
        return archive.of(video.key) if isinstance(archive, Rejection) else archive.job(video, inside, cell)


def _stems(video: Blob) -> tuple[str, str]:
    """Its name without the suffix, and then WebDataset's key, which ends at the first dot."""
    name = posixpath.basename(video.member) or base_name(video.location)
    return name if video.is_folder else split_suffix(name)[0], split_first_dot(name)[0]


def _below(folder: str, wanted: Wanted) -> Wanted:
    """The last part of the path may be only the start of a name."""
    return wanted._replace(path=posixpath.normpath(posixpath.join(folder, wanted.path + "_"))[:-1])
