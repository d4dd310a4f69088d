"""`clipfeed proxies`."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import torch
from tqdm import tqdm

from clipfeed.cli._loading import loader_flags, pipeline_of
from clipfeed.cli._options import GroupedCommand
from clipfeed.cli._output import echo_lines, fact_lines, reason_lines, size_text
from clipfeed.distributed.ranks import from_environment
from clipfeed.errors import ClipfeedError
from clipfeed.loader.pipeline import Pipeline
from clipfeed.loader.proxy_fill import Pieces, fill
from clipfeed.storage.shared_folder import SharedFolder
from clipfeed.storage.urls import is_url

_SAMPLED_CLIPS, _MOST_LISTED = 32, 20


@click.command(cls=GroupedCommand, params=loader_flags())
@click.argument("source", nargs=-1, required=True)
def command(source: tuple[str, ...], **options: Any) -> None:
    """Make a dataset's proxies ahead of training, in the folder that --proxies names.

    Give the loader's own sizes and crops, or its TOML file as SOURCE. It goes on where an earlier run
    stopped. Several ranks share the work, by --rank and --world-size or under torchrun, and so
    do the actors of --ray.
    """
    rank, world_size = _place(options)
    pipeline = pipeline_of(source, options | {"rank": 0, "world_size": 1})
    folder = pipeline.options.proxies
    if not folder or is_url(folder):
        raise click.UsageError("give --proxies, with a local folder; upload that once it is filled")
    pieces = Pieces(pipeline, rank, world_size)
    filling = tqdm(fill(pipeline, pieces, folder), "Making proxies", len(pieces), unit="video")
    troubles = sorted({trouble for trouble in filling if trouble})
    facts = {"Folder": folder, "Size": size_text(SharedFolder(Path(folder), None).count())}
    if rank == 0 and (errors := _errors(pipeline)):
        mean = sum(errors) / len(errors)
        facts["Error"] = f"mean {mean:.1f} dB PSNR, worst {min(errors):.1f} dB, over {len(errors)} clips"
    facts["Skipped"] = f"{len(pipeline.left_out):,} left out, {len(troubles):,} without a whole proxy"
    reasons = troubles + [item.reason for item in pipeline.left_out]
    echo_lines(fact_lines(facts) + reason_lines(reasons, _MOST_LISTED, f"{len(reasons):,} in all"))


def _place(options: dict[str, Any]) -> tuple[int, int]:
    rank, world_size = options["rank"], options["world_size"]
    if rank is None and world_size is None:
        return from_environment() or (0, 1)
    if rank is None or world_size is None or not 0 <= rank < world_size:
        raise click.UsageError("give both --rank and --world-size, with the rank below the size")
    return rank, world_size


def _errors(pipeline: Pipeline) -> list[float]:
    """The PSNR of the first clips of an epoch, against those of the originals."""
    options = replace(
        pipeline.options, dtype=torch.uint8, normalize=None, max_failure_rate=1, prefetch_bytes=0
    )
    both = Pipeline(pipeline.datasets, options), Pipeline(pipeline.datasets, replace(options, proxies=None))
    found: list[float] = []
    ours, theirs = (each.batches(pipeline.num_workers) for each in both)
    with closing(ours), closing(theirs), suppress(ClipfeedError):  # its bad samples have been listed
        for got, want in zip(ours, theirs, strict=True):
            for i in range(len(got["key"])):
                if got["key"][i] == want["key"][i]:
                    squares = (got["video"][i].float() - want["video"][i]).square().mean()
                    found.append(float(10 * (255**2 / squares.clamp(1e-3)).log10()))
            if len(found) >= _SAMPLED_CLIPS:
                break
    return found
