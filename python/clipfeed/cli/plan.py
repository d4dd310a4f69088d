"""`clipfeed plan`."""

import json
from concurrent.futures import Executor
from typing import Any

import click
import numpy as np

from clipfeed.cli._findings import described, finding_lines, parse_count, remarks, save
from clipfeed.cli._loading import loader_flags, pipeline_of
from clipfeed.cli._options import GroupedCommand
from clipfeed.cli._output import echo_lines, fact_lines, size_text, table_lines
from clipfeed.cli._plan_page import render_page
from clipfeed.findings.report import Report
from clipfeed.index.api import index_of
from clipfeed.index.options import BuildOptions
from clipfeed.index.view import IndexView
from clipfeed.loader.pipeline import LoadedDataset, Pipeline
from clipfeed.plan.summary import summarise
from clipfeed.records.arrow import lengths
from clipfeed.storage.atomic import atomic_write
from clipfeed.streams.renditions.frame_cache import cache_bytes

_STREAM_FACTS = {
    "silent": ("Silent", "samples have no audio track"),
    "without_partner": ("No partner", "samples are left out, as a stream's file is missing or bad"),
}


@click.command(cls=GroupedCommand, params=loader_flags())
@click.argument("source", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for scripts.")
@click.option("--html", type=click.Path(dir_okay=False), help="Write a page with pictures of real clips.")
@click.option(
    "--decode",
    default="48",
    metavar="NUMBER|all",
    callback=parse_count,
    show_default=True,
    help="How many samples to decode, to look for bars, cuts and black or static clips.",
)
@click.option("--validation", multiple=True, metavar="SOURCE", help="Look for the training files in it too.")
@click.option(
    "--save-findings", type=click.Path(dir_okay=False), help="Write a CSV file, for a dataset's `findings`."
)
def command(
    source: tuple[str, ...],
    as_json: bool,
    html: str | None,
    decode: int | None,
    validation: tuple[str, ...],
    save_findings: str | None,
    **options: Any,
) -> None:
    """Show what is wrong with a dataset, and what a VideoLoader would make of it in its first epoch.

    SOURCE may be a TOML file with several datasets.
    """
    pipeline = pipeline_of(source, options | {"on_error": "raise"})  # the page shows no stand-ins
    report = Report(pipeline, decode, [_validation_view(x, options["executor"]) for x in validation])
    summary = _summary(pipeline, report)
    facts, table, datasets = _facts(summary), _table(summary), _datasets(summary)
    if as_json:
        listed = [finding | {"keys": report.keys(finding["name"])} for finding in summary["findings"]]
        click.echo(json.dumps(summary | {"findings": listed}))
    else:
        sections = [
            finding_lines(summary["findings"], [x["name"] for x in summary["datasets"]]) + remarks(report),
            table_lines(table),
            table_lines(datasets),
            fact_lines(facts) + [f"  {item.reason}" for item in pipeline.left_out],
        ]
        echo_lines([line for section in sections for line in ("", *section)][1:])
    if save_findings:
        save(report, save_findings)
        click.echo(f"Wrote {save_findings}", err=True)
    if html:
        texts = {"facts": facts, "table": table, "datasets": datasets, "remarks": remarks(report)}
        page = render_page(
            pipeline, report, summary, title=", ".join(x["name"] for x in summary["datasets"]), **texts
        )
        with atomic_write(html) as file:
            file.write(page.encode(errors="backslashreplace"))
        click.echo(f"Wrote {html}", err=True)


def _validation_view(source: str, executor: Executor | None) -> IndexView:
    options = BuildOptions(progress=True, executor=executor)
    return IndexView(index_of(source, options, needs_captions=False), "the validation data")


def _summary(pipeline: Pipeline, report: Report) -> dict[str, Any]:
    summary, planners = (
        summarise(pipeline.mixture, pipeline.schedule.whole_epoch()),
        pipeline.mixture.planners,
    )
    for own, part in zip(summary["datasets"], pipeline.parts, strict=True):
        own |= {"name": part.view.name, "filtered_out": part.view.filtered} | _stream_counts(part)
    summary["frame_cache_bytes"] = (
        sum(cache_bytes(x.planner) * _cached_streams(x.view) for x in pipeline.parts)
        if any(x.resizes for x in planners)
        else None
    )
    is_keyed = any(x.options.start == "keyframe" for x in planners)
    return summary | {
        "findings": described(report, pipeline),
        "decoded": report.decoded,
        "one_possible_start": report.same_windows(),
        "starts_are_known": not is_keyed or report.decoded == report.decodable,
        "frozen_by_cache": _frozen_by_cache(pipeline, report),
        "left_out": [item._asdict() for item in pipeline.left_out],
    }


def _frozen_by_cache(pipeline: Pipeline, report: Report) -> list[str]:
    """What each epoch draws anew, and a `LatentCache` of one variant only once."""
    planners = [x for x in pipeline.mixture.planners if x.resizes]
    moving = sum(int((x.lengths(x.assign(0)) > 1).sum()) for x in pipeline.mixture.planners)
    drawn = {
        "windows": bool(planners) and moving > report.same_windows(),
        "crops": any(x.options.random_crop for x in planners),
        "flips": any(x.options.random_flip for x in planners),
        "buckets": any(x.weights for x in planners),
    }
    return [name for name, is_drawn in drawn.items() if is_drawn]


def _cached_streams(view: IndexView) -> int:
    """The video, and each stream that moves with it."""
    moving = (
        partners and stream._reader.is_moving and partners.values("num_frames", np.int32).max() > 1
        for stream, partners, _ in view.streams.values()
    )
    return 1 + sum(map(bool, moving))


def _stream_counts(part: LoadedDataset) -> dict[str, int | None]:
    """None where there is nothing to count."""
    view, silent = part.view, None
    if "audio" in view.streams:
        silent = int(((view.of_sounds(lengths) == 0) & (part.planner.assign(0) >= 0)).sum())
    paired = any(partners for _, partners, _ in view.streams.values())
    return {"silent": silent, "without_partner": view.unpaired if paired else None}


def _facts(summary: dict[str, Any]) -> dict[str, str]:
    same = ("" if summary["starts_are_known"] else "at least ") + f"{summary['one_possible_start']:,}"
    frozen = ", ".join(summary["frozen_by_cache"])
    return {
        "Samples": f"{summary['samples']:,}",
        "Steps": f"{summary['steps']:,} on each of {summary['ranks']:,} rank(s)",
        "Clips": f"{summary['clips']:,}, plus {summary['repeats']:,} fillers; {summary['dropped']:,} dropped",
        **({"Packs": f"{summary['fill']:.1%} full, on average"} if summary["fill"] else {}),
        "Balance": f"a step's most expensive rank is {summary['imbalance']:.1%} above the mean, on average",
        "Cropped": f"{summary['cropped']:.1%} of a picture, on average",
        "Upscaled": f"{summary['upscaled']:,} samples",
        "One frame": f"{summary['reduced_to_one_frame']:,} videos are too short for any longer bucket",
        "One start": f"{same} videos give the same window in every epoch",
        **({"Latent cache": f"variants=1 would freeze the random {frozen}; give more"} if frozen else {}),
        **(
            {"Frame cache": f"would hold {size_text(cached)}"}
            if (cached := summary["frame_cache_bytes"])
            else {}
        ),
        **{
            label: f"{sum(own[name] or 0 for own in summary['datasets']):,} {what}"
            for name, (label, what) in _STREAM_FACTS.items()
            if any(own[name] is not None for own in summary["datasets"])
        },
        "Left out": f"{len(summary['left_out']):,}",
    }


def _datasets(summary: dict[str, Any]) -> list[list[str]]:
    rows = [["Dataset", "Samples", "Filtered out", "Visits", "Clips", "Tokens"]]
    for own in summary["datasets"]:
        counts = [f"{own[name]:,}" for name in ("samples", "filtered_out")]
        shares = [f"{own[name]:.1%}" for name in ("share_of_clips", "share_of_tokens")]
        rows.append([own["name"], *counts, f"{own['visits']:,.2f}", *shares])
    return rows


def _table(summary: dict[str, Any]) -> list[list[str]]:
    rows = [["Bucket", "Samples", "Batch size", "Batches", "Cropped", "Upscaled"]]
    for bucket in summary["buckets"]:
        numbers = (bucket[name] for name in ("samples", "batch_size", "batches"))
        counts = ["-" if number is None else f"{number:,}" for number in numbers]
        shape = "{width}x{height}x{frames}".format(**bucket)
        if len(summary["datasets"]) > 1:
            shape = f"{summary['datasets'][bucket['dataset']]['name']} {shape}"
        rows.append([shape, *counts, f"{bucket['cropped']:.0%}", f"{bucket['upscaled']:,}"])
    return rows
