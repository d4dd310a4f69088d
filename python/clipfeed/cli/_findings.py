"""A report's findings, for JSON, a terminal and a file."""

from typing import Any

import click
from pyarrow import csv

from clipfeed.dataset.findings import PREFIX
from clipfeed.findings.finding import KINDS
from clipfeed.findings.report import Report
from clipfeed.loader.pipeline import Pipeline
from clipfeed.storage.atomic import atomic_write

_WORST, _WORST_IN_A_TERMINAL = 6, 3


def parse_count(_context: object, _parameter: object, written: str) -> int | None:
    """None stands for all."""
    if written.lower() != "all" and not written.isdecimal():
        raise click.BadParameter(f"expected a number or all, not {written!r}")
    return int(written) if written.isdecimal() else None


def described(report: Report, pipeline: Pipeline) -> list[dict[str, Any]]:
    findings = []
    for name, count in report.counts().items():
        kind, worst = KINDS[name], []
        for dataset, sample, detail in report.worst(name, _WORST):
            view = pipeline.parts[dataset].view
            worst.append(
                {"dataset": dataset, "sample": sample, "key": view.record(sample).key, "detail": detail}
            )
        findings.append(
            {
                "name": name,
                "title": kind.title,
                "count": count,
                "of": report.decoded if kind.needs_decoding else sum(pipeline.mixture.usable),
                "advice": kind.advice,
                "column": PREFIX + name,
                "worst": worst,
            }
        )
    return findings


def remarks(report: Report) -> list[str]:
    """What was not looked at, and how to act on what was found."""
    said = [] if report.counts() else ["Nothing was found."]
    if report.decoded < report.decodable:
        said.append(
            f"Only {report.decoded:,} of {report.decodable:,} samples were decoded, to look for bars, cuts "
            "and black or static clips. --decode all looks at the rest."
        )
    if first := next(iter(report.counts()), None):
        said.append(
            "To leave samples out, run this with --save-findings findings.csv. Then give the dataset "
            f"findings='findings.csv', where='{PREFIX}{first} == false'."
        )
    return said


def finding_lines(findings: list[dict[str, Any]], names: list[str]) -> list[str]:
    """`names` are the datasets'."""
    lines = []
    for finding in findings:
        lines.append("{title}: {count:,} of {of:,} ({column}). {advice}.".format(**finding))
        for case in finding["worst"][:_WORST_IN_A_TERMINAL]:
            place = f"{names[case['dataset']]}: " if len(names) > 1 else ""
            lines.append(f"  {place}{case['key']}" + (f": {case['detail']}" if case["detail"] else ""))
    return lines


def save(report: Report, path: str) -> None:
    with atomic_write(path) as file:
        csv.write_csv(report.table(), file)
