"""Find the samples of a source, open those that are new or changed, and store the table."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from clipfeed.errors import ClipfeedError, LeftOutWarning, printable, warn
from clipfeed.index.assemble import assemble
from clipfeed.index.discovery import discover, listed
from clipfeed.index.discovery.shards import is_shard
from clipfeed.index.index import Index
from clipfeed.index.jobs import Found, Job
from clipfeed.index.options import BuildOptions, SourceOptions
from clipfeed.index.parallel import map_in_order
from clipfeed.index.paths import absolute, suffix
from clipfeed.index.progress import Progress
from clipfeed.index.record import Record
from clipfeed.index.signatures import cache_name
from clipfeed.index.stored import VERSION, DamagedIndex, IndexTable
from clipfeed.index.upgrade import former_identity, keeping_verdicts
from clipfeed.index.view import IndexView
from clipfeed.index.workspace import Results, Unwritable, Workspace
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
        warn(
            f"{len(rejected):,} of {len(index) + len(rejected):,} samples were left out (see index.rejected, "
            f"or run `clipfeed index`). The first: {rejected[0].reason}",
            LeftOutWarning,
        )
    return index


class Build:
    """One call of `build_index`, in steps that ranks can share."""

    def __init__(self, source: Sources, options: BuildOptions) -> None:
        self._sources, self._options = listed(source), options
        self._verify, self._progress = options.verify, Progress(options.progress)
        first = self._sources[0]
        self._stored = len(self._sources) == 1 and isinstance(first, str) and suffix(first) == ".arrow"
        self._stored &= options.index_path is None and not options.verify
        names = [item.path if isinstance(item, Index) else item for item in self._sources]
        self._request = cache_name(names, options.changed(SourceOptions))
        cached = [cache_folder() / "index" / f"{self._request}.v{x}.arrow" for x in range(VERSION, 0, -1)]
        #: Where the index is kept, then where earlier releases kept it.
        self._paths = [absolute(path) for path in ([options.index_path] if options.index_path else cached)]
        if is_url(self._paths[0]):
            raise ValueError(f"index_path must be a local file, not {self._paths[0]}")
        self._workspace = Workspace(self._paths[0])

    @cached_property
    def found(self) -> list[Found]:
        self._progress.say("Finding files")
        found = discover(self._sources, self._options)
        if self._verify and any(isinstance(item, Record) and not item.reason for item in found):
            raise ValueError("verify needs the dataset itself, not a stored index of it")
        return found

    def run(self, shared: Results | None = None) -> Index:
        """Bring the index up to date, taking the results that other ranks have `shared`."""
        if self._stored:
            return Index.open(str(self._sources[0]))
        with closing(self._progress):
            try:
                index = self._refresh(shared)
            except Unwritable as error:
                if self._options.index_path:
                    raise
                warn(f"{error}; the index will last only for this run. Set CLIPFEED_CACHE_DIR to keep it")
                self._paths.insert(0, str(Path(_scratch().name, Path(self._paths[0]).name)))
                self._workspace = Workspace(self._paths[0])
                index = self._refresh(shared)
        view = IndexView(index)
        if view.kind == "video" and 2 * (empty := len(view) - view.count_captions()) > len(view):
            warn(
                f"{empty:,} of {len(view):,} samples have no caption. Put `a.txt` beside `a.mp4`, "
                "or give a manifest and its text_column"
            )
        return index

    def _refresh(self, shared: Results | None) -> Index:
        path = self._paths[0]
        waiting = partial(self._progress.say, f"Waiting for another process that builds {printable(path)}")
        with self._workspace.turn(f"{self._request}-{self._verify}", waiting) as answered:
            if answered:
                return Index.open(path)
            old = self.previous()
            table = assemble(self.found, self.examine(self.found, old, shared))
            self._check_readable(table)
            if old is not None:
                self._compare(old, table)
            if old is not None and old.about == table.about:
                table, path = old, next(filter(os.path.exists, self._paths))
            else:
                del old  # Windows cannot replace a file that is mapped
                self._workspace.publish(table)
                table = IndexTable.read(path, trusted=table.about)
            self._workspace.tidy()
            return Index(path, table)

    def _compare(self, old: IndexTable, new: IndexTable) -> None:
        """Carry over what the old index knows, in case the data is only out of reach."""
        before, after = old.about["samples"], new.about["samples"]
        if before and not after and not any(record.signature for record in new):
            raise ClipfeedError(
                f"none of the {before:,} indexed samples can be reached, so the index is left as it is. "
                f"Is the data mounted? The first: {new[0].reason}"
            )
        if 2 * after <= before and old.version == VERSION:
            self._workspace.set_aside()
        if former := former_identity(old, new):
            new.note(former)

    def previous(self) -> IndexTable | None:
        """The index to refresh. Raises for a file that is not ours to replace."""
        return _stored(next(filter(os.path.exists, self._paths), ""))

    def examine(
        self, found: Sequence[Found], old: IndexTable | None, shared: Results | None = None
    ) -> Results:
        """The records of each job, by running only the jobs that no earlier build has run."""
        jobs = {job.signature: job for job in found if isinstance(job, Job)}
        known: Results = {}
        run: Callable[[Job], list[Record]] = partial(Job.run, verify=self._verify)
        if old is not None and not self._verify:
            if old.version < VERSION:
                run = keeping_verdicts(old)
            elif not (known := _results_in(old)).keys() >= jobs.keys() and (
                aside := _stored(self._workspace.aside)
            ):
                known = _results_in(aside) | known
        known |= self._workspace.unfinished(self._verify) | (shared or {})
        results = {signature: known[signature] for signature in jobs if signature in known}
        pending = [job for job in jobs.values() if job.signature not in results]
        if not pending:
            return results
        bar = self._progress.bar("Verifying" if self._verify else "Indexing", len(jobs), len(results))
        waits = () if self._verify else (job.location for job in pending)  # verifying mostly decodes
        outcomes = map_in_order(run, pending, waits)
        with bar, self._workspace.journal(self._verify) as save, closing(outcomes):
            for job, records in zip(pending, outcomes, strict=True):
                save(records)
                results[job.signature] = records
                bar.update()
        return results

    def _check_readable(self, table: IndexTable) -> None:
        """Shards of which not one can be read are a mistake in the source, not bad samples."""
        if not table.about["samples"] and all(is_shard(record.key) for record in table):
            raise ClipfeedError(table[0].reason if table.length else "the source holds no samples")


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="clipfeed-")


def _stored(path: str) -> IndexTable | None:
    try:
        return IndexTable.read(path) if os.path.exists(path) else None  # noqa: PTH110 (pathlib's may raise)
    except DamagedIndex:
        warn(f"{path}: the index is damaged, so it is built again")
        return None


def _results_in(table: IndexTable) -> Results:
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
