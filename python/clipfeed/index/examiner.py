"""Runs the jobs that no earlier build has run, and keeps their records where a later build finds them."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from clipfeed import secrets
from clipfeed.index.arrays import BATCH_ROWS, PATHS, batch_of, columns_of, numbers, pack
from clipfeed.index.jobs import Chunk, Job
from clipfeed.index.parallel import map_in_order
from clipfeed.index.progress import Progress
from clipfeed.index.record import Record
from clipfeed.index.results import Results
from clipfeed.index.secrets import in_column
from clipfeed.index.spool import Spool
from clipfeed.index.table import IndexTable
from clipfeed.index.upgrade import keeping_verdicts
from clipfeed.index.workspace import Workspace

_UNSAVED_SECONDS = 0.5  # of work that a kill may lose


class Examiner:
    def __init__(
        self,
        workspace: Workspace,
        verify: bool,
        progress: Progress,
        old: IndexTable | None,
        others: Iterator[IndexTable],
    ) -> None:
        """The `others` are indexes to look in when `old` does not know a job."""
        self._workspace, self._verify, self._progress = workspace, verify, progress
        self._others = iter(()) if verify else others
        self._run: Callable[[Job], list[Record]] = partial(Job.run, verify=verify)
        self.results = Results()
        self.journal: Spool | None = None
        self.settled = True  #: whether every result holds until its files change
        for journal in workspace.unfinished(verify):
            for number, batch in enumerate(journal):
                self.results.add(partial(journal.__getitem__, number), numbers(batch["signature"]))
        if old is not None and not verify:
            if not old.checks:
                self._run = keeping_verdicts(old)
            if old.version > 1:
                self.results.add_index(old)

    def examine(self, chunk: Chunk) -> None:
        jobs = list({item.signature: item for item in chunk.items if isinstance(item, Job)}.values())
        while (jobs := self._unknown(jobs)) and (other := next(self._others, None)):
            self.results.add_index(other)
        self._progress.advance(len(chunk.items) - len(jobs))
        if not jobs:
            return
        self._progress.begin("Verifying" if self._verify else "Indexing")
        self.journal = self._workspace.journal(self._verify) if self.journal is None else self.journal
        waits = () if self._verify else (job.location for job in jobs)  # verifying mostly decodes
        records: list[Record] = []
        signatures: list[int] = []
        saved = -np.inf
        try:
            with closing(map_in_order(self._run, jobs, waits)) as outcomes:
                for job, outcome in zip(jobs, outcomes, strict=True):
                    records += outcome
                    signatures += [job.signature] * len(outcome)
                    self.settled &= bool(outcome[0].signature)
                    self._progress.advance(1)
                    if time.monotonic() > saved + _UNSAVED_SECONDS or len(records) >= BATCH_ROWS:
                        self._save(records, signatures)
                        saved = time.monotonic()
        finally:
            self._save(records, signatures)

    def _unknown(self, jobs: list[Job]) -> list[Job]:
        counts = self.results.count(np.array([job.signature for job in jobs], np.int64))
        return [jobs[i] for i in np.flatnonzero(counts == 0).tolist()]

    def _save(self, records: list[Record], signatures: list[int]) -> None:
        """Empties the lists."""
        if records and self.journal is not None:
            batch, jobs = _without_secrets(pack(records)), np.array(signatures, np.int64)
            del records[:], signatures[:]
            self.journal.append(batch)
            self.results.add(partial(self.journal.__getitem__, len(self.journal) - 1), jobs)


def _without_secrets(batch: Any) -> Any:
    """The locations come anew from the jobs."""
    return batch_of(columns_of(batch) | {x: in_column(secrets.hide, batch[x]) for x in (*PATHS, "extra")})
