"""What a loader and its latent cache have in common: epochs, and a position in them."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any, TypeVar

from clipfeed.arguments import switch, whole_number
from clipfeed.collate import Batch
from clipfeed.index.index import Rejected
from clipfeed.loader import accelerate
from clipfeed.loader.pipeline import Pipeline

Own = TypeVar("Own")


class Resumable(ABC):
    _pipeline: Pipeline

    def __len__(self) -> int:
        """The steps of the whole epoch, which are the same on every rank."""
        return self._pipeline.schedule.whole_epoch().steps

    @property
    def sampler(self: Own) -> Own:
        # Frameworks call `loader.sampler.set_epoch`.
        return self

    @property
    def multiprocessing_context(self) -> None:
        # Only `skip_first_batches` asks, which would put a DataLoader in this loader's place.
        if accelerate.is_in_use():
            raise ValueError(
                f"skip_first_batches cannot resume this loader. {accelerate.ADVICE}. "
                "`accelerator.skip_first_batches` then works"
            )

    @property
    def epoch(self) -> int:
        """That of the pass that is running, or else of the next one."""
        return self._pipeline.schedule.position.epoch

    @property
    def left_out(self) -> list[Rejected]:
        """The samples that the index rejected or that fit no bucket, each with its reason."""
        return self._pipeline.left_out

    @abstractmethod
    def __iter__(self) -> Generator[Batch, None, None]:
        """One epoch, or what is left of it."""

    def steps(self, count: int) -> Generator[Batch, None, None]:
        """Batches across epochs, until the run has had `count`. Those before a restored state are counted."""
        return self._steps(whole_number("count", count, least=0, most=2**63))

    def _steps(self, count: int) -> Generator[Batch, None, None]:
        schedule = self._pipeline.schedule
        schedule.stay_in_epoch()
        while (left := count - schedule.upcoming.steps) > 0:
            with closing(iter(self)) as batches:
                yield from islice(batches, left)
            if schedule.position.has_begun:  # even a single step was no look
                schedule.restore(schedule.position)

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. The current one keeps a restored position."""
        self._pipeline.set_epoch(epoch)

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """The position after the batches handed out, or after the first `consumed` of the latest pass."""
        schedule = self._pipeline.schedule
        position = schedule.position if consumed is None else schedule.position_after(consumed)
        return self._pipeline.states.write(position)

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Have the next pass go on from a stored position, on any number of ranks.

        With `strict=False`, changed data or settings give a warning. After a change of batch size, budget,
        buckets or weights, or with more datasets at the end of the list, the epoch goes on with the samples
        that it has not had. Where that cannot be done, the next epoch starts.
        """
        self._pipeline.restore(state, switch("strict", strict))
