"""Runs probe jobs on an executor, with the results and warnings that they would give here."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial

from clipfeed.executors.workers import Workers, cannot_see
from clipfeed.records.record import Rejection, Result
from clipfeed.sources.base import Notice, Scan
from clipfeed.sources.jobs import ProbeJob
from clipfeed.storage.parallel import map_in_order

Run = Callable[[ProbeJob], list[Result]]
Outcomes = Generator[list[Result], None, None]


def run_there(workers: Workers, scan: Scan, run: Run, jobs: Sequence[ProbeJob], waits: bool) -> Outcomes:
    """`waits` says whether they may mostly wait for a server."""
    portable, others = [job for job in jobs if job.is_portable], [job for job in jobs if not job.is_portable]
    with (
        closing(_on_threads(run, others, waits)) as near,
        closing(_on_workers(workers, scan, run, portable, waits)) as far,
    ):
        for job in jobs:
            yield next(far if job.is_portable else near)


def _on_threads(run: Run, jobs: Sequence[ProbeJob], waits: bool) -> Outcomes:
    return map_in_order(run, jobs, (job.location for job in jobs if waits))


def _on_workers(workers: Workers, scan: Scan, run: Run, jobs: Iterable[ProbeJob], waits: bool) -> Outcomes:
    for chunk, (outcomes, notices) in workers.map_chunks(partial(_run_chunk, scan, run, waits), jobs):
        for topic, notice in notices.items():
            scan.warn(*notice, topic)
        for job, outcome in zip(chunk, outcomes, strict=True):
            if (reason := _out_of_reach(outcome)) and not _out_of_reach(run(job)):
                raise cannot_see(reason)
            yield outcome


def _run_chunk(
    scan: Scan, run: Run, waits: bool, jobs: list[ProbeJob]
) -> tuple[list[list[Result]], dict[str, Notice]]:
    """It runs in the worker, where the jobs and this call share one copy of the scan."""
    return list(_on_threads(run, jobs, waits) if waits else map(run, jobs)), dict(scan.notices)


def _out_of_reach(outcome: list[Result]) -> str:
    return next((x.message for x in outcome if isinstance(x, Rejection) and x.may_pass), "")
