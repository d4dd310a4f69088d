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

from clipfeed.cli._options import ALONE, flags, given
from clipfeed.cli._output import echo_lines, fact_lines, reason_lines
from clipfeed.cli._sample_set import SIZES, write_sample_set
from clipfeed.index.build import build_index
from clipfeed.index.options import BuildOptions
from clipfeed.loader.loader import VideoLoader
from clipfeed.loader.options import LoaderOptions


@click.command(
    params=flags(BuildOptions, ["verify", "progress"]) + flags(LoaderOptions, ["columns", "transform"])
)
@click.argument("source", nargs=-1)
@click.option("--steps", type=click.IntRange(1), default=20, show_default=True, help="Batches to load.")
def command(source: tuple[str, ...], steps: int, **options: Any) -> None:
    """Load batches with a VideoLoader, and say how fast they come.

    With no SOURCE, it first writes a small set of sample videos.
    """
    if source:
        return _measure(source, options, steps)
    with TemporaryDirectory(prefix="clipfeed-") as folder:
        click.echo("Writing sample videos", err=True)
        write_sample_set(Path(folder))
        defaults = {"sizes": SIZES, "index_path": str(Path(folder, ".index.arrow"))}
        return _measure(folder, options | {name: options[name] or defaults[name] for name in defaults}, steps)


def _measure(source: Any, options: dict[str, Any], steps: int) -> None:
    index = build_index(source, progress=True, **given(BuildOptions, options))
    loader = VideoLoader(index, **ALONE | given(LoaderOptions, options))
    shapes: Counter[str] = Counter()
    frames, device = 0, None
    began = time.perf_counter()
    with tqdm(desc="Loading", total=steps, unit="batch") as bar:
        while shapes.total() < steps:
            with closing(iter(loader)) as batches:
                for batch in itertools.islice(batches, steps - shapes.total()):
                    video, device = batch["video"], batch["video"].device
                    shapes[f"{str(video.dtype).removeprefix('torch.')} {list(video.shape)}"] += 1
                    frames += batch["frame_indices"].numel()
                    bar.update()
                seconds = time.perf_counter() - began

    stats = loader.stats
    reasons = [item.reason for item in loader.left_out] + list(stats.failures.values())
    facts = {
        "Speed": f"{stats.samples / seconds:,.1f} clips/s, {frames / seconds:,.0f} frames/s",
        "Loaded": f"{stats.samples:,} clips in {seconds:.2f} s, with {loader.num_workers} worker(s)",
        "Decoder": ", ".join(sorted(stats.decoders)) or "none",
        "Device": device,
        "Skipped": f"{len(loader.left_out):,} left out, {len(stats.failures):,} replaced",
    }
    lines = [*(f"{count:>5} x {shape}" for shape, count in shapes.most_common()), *fact_lines(facts)]
    echo_lines(lines + reason_lines(reasons, 20, "`clipfeed plan` lists all that are left out"))
