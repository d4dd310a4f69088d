"""`clipfeed requests`: synthetic request datasets for inference benchmarks."""

import sys
from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import partial
from typing import Any, BinaryIO

import click
from tqdm import tqdm

from clipfeed._native.tokens import MAX_VOCAB_SIZE, NO_LORA
from clipfeed.compat.requests.distributions import Draw, normal_lengths, uniform_lengths
from clipfeed.compat.requests.layout import MAX_LENGTH
from clipfeed.compat.requests.stream import RequestStream
from clipfeed.compat.requests.tokenizer import eos_ids, load_tokenizer, special_ids
from clipfeed.storage.atomic import atomic_write

_DEFAULT_OUTPUT = "preprocessed_dataset.json"


def _option(name: str, text: str, **settings: Any) -> click.Option:
    return click.Option([name], help=text, **settings)


def _common_options() -> list[click.Parameter]:
    lora_id = click.IntRange(NO_LORA, 2**63 - 1)
    return [
        _option("--tokenizer", "A Hugging Face model or folder. Its own code is never run.", metavar="NAME"),
        _option(
            "--vocab-size",
            "Use with --eos-id in place of --tokenizer, which is slow to load.",
            type=click.IntRange(2, MAX_VOCAB_SIZE),
        ),
        _option("--eos-id", "The token id that must not appear.", type=click.IntRange(0, MAX_VOCAB_SIZE - 1)),
        _option("--exclude-special", "Draw uniformly from the ids that are not special.", is_flag=True),
        _option(
            "--output",
            f"The file to write.  [default: {_DEFAULT_OUTPUT}]",
            type=click.Path(dir_okay=False, readable=False),
        ),
        _option("--stdout", "Print the requests instead of writing a file.", is_flag=True),
        _option("--random-seed", "The random seed.", type=click.IntRange(0), default=420, show_default=True),
        _option(
            "--task-id", "The LoRA adapter of every request; -1 for none.", type=lora_id, default=NO_LORA
        ),
        _option(
            "--rand-task-id", "A random adapter for each request.", type=lora_id, nargs=2, metavar="MIN MAX"
        ),
        _option("--lora-dir", "The folder of the adapters, as the server sees it.", metavar="DIR"),
    ]


def _subcommand_options(kind: click.IntRange | click.FloatRange, **texts: str) -> list[click.Parameter]:
    return [
        _option("--num-requests", "How many requests to write.", type=click.IntRange(1), required=True),
        *(
            _option(f"--{side}-{name}", f"{text} {side} length, in tokens.", type=kind, required=True)
            for side in ("input", "output")
            for name, text in texts.items()
        ),
        *_common_options(),
    ]


@click.group("requests", params=_common_options())
@click.pass_context
def command(ctx: click.Context, /, **common: Any) -> None:
    """Write random requests for inference benchmarks, as JSON lines.

    The options below may stand before or after the subcommand. Memory use depends only on the longest
    request, and an existing file is replaced only once the new one is complete.

    Without --exclude-special, the file is byte for byte what the drop-in functions write when the lengths and
    the tokens all use --random-seed. As there, input and output lengths are correlated by sharing that seed,
    and random LoRA ids are drawn after the last token, so --rand-task-id takes twice as long.
    """
    given = {name: value for name, value in common.items() if value is not None}
    ctx.default_map = {str(ctx.invoked_subcommand): given}


@command.command(
    "token-norm-dist",
    params=_subcommand_options(
        click.FloatRange(0, MAX_LENGTH), mean="Mean", stdev="Standard deviation of the"
    ),
)
def _normal(
    input_mean: float, input_stdev: float, output_mean: float, output_stdev: float, **rest: Any
) -> None:
    """Requests with normally distributed lengths, rounded up and at least 1."""
    _write(
        partial(normal_lengths, input_mean, input_stdev),
        partial(normal_lengths, output_mean, output_stdev),
        **rest,
    )


@command.command(
    "token-unif-dist", params=_subcommand_options(click.IntRange(0, MAX_LENGTH), min="Minimum", max="Maximum")
)
def _uniform(input_min: int, input_max: int, output_min: int, output_max: int, **rest: Any) -> None:
    """Requests with uniformly distributed lengths, both ends included."""
    for side, least, most in ("input", input_min, input_max), ("output", output_min, output_max):
        if least > most:
            raise ValueError(f"--{side}-min {least} is greater than --{side}-max {most}")
    _write(
        partial(uniform_lengths, input_min, input_max),
        partial(uniform_lengths, output_min, output_max),
        **rest,
    )


def _write(
    input_lengths: Callable[[int], Draw],
    output_lengths: Callable[[int], Draw],
    *,
    num_requests: int,
    tokenizer: str | None,
    vocab_size: int | None,
    eos_id: int | None,
    exclude_special: bool,
    output: str | None,
    stdout: bool,
    random_seed: int,
    task_id: int,
    rand_task_id: tuple[int, int] | None,
    lora_dir: str | None,
) -> None:
    if stdout and output is not None:
        raise ValueError("give either --output or --stdout, not both")
    if output == "":
        raise ValueError("--output is empty")
    lora_ids = _lora_ids(task_id, rand_task_id, lora_dir)
    size, avoid = _vocabulary(tokenizer, vocab_size, eos_id, exclude_special)
    stream = RequestStream(
        num_requests,
        input_lengths,
        output_lengths,
        random_seed,
        size,
        avoid,
        exclude_special,
        lora_ids,
        lora_dir,
    )
    target = (
        nullcontext(_standard_output()) if stdout else atomic_write(output or _DEFAULT_OUTPUT, durable=False)
    )
    # None shows the bar only on a terminal; there it must not mix with the requests.
    hidden = True if stdout and sys.stdout.isatty() else None
    try:
        with (
            target as file,
            tqdm(total=num_requests, unit=" requests", unit_scale=True, disable=hidden) as bar,
        ):
            stream.write(file, lambda count: bar.update(count / stream.passes))
    except MemoryError:
        raise ValueError("one request is too long to fit in memory") from None


def _standard_output() -> BinaryIO:
    """Without its buffer, where bytes that could not be written would fail once more at exit."""
    output: BinaryIO = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
    return output


def _lora_ids(task_id: int, rand_task_id: tuple[int, int] | None, lora_dir: str | None) -> tuple[int, int]:
    if rand_task_id and task_id != NO_LORA:
        raise ValueError("give either --task-id or --rand-task-id, not both")
    lowest, highest = rand_task_id or (task_id, task_id)
    if lowest > highest:
        raise ValueError(f"--rand-task-id needs MIN <= MAX, got {lowest} and {highest}")
    if highest != NO_LORA and lora_dir is None:
        click.echo("Warning: without --lora-dir, task ids have no effect and no request uses LoRA", err=True)
        return NO_LORA, NO_LORA
    return lowest, highest


def _vocabulary(
    name: str | None, vocab_size: int | None, eos_id: int | None, exclude_special: bool
) -> tuple[int, Collection[int]]:
    """Its size, and the ids to avoid."""
    if name is None and vocab_size is not None and eos_id is not None:
        return vocab_size, [eos_id]
    if name is None or vocab_size is not None or eos_id is not None:
        raise ValueError("give either --tokenizer, or both --vocab-size and --eos-id")
    tokenizer = load_tokenizer(name)
    return tokenizer.vocab_size, special_ids(tokenizer) if exclude_special else eos_ids(tokenizer)
