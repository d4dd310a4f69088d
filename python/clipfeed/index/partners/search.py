"""From each sample of an index to the job that probes its partner."""

import posixpath
from collections.abc import Iterator
from typing import Any

import numpy as np

from clipfeed.errors import printable
from clipfeed.index import extras
from clipfeed.index.arrays import array_of, from_numpy
from clipfeed.index.discovery.files import stat_all
from clipfeed.index.discovery.members import ArchiveMembers
from clipfeed.index.discovery.roles import tidy_path
from clipfeed.index.discovery.rows import is_absolute
from clipfeed.index.discovery.search import Search
from clipfeed.index.discovery.shards import is_shard
from clipfeed.index.jobs import Chunk, Found
from clipfeed.index.partners.archives import ArchiveSearch
from clipfeed.index.partners.folders import FolderSearch, Sought
from clipfeed.index.partners.patterns import Wanted
from clipfeed.index.paths import base_name, suffix
from clipfeed.index.probing import AUDIO, Probe
from clipfeed.index.record import Record
from clipfeed.index.relocation import base_of
from clipfeed.index.table import IndexTable
from clipfeed.index.tables.columns import column_name, extra_name
from clipfeed.media.containers.frames import FRAMES
from clipfeed.storage.names import split_first_dot, split_suffix
from clipfeed.storage.urls import is_url, parent


def column_of(table: IndexTable, source: str, probe: Probe) -> str | None:
    """None if the source is a pattern."""
    columns = table.about["columns"]
    if (name := source if source in columns else extra_name(column_name(source))) in columns:
        return name
    is_file = any(suffix(source) in x for x in (*probe.suffixes, *AUDIO.suffixes))
    if "{" in source or "*" in source or "/" in source or is_file:
        return None
    raise ValueError(
        printable(
            f"{source!r} is neither a pattern such as '{{stem}}.depth.mp4' nor a column; "
            f"the columns are {', '.join(columns) or 'none'}"
        )
    )


class PartnerSearch:
    def __init__(self, table: IndexTable, source: str, probe: Probe, search: Search) -> None:
        self._table, self._source, self._column = table, source, column_of(table, source, probe)
        self._probe, self._expect = probe, search.expect
        self._folders = FolderSearch(probe, search.options.texts)
        self._archives: dict[str, ArchiveSearch | Record] = {}
        self._roots: dict[str, ArchiveMembers] = {}

    def chunks(self) -> Iterator[Chunk]:
        """The column `row` says whose partner a record is."""
        first = 0
        self._expect(self._table.about["samples"])
        for batch in self._table.batches(rejected=False):
            rows = range(first, first := first + len(batch))
            videos = [self._table[row] for row in rows]
            cells = (
                extras.values_of(batch[extras.PREFIX + self._column]) if self._column else [None] * len(rows)
            )
            self._open({video.location for video in videos if video.member})
            found = list(map(self._locate, rows, videos, cells))
            files = iter(self._folders.jobs([x for x in found if isinstance(x, Sought)]))
            yield Chunk(
                [next(files) if isinstance(x, Sought) else x for x in found],
                {
                    "text": array_of("text", [""] * len(rows)),
                    extras.PREFIX + "row": from_numpy(np.array(rows, np.int64)),
                },
            )

    def _open(self, locations: set[str]) -> None:
        """An archive that goes on from the last chunk keeps its listing."""
        self._archives = {at: x for at, x in self._archives.items() if at in locations}
        new = (at for at in locations - self._archives.keys() if suffix(at) != ".parquet")
        for at, entry in stat_all(new).items():
            self._archives[at] = entry if isinstance(entry, Record) else ArchiveSearch(entry, self._probe)

    def _locate(self, row: int, video: Record, cell: Any) -> Found | Sought:
        if self._probe is AUDIO and video.num_frames == 1:
            return Record(video.key)  # a still is silent
        if not self._column:
            name = posixpath.basename(video.member) or base_name(video.location)
            stems = name if video.packing == FRAMES else split_suffix(name)[0], split_first_dot(name)[0]
            return self._beside(video, [Wanted.from_pattern(self._source, stem) for stem in stems])
        if inline := self._probe.inline(cell):
            return inline._replace(key=video.key)
        path = tidy_path(cell)
        if not path:
            return Record(video.key, reason=f"missing: the column {self._column!r} names no file")
        folder = self._table.folder(row)
        if folder is None or (video.member and not folder):
            return self._beside(video, [Wanted(path)])
        if is_shard(folder) and not is_url(path):
            if folder not in self._roots:
                self._roots[folder] = ArchiveMembers.named_by(folder, self._all_paths())
            return self._roots[folder].job(video.key, path, self._probe)
        return Sought(video, folder or base_of(video), Wanted(path))

    def _beside(self, video: Record, wanted: list[Wanted]) -> Found | Sought:
        if not video.member or is_absolute(wanted[0].path):
            return Sought(video, parent(video.location), wanted[0])
        inside = [_below(posixpath.dirname(video.member), x) for x in wanted]
        path, archive = inside[0].path, self._archives.get(video.location)
        if path.startswith("../") or archive is None:  # it leads out of the shard
            return Sought(video, parent(video.location), inside[0]._replace(path=path.removeprefix("../")))
        return archive._replace(key=video.key) if isinstance(archive, Record) else archive.job(video, inside)

    def _all_paths(self) -> Iterator[str]:
        for piece in self._table.column(f"{extras.PREFIX}{self._column}"):
            yield from map(tidy_path, extras.values_of(piece))


def _below(folder: str, wanted: Wanted) -> Wanted:
    """The last part of the path may be only the start of a name."""
    return wanted._replace(path=posixpath.normpath(posixpath.join(folder, wanted.path + "_"))[:-1])
