"""Find the samples of a source, open those that are new or changed, and store the table."""

import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from clipfeed.errors import ClipfeedError, LeftOutWarning
from clipfeed.index.assemble import assemble
from clipfeed.index.discovery import discover, listed
from clipfeed.index.discovery.shards import is_shard
from clipfeed.index.index import Index
from clipfeed.index.jobs import Found, Job
from clipfeed.index.options import BuildOptions, SourceOptions
from clipfeed.index.parallel import map_in_order
from clipfeed.index.paths import absolute, suffix
from clipfeed.index.record import Record
from clipfeed.index.signatures import cache_name
from clipfeed.index.stored import DamagedIndex, Table
from clipfeed.index.workspace import Results, Workspace
from clipfeed.options import keywords_of
from clipfeed.storage.settings import cache_folder
from clipfeed.storage.urls import is_url

_OneOf = str | os.PathLike[str] | Mapping[str, Any] | Index
Sources = _OneOf | Iterable[_OneOf]


@keywords_of(BuildOptions)
def build_index(source: Sources, **options: Any) -> Index:
    """Index a dataset where it lies. Only files that are new or changed since the last call are opened.

    Args:
        source: A folder, manifest, shard, wids index, media file or stored index, as a path, URL, glob
            or `{000..127}` range; or a list of them. An `Index` is returned unchanged.
    """
    checked = BuildOptions(**options)
    if isinstance(source, Index):
        return source
    index = Build(source, checked).run()
    if rejected := index.rejected:
        warnings.warn(
            f"{len(rejected):,} of {len(index) + len(rejected):,} samples were left out (see index.rejected, "
            f"or run `clipfeed index`). The first: {rejected[0].reason}",
            LeftOutWarning,
            stacklevel=2,
        )
    return index


class Build:
    """One call of `build_index`, in steps that ranks can share."""

    def __init__(self, source: Sources, options: BuildOptions) -> None:
        self._sources, self._options = listed(source), options
        self._verify, self._progress = options.verify, options.progress
        first = self._sources[0]
        self._stored = len(self._sources) == 1 and isinstance(first, str) and suffix(first) == ".arrow"
        self._stored &= options.index_path is None and not options.verify
        names = [item.path if isinstance(item, Index) else item for item in self._sources]
        self._request = cache_name(names, options.changed(SourceOptions))
        self._path = absolute(options.index_path or cache_folder() / "index" / f"{self._request}.v1.arrow")
        if is_url(self._path):
            raise ValueError(f"index_path must be a local file, not {self._path}")
        self._workspace = Workspace(self._path)

    @cached_property
    def found(self) -> list[Found]:
        self._say("Finding files")
        found = discover(self._sources, self._options)
        if self._verify and any(isinstance(item, Record) and not item.reason for item in found):
            raise ValueError("verify needs the dataset itself, not a stored index of it")
        return found

    def run(self, shared: Results | None = None) -> Index:
        """Bring the index up to date, taking the results that other ranks have `shared`."""
        if self._stored:
            return Index.open(str(self._sources[0]))
        waiting = partial(self._say, f"Waiting for another process that builds {self._path}")
        with self._workspace.turn(f"{self._request}-{self._verify}", waiting) as answered:
            if answered:
                return Index.open(self._path)
            old = self.previous()
            table = assemble(self.found, self.examine(self.found, old, shared))
            self._check_readable(table)
            if old is not None and old.about == table.about:
                table = old
            else:
                del old  # Windows cannot replace a file that is mapped
                self._workspace.publish(table)
                table = Table.read(self._path, trusted=table.about)
            self._workspace.tidy()
            return Index(self._path, table)

    def previous(self) -> Table | None:
        """The index to refresh. Raises for a file that is not ours to replace."""
        try:
            return Table.read(self._path) if Path(self._path).exists() else None
        except DamagedIndex:
            warnings.warn(f"{self._path}: the index is damaged, so it is built again", stacklevel=1)
            return None

    def examine(self, found: Sequence[Found], old: Table | None, shared: Results | None = None) -> Results:
        """The records of each job, by running only the jobs that no earlier build has run."""
        jobs = {job.signature: job for job in found if isinstance(job, Job)}
        known = {} if old is None or self._verify else _results_in(old)
        known |= self._workspace.unfinished(self._verify) | (shared or {})
        results = {signature: known[signature] for signature in jobs if signature in known}
        pending = [job for job in jobs.values() if job.signature not in results]
        if not pending:
            return results
        title = "Verifying" if self._verify else "Indexing"
        bar = tqdm(desc=title, total=len(jobs), initial=len(results), unit="file", disable=not self._progress)
        outcomes = map_in_order(lambda job: job.run(self._verify), pending)
        with bar, self._workspace.journal(self._verify) as save, closing(outcomes):
            for job, records in zip(pending, outcomes, strict=True):
                save(records)
                results[job.signature] = records
                bar.update()
        return results

    def _say(self, message: str) -> None:
        if self._progress:
            print(message, file=sys.stderr)

    def _check_readable(self, table: Table) -> None:
        """Shards of which not one can be read are a mistake in the source, not bad samples."""
        if not table.about["samples"] and all(is_shard(record.key) for record in table):
            raise ClipfeedError(table[0].reason if table.length else "the source holds no samples")


def _results_in(table: Table) -> Results:
    """A job that several rows named has its records in the table several times."""
    results: Results = {}
    signatures, members, offsets = (table.data[name] for name in ("signature", "member", "offset"))
    seen = set()
    for i in range(table.length):
        if (identity := (signatures[i], members[i], offsets[i])) not in seen:
            seen.add(identity)
            results.setdefault(identity[0], []).append(table[i])
    for records in results.values():
        records.sort(key=lambda record: record.offset)
    return results
