"""Find the samples of a source, open those that are new or changed, and store the table."""

import hashlib
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from clipfeed.errors import ClipfeedError
from clipfeed.index.assemble import assemble
from clipfeed.index.index import Index
from clipfeed.index.jobs import Found, Job
from clipfeed.index.options import Options
from clipfeed.index.parallel import map_in_order
from clipfeed.index.paths import absolute, suffix
from clipfeed.index.record import Record
from clipfeed.index.sources import discover, listed
from clipfeed.index.sources.shards import is_shard
from clipfeed.index.stored import VERSION, DamagedIndex, Table
from clipfeed.index.workspace import Results, Workspace
from clipfeed.storage.locations import cache_folder, is_url

PathLike = str | os.PathLike[str]
_OneOf = PathLike | Mapping[str, Any] | Index
Sources = _OneOf | Iterable[_OneOf]


def build_index(
    source: Sources,
    *,
    root: PathLike | None = None,
    path_column: str | None = None,
    text_column: str | None = None,
    embedding_column: str | None = None,
    latents: bool = False,
    latent_layout: str | None = None,
    index_path: PathLike | None = None,
    verify: bool = False,
    progress: bool = False,
) -> Index:
    """Index a dataset where it lies. Only files that are new or changed since the last call are opened.

    Args:
        source: A folder, manifest, shard, wids index, media file or stored index, as a path, URL, glob
            or `{000..127}` range; or a list of them. An `Index` is returned unchanged.
        root: The folder that the paths in a manifest start from, by default the manifest's own.
        path_column, text_column, embedding_column: Columns to use in place of the usual ones.
        latents: Take the latents where a source also has videos or images.
        latent_layout: The axes of stored latents, `"CTHW"` (the default) or `"TCHW"`.
        index_path: The file to keep the index in, by default one in the user's cache folder.
        verify: Decode every frame of every file, and reject those that fail.
        progress: Show a progress bar on standard error.
    """
    if isinstance(source, Index):
        return source
    index = Build(
        source,
        root=root,
        path_column=path_column,
        text_column=text_column,
        embedding_column=embedding_column,
        latents=latents,
        latent_layout=latent_layout,
        index_path=index_path,
        verify=verify,
        progress=progress,
    ).run()
    if rejected := index.rejected:
        warnings.warn(
            f"{len(rejected):,} of {len(index) + len(rejected):,} samples were left out (see index.rejected, "
            f"or run `clipfeed index`). The first: {rejected[0].reason}",
            stacklevel=2,
        )
    return index


class Build:
    """One call of `build_index`, in steps that ranks can share."""

    def __init__(
        self,
        source: Sources,
        *,
        root: PathLike | None = None,
        index_path: PathLike | None = None,
        verify: bool = False,
        progress: bool = False,
        **options: Any,
    ) -> None:
        self._sources = listed(source)
        self._options = Options(root=None if root is None else absolute(root), **options)
        self._verify, self._progress = verify, progress
        first = self._sources[0]
        self._stored = len(self._sources) == 1 and isinstance(first, str) and suffix(first) == ".arrow"
        self._stored &= index_path is None and not verify
        names = [item.path if isinstance(item, Index) else item for item in self._sources]
        self._request = hashlib.sha256(ascii((names, self._options)).encode()).hexdigest()[:32]
        self._path = absolute(
            index_path or Path(cache_folder(), "index", f"{self._request}.v{VERSION}.arrow")
        )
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
        with (
            self._workspace.journal(self._verify) as save,
            tqdm(
                desc=title, total=len(jobs), initial=len(results), unit="file", disable=not self._progress
            ) as bar,
            closing(map_in_order(lambda job: job.run(self._verify), pending)) as outcomes,
        ):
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
