"""`clipfeed index`."""

import json
from typing import Any

import click
import numpy as np

from clipfeed.cli._options import GroupedCommand, flags, given, ray_flag
from clipfeed.cli._output import echo_lines, fact_lines, reason_lines, without_secrets
from clipfeed.index.api import check_captions
from clipfeed.index.build import Build
from clipfeed.index.index import Index
from clipfeed.index.options import BuildOptions
from clipfeed.index.ranks import build_together, launched_rank
from clipfeed.index.sources import listed
from clipfeed.index.view import IndexView


@click.command(cls=GroupedCommand, params=[*flags(BuildOptions, ["progress", "executor"]), ray_flag()])
@click.argument("source", nargs=-1, required=True)
@click.option("--list", "list_rows", is_flag=True, help="Print the rows as JSON Lines.")
@click.option("--rejected", "list_rejected", is_flag=True, help="Print the samples left out as JSON Lines.")
def command(source: tuple[str, ...], list_rows: bool, list_rejected: bool, **options: Any) -> None:
    """Index a dataset where it lies, and say what it holds.

    SOURCE is a folder, a manifest, tar shards or a stored index, as a path, URL, glob or {000..127} range.
    Under torchrun, the ranks share the work.
    """
    if list_rows and list_rejected:
        raise click.UsageError("give --list or --rejected, not both")
    rank = launched_rank()
    build = Build(listed(source), BuildOptions(progress=not rank, **given(BuildOptions, options)))
    index = build.run() if rank is None else build_together(build, bool(options["verify"]))
    if index is None or rank:
        return
    check_captions(build, index)
    if list_rows or list_rejected:
        for item in map(vars, index) if list_rows else (rejected._asdict() for rejected in index.rejected):
            click.echo(without_secrets(json.dumps(item)))
    echo_lines(_summary(index), err=list_rows or list_rejected)
    if not len(index):
        raise click.ClickException("no sample is usable")


def _summary(index: Index) -> list[str]:
    facts = {"Samples": f"{len(index):,}"}
    if len(index):
        view = IndexView(index)
        shape = view.shapes()
        moving = shape["fps"] > 0
        if view.kind == "latent":
            facts["Samples"] += " (latents)"
        else:
            facts["Samples"] += f" (videos: {moving.sum():,}, images: {(~moving).sum():,})"
        facts["Frames"] = _spread(shape["num_frames"])
        if moving.any():
            seconds = round(shape["duration"].sum())
            facts["Frame rate"] = _spread(shape["fps"][moving])
            facts["Duration"] = f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        sizes, counts = np.unique(shape["width"].astype(np.int64) << 32 | shape["height"], return_counts=True)
        common = [
            f"{sizes[i] >> 32}x{sizes[i] % 2**32} ({counts[i]:,})"
            for i in np.argsort(-counts, kind="stable")[:4]
        ]
        facts["Sizes"] = ", ".join(common) + (f" and {len(sizes) - 4:,} more" if len(sizes) > 4 else "")
        facts["Captions"] = f"{index._count_captions():,}"
    if index.columns:
        facts["Columns"] = ", ".join(index.columns)
    facts |= {"Index": index.path, "Fingerprint": index.fingerprint, "Rejected": f"{len(index.rejected):,}"}
    return fact_lines(facts) + reason_lines(
        [x.reason for x in index.rejected], 10, "--rejected lists them all"
    )


def _spread(values: Any) -> str:
    low, middle, high = (f"{round(float(x), 2):,.10g}" for x in np.percentile(values, [0, 50, 100]))
    return low if low == high else f"{low} to {high}, median {middle}"
