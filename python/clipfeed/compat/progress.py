"""A progress bar for training, with smoothed metrics, that every rank of a job can build."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping
from time import perf_counter
from typing import SupportsFloat, SupportsInt, TypeVar

from tqdm import tqdm

from clipfeed.distributed.ranks import find_local_rank

_Self = TypeVar("_Self")


class TrainProgress:
    """A tqdm progress bar with smoothed metrics. Make one on every rank, in a `with` block or with `close()`.

    Args:
        max_steps: The step at which the bar is full.
        start_step: The step that training starts or resumes from.
        rank: This process's rank.
        world_size: The number of ranks.
        enabled: If false, no rank shows a bar.
        show_all_ranks: Show a bar for every rank, not only for rank 0. Each takes the line of its local rank,
            from `LOCAL_RANK`, `OMPI_COMM_WORLD_LOCAL_RANK`, `MPI_LOCALRANKID` or `SLURM_LOCALID`.
        description: The text before the bar.
        smooth_window: Each metric is shown as the mean of this many of its latest values.
    """

    def __init__(
        self,
        *,
        max_steps: int,
        start_step: int,
        rank: int,
        world_size: int,
        enabled: bool,
        show_all_ranks: bool,
        description: str,
        smooth_window: int = 20,
    ) -> None:
        alone = world_size <= 1
        self._visible = bool(enabled and (alone or show_all_ranks or rank == 0))
        self._bar = tqdm(
            desc=description if alone else f"{description} [rank {rank + 1}/{world_size}]",
            initial=start_step,
            total=max_steps,
            unit="step",
            position=find_local_rank(rank)[0] if show_all_ranks and not alone else 0,
            disable=not self._visible,
            dynamic_ncols=True,
            leave=False,
        )
        window = max(int(smooth_window), 1)
        self._recent: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=window))
        self._logged_step, self._logged_at = int(start_step), perf_counter()

    def update(self, step: SupportsInt) -> None:
        """Moves the bar forward to the absolute `step`."""
        if self._visible and (ahead := int(step) - self._bar.n) > 0:
            self._bar.update(ahead)

    def log(
        self,
        *,
        step: SupportsInt,
        epoch: int,
        epoch_step: int | None = None,
        epoch_total: int | None = None,
        metrics: Mapping[str, SupportsFloat],
        global_batch_size: int | None = None,
    ) -> None:
        """Sets the text after the bar: the epoch, the speed since the last call and each metric's mean.

        Steps and metrics may be scalar tensors. A NaN or infinite value is shown once and not averaged.
        """
        if not self._visible:
            return  # Reading a metric could make this rank wait for its GPU.
        fields = {"epoch": f"{epoch}"}
        if epoch_step is not None and epoch_total is not None and epoch_total > 0:
            fields["epoch_step"] = f"{epoch_step}/{epoch_total}"
            fields["epoch%"] = f"{100 * _number(epoch_step) / _number(epoch_total):.1f}%"
        if (speed := self._lap(int(step))) > 0:
            fields["it/s"] = f"{speed:.2f}"
            if global_batch_size is not None and global_batch_size > 0:
                fields["samples/s"] = f"{speed * _number(global_batch_size):.1f}"
        for name, value in metrics.items():
            fields[name] = _format(name, self._smooth(name, _number(value)))
        self._bar.set_postfix(fields, refresh=False)

    def write(self, message: str) -> None:
        """Prints a line without breaking the bar, even on a rank whose bar is hidden."""
        (self._bar.write if self._visible else print)(message)

    def close(self) -> None:
        self._bar.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _lap(self, step: int) -> float:
        """Steps per second since the last lap."""
        now = perf_counter()
        speed = (step - self._logged_step) / max(now - self._logged_at, 1e-6)
        self._logged_step, self._logged_at = step, now
        return speed

    def _smooth(self, name: str, value: float) -> float:
        if not math.isfinite(value):
            return value  # Shown once, and kept out of the means that follow.
        recent = self._recent[name]
        recent.append(value)
        return sum(recent) / len(recent)


def _number(value: SupportsFloat) -> float:
    # float() warns about a tensor that requires grad, as a loss does; item() does not.
    return float(value.item() if hasattr(value, "item") else value)


def _format(name: str, value: float) -> str:
    readable_as_decimal = value == 0 or 1e-3 <= abs(value) < 1e3
    return format(value, ".4f" if readable_as_decimal and name.lower() != "lr" else ".2e")
