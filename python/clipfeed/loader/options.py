"""The keywords of `VideoLoader`: those of the plan, of the pixels, and of running."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import torch

from clipfeed.arguments import real_number, switch, whole_number
from clipfeed.collate import Sample
from clipfeed.errors import warn
from clipfeed.executors.workers import check_executor
from clipfeed.options import Options, option
from clipfeed.streams.base import StreamOptions

Transform = Callable[[Sample, torch.Generator], Sample]


def _function(name: str, value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"{name} must be a function of (sample, generator), not {value!r}")
    return value


def _pinning(name: str, wanted: bool) -> bool:
    if switch(name, wanted) and not torch.cuda.is_available():
        warn(f"{name} is ignored, as torch finds no GPU")
        return False
    return bool(wanted)


@dataclass(kw_only=True)
class RunOptions(Options):
    title = "Speed and memory"

    refresh: bool = option(
        True, "If off, a stored index is trusted, and no file is looked at first.", group="The index"
    )
    rank: int | None = option(
        None, "This process's rank; by default torch.distributed's, or `RANK`.", group="Ranks"
    )
    world_size: int | None = option(
        None, "The number of ranks, if `rank` is given.", whole_number, group="Ranks"
    )
    replicas: int = option(
        1, "How many neighbouring ranks get the same batches.", whole_number, group="Ranks"
    )
    columns: Sequence[str] = option(
        (),
        "Columns of the index to add to the batch.",
        lambda _, x: [x] if isinstance(x, str) else list(x),
        group="More in the batch",
    )
    transform: Transform | None = option(
        None,
        "`transform(sample, generator)` runs in the workers and returns the sample.",
        _function,
        group="More in the batch",
    )
    num_workers: int | None = option(
        None,
        "Decoding threads; by default one a core, up to 16. With an executor, the videos sent to it at once.",
        partial(whole_number, least=0, most=1024),
    )
    executor: Executor | None = option(
        None,
        "Any `concurrent.futures.Executor`, to fetch, decode and transform the clips there.",
        check_executor,
    )
    prefetch_bytes: int = option(
        2 << 30, "The most memory for reading ahead.", partial(whole_number, least=0, most=2**63)
    )
    pin_memory: bool = option(False, "Put batches in pinned memory, if there is a GPU.", _pinning)
    timeout: float | None = option(
        600, "The most seconds to wait for a batch, or for an outage to end.", real_number, group="Faults"
    )
    on_error: Literal["replace", "raise"] = option("replace", "What a bad sample leads to.", group="Faults")
    max_failure_rate: float = option(
        0.1, "The share of bad samples that stops the run.", partial(real_number, zero=True), group="Faults"
    )


@dataclass(kw_only=True)
class LoaderOptions(RunOptions, StreamOptions):
    first = ("sizes", "frames", "batch_size", "fps", "dtype", "seed")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.executor is not None and self.device.type != "cpu":
            raise ValueError(
                "an executor gives clips that its workers decode on a CPU; leave out device or executor"
            )

    def for_readers(self) -> "LoaderOptions":
        """Without what may not be pickled."""
        return replace(self, transform=None, executor=None)
