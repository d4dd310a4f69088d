"""`clipfeed bench`."""

import itertools
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
from tqdm import tqdm

from clipfeed.cli._advice import advise
from clipfeed.cli._loading import loader_flags, pipeline_of
from clipfeed.cli._options import GroupedCommand
from clipfeed.cli._output import echo_lines, fact_lines, reason_lines
from clipfeed.cli._sample_set import SIZES, write_sample_set


@click.command(cls=GroupedCommand, params=loader_flags())
@click.argument("source", nargs=-1)
@click.option("--steps", type=click.IntRange(1), default=20, show_default=True, help="Batches to load.")
@click.option(
    "--step-ms",
    type=click.FloatRange(0, 3.6e6),
    default=0,
    help="Run Python this long for each batch, as a trainer would.",
)
def command(source: tuple[str, ...], steps: int, step_ms: float, **options: Any) -> None:
    """Load batches with a VideoLoader, and say how fast they come.

    SOURCE may be a TOML file with several datasets. With none, it first writes some sample videos.
    """
    if source:
        return _measure(source, options, steps, step_ms)
    with TemporaryDirectory(prefix="clipfeed-") as folder:
        click.echo("Writing sample videos", err=True)
        write_sample_set(Path(folder))
        defaults = {"sizes": SIZES, "index_path": str(Path(folder, ".index.arrow"))}
        return _measure(
            [folder], options | {name: options[name] or defaults[name] for name in defaults}, steps, step_ms
        )


def _measure(source: Any, options: dict[str, Any], steps: int, step_ms: float) -> None:
    loader = pipeline_of(source, options)
    shapes: Counter[str] = Counter()
    frames, device, largest, first = 0, None, 0, 0.0
    began = time.perf_counter()
    with tqdm(desc="Loading", total=steps, unit="batch") as bar:
        while shapes.total() < steps:
            with closing(loader.batches(loader.num_workers)) as batches:
                for batch in itertools.islice(batches, steps - shapes.total()):
                    clips = batch["video"] if loader.options.pack else [batch["video"]]
                    kind, device = str(clips[0].dtype).removeprefix("torch."), clips[0].device
                    shape = f"pack of {len(clips)}" if loader.options.pack else list(clips[0].shape)
                    shapes[f"{kind} {shape}"] += 1
                    frames += sum(indices.numel() for indices in batch["frame_indices"])
                    largest = max(largest, sum(clip.nbytes for clip in clips))
                    first = first or loader.stats.waiting_seconds
                    bar.update()
                    end = time.perf_counter() + step_ms / 1000
                    while time.perf_counter() < end:  # it holds the GIL, unlike a sleep
                        pass
                seconds = time.perf_counter() - began

    stats = loader.stats
    waiting = (stats.waiting_seconds - first) / (seconds - first) if steps > 1 else 1
    reasons = [item.reason for item in loader.left_out] + list(stats.failures.values())
    facts = {
        "Speed": f"{stats.samples / seconds:,.1f} clips/s, {frames / seconds:,.0f} frames/s",
        "Loaded": f"{stats.samples:,} clips in {seconds:.2f} s, with {loader.num_workers} worker(s)",
        "Waited": f"{stats.waiting_seconds:.2f} s; {waiting:.1%} of the time after the first batch",
        "Threads": f"{stats.fetching_seconds:.2f} s fetching, {stats.decoding_seconds:.2f} s decoding, "
        f"{stats.transforming_seconds:.2f} s transforming",
        "Decoder": ", ".join(sorted(stats.decoders)) or "none",
        "Device": device,
        "Skipped": f"{len(loader.left_out):,} left out, {len(stats.failures):,} replaced",
    }
    lines = [*(f"{count:>5} x {shape}" for shape, count in shapes.most_common()), *fact_lines(facts)]
    echo_lines(lines + reason_lines(reasons, 20, "`clipfeed plan` lists all that are left out"))
    echo_lines([f"What would help most: {advise(loader, waiting, largest)}"])
