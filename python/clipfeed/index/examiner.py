"""Runs the jobs that no earlier build has run, and keeps their records where a later build finds them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import cast

import numpy as np

from clipfeed import secrets
from clipfeed.executors.workers import Workers
from clipfeed.index import migrate
from clipfeed.index.options import BuildOptions
from clipfeed.index.progress import Progress
from clipfeed.index.remote_jobs import Run, run_there
from clipfeed.index.results import Results
from clipfeed.index.secrets import in_column
from clipfeed.index.table import IndexTable
from clipfeed.index.workspace import Workspace
from clipfeed.records import extras
from clipfeed.records.arrow import (
    PATHS,
    Numbers,
    batch_of,
    characters,
    from_numpy,
    lengths,
    numbers,
    paths_in,
)
from clipfeed.records.columns import to_columns
from clipfeed.records.record import Rejection, Result
from clipfeed.records.spool import Spool
from clipfeed.sources.base import Scan, SourceBatch
from clipfeed.sources.jobs import ProbeJob
from clipfeed.storage.parallel import map_in_order

_UNSAVED_SECONDS = 0.5  # of work that a kill may lose
_UNSAVED_RESULTS = 4096


class Examiner:
    def __init__(
        self,
        workspace: Workspace,
        options: BuildOptions,
        progress: Progress,
        old: IndexTable | None,
        others: Iterator[IndexTable],
    ) -> None:
        """The `others` are indexes to look in when `old` does not know a job."""
        verify, executor = options.verify, options.executor
        self._workspace, self._verify, self._progress = workspace, verify, progress
        self._workers = None if executor is None else Workers(executor)
        self._others = iter(()) if verify else others
        self._run: Run = partial(ProbeJob.run, verify=verify)
        self.results = Results()
        self.journal: Spool | None = None
        self.settled = True  #: whether every result holds until its files change
        for journal in workspace.unfinished(verify):
            for number, batch in enumerate(journal):
                self.results.add(partial(journal.__getitem__, number), numbers(batch["signature"]))
        if old is not None and not verify:
            self._run = migrate.keeping_verdicts(old) or self._run
            self.results.add_index(old)

    def examine(self, batch: SourceBatch, scan: Scan) -> None:
        if batch.found is None:
            return
        signatures = numbers(batch.columns["signature"])
        distinct, rows = np.unique(signatures, return_index=True)
        rows = rows[distinct != 0]
        while len(rows := rows[self.results.count(signatures[rows]) == 0]):
            if (other := next(self._others, None)) is None:
                break
            self.results.add_index(other)
        self._progress.advance(len(signatures) - len(rows))
        if len(rows):
            self._run_all(batch, np.sort(rows), scan)

    def _run_all(self, batch: SourceBatch, rows: Numbers, scan: Scan) -> None:
        self._progress.begin("Verifying" if self._verify else "Indexing")
        if self.journal is None:
            self.journal = self._workspace.journal(self._verify)
        jobs = map(cast("Sequence[ProbeJob]", batch.found).__getitem__, rows.tolist())
        locations = batch.columns["location"].take(from_numpy(rows))
        waits = not self._verify and b"://" in bytes(characters(locations))  # verifying mostly decodes
        if self._workers:
            outcomes = run_there(self._workers, scan, self._run, list(jobs), waits)
        else:
            outcomes = map_in_order(self._run, jobs, paths_in(locations) if waits else ())
        results: list[Result] = []
        signatures: list[int] = []
        due = 0.0
        try:
            with closing(outcomes):
                for signature, outcome in zip(
                    numbers(batch.columns["signature"])[rows].tolist(), outcomes, strict=True
                ):
                    results += outcome
                    signatures += [signature] * len(outcome)
                    self._progress.advance(1)
                    if time.monotonic() > due or len(results) >= _UNSAVED_RESULTS:
                        self._save(results, signatures)
                        due = time.monotonic() + _UNSAVED_SECONDS
        finally:
            self._save(results, signatures)

    def _save(self, results: list[Result], signatures: list[int]) -> None:
        """Empties the lists. What may pass has no signature in the journal, so a later build looks again."""
        if not results or self.journal is None:
            return
        columns, jobs = to_columns(results), np.array(signatures, np.int64)
        passing = np.zeros(len(results), bool)
        for i in np.flatnonzero(lengths(columns["code"])).tolist():
            passing[i] = cast(Rejection, results[i]).may_pass
        del results[:], signatures[:]
        self.settled &= not passing.any()
        columns["signature"] = from_numpy(np.where(passing, 0, jobs))
        columns |= {x: in_column(secrets.hide, columns[x]) for x in columns if x.startswith(extras.PREFIX)}
        # Locations may hold secrets too, and come anew from the jobs.
        self.journal.append(batch_of({name: x for name, x in columns.items() if name not in PATHS}))
        self.results.add(partial(self.journal.__getitem__, len(self.journal) - 1), jobs)
