"""`VideoLoader`'s options as flags of the same names, for the commands that make one."""

import warnings
from collections.abc import Callable
from typing import Any, get_args

import click

from clipfeed.cli._source_options import SOURCE_OPTIONS, F, source_options
from clipfeed.index import build_index
from clipfeed.loader.loader import OnError, VideoLoader
from clipfeed.plan.settings import LastBatch, Start
from clipfeed.video.canvas import DTYPES
from clipfeed.video.clip import Layout
from clipfeed.video.decoding import Decoder
from clipfeed.video.framing import Fit


def _listed(name: str, parse: Callable[[str], Any], example: str, text: str) -> Any:
    """An option whose values are given with commas, or by repeating it."""

    def convert(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> Any:
        try:
            return [parse(item.strip()) for value in given for item in value.split(",")] or None
        except ValueError:
            raise click.BadParameter(f"expected something like {example}, not {','.join(given)!r}") from None

    return click.option(name, multiple=True, callback=convert, metavar=example, help=text)


def _size(text: str) -> tuple[int, int]:
    width, height = text.lower().split("x")
    return int(width), int(height)


def _choice(name: str, choices: Any, text: str) -> Any:
    return click.option(
        name, type=click.Choice(get_args(choices)), help=f"{text}  [default: {get_args(choices)[0]}]"
    )


def _switch(name: str, text: str) -> Any:
    return click.option(f"--{name}/--no-{name}", default=None, help=text)


_DTYPES = {str(dtype).removeprefix("torch."): dtype for dtype in DTYPES}
_OPTIONS = [
    _listed("--sizes", _size, "640x384,512x512", "The buckets' sizes.  [default: 256x256]"),
    _listed("--frames", int, "1,17,33", "The buckets' lengths.  [default: 1,17]"),
    click.option("--fps", type=float, help="Resample to this rate."),
    _listed("--batch-size", int, "4", "One number, or one for each bucket.  [default: 4]"),
    click.option("--max-tokens", type=int, help="Size batches by their tokens instead."),
    _listed("--token-strides", int, "4,16,16", "Frames, rows and columns for each token."),
    click.option("--attention-cost", type=float, help="The quadratic part of a clip's cost."),
    _listed("--bucket-weights", float, "1,2", "Draw buckets by these weights, one for each."),
    _switch("upscale", "Whether small videos may go to larger buckets.  [default: yes]"),
    _choice("--start", Start, "Where windows start."),
    click.option("--clips-per-video", type=int, help="Windows from each video in an epoch."),
    _switch("random-crop", "Crop at random, not the centre."),
    _switch("random-flip", "Mirror half of the clips."),
    _switch("shuffle", "Whether to shuffle.  [default: yes]"),
    click.option("--seed", type=int, help="Seeds every draw.  [default: 0]"),
    _choice("--last-batch", LastBatch, "What becomes of short batches."),
    _switch("sync-buckets", "Give all ranks the same bucket in a step."),
    click.option("--rank", type=int, default=0, show_default=True, help="The rank whose batches are read."),
    click.option(
        "--world-size", type=int, default=1, show_default=True, help="The number of ranks to plan for."
    ),
    click.option("--replicas", type=int, help="Ranks in a row that get the same batches."),
    _choice("--fit", Fit, "How a picture meets its bucket."),
    _choice("--layout", Layout, "The axes of a clip."),
    click.option("--dtype", type=click.Choice(list(_DTYPES)), help="The clips' type.  [default: uint8]"),
    _choice("--decoder", Decoder, "What decodes."),
    click.option("--device", help="cpu, cuda or cuda:N.  [default: cpu]"),
    _switch("strict", "Decode with FFmpeg's error detection."),
    click.option("--num-workers", type=int, help="Decoding threads.  [default: one for each core, up to 16]"),
    click.option("--prefetch-bytes", type=int, help="The most memory for batches read ahead."),
    _switch("pin-memory", "Put batches in pinned memory."),
    click.option("--timeout", type=float, help="The most seconds to wait for a batch."),
    _choice("--on-error", OnError, "What a bad sample leads to."),
    click.option("--max-failure-rate", type=float, help="The share of bad samples that stops the run."),
]


def loader_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return source_options(command)


def make_loader(source: Any, options: dict[str, Any]) -> VideoLoader:
    given = {
        name: value for name, value in options.items() if value is not None and name not in SOURCE_OPTIONS
    }
    if len(given.get("batch_size", ())) == 1:
        (given["batch_size"],) = given["batch_size"]
    if "dtype" in given:
        given["dtype"] = _DTYPES[given["dtype"]]
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", ".* samples (were left out|fit no bucket)"
        )  # the commands list them
        index = build_index(source, progress=True, **{name: options[name] for name in SOURCE_OPTIONS})
        return VideoLoader(index, **given)
