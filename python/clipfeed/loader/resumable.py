"""What a loader and its latent cache have in common: epochs, and a position in them."""

from collections.abc import Mapping
from typing import Any, TypeVar

from clipfeed.arguments import switch
from clipfeed.index.index import Rejected
from clipfeed.loader.pipeline import Pipeline

Own = TypeVar("Own")


class Resumable:
    _pipeline: Pipeline

    def __len__(self) -> int:
        """The steps of the whole epoch, which are the same on every rank."""
        return self._pipeline.schedule.whole_epoch().steps

    @property
    def sampler(self: Own) -> Own:
        """Frameworks call `loader.sampler.set_epoch`."""
        return self

    @property
    def epoch(self) -> int:
        return self._pipeline.schedule.position.epoch

    @property
    def left_out(self) -> list[Rejected]:
        """The samples that the index rejected or that fit no bucket, each with its reason."""
        return self._pipeline.left_out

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

        With `strict=False`, changed data or settings give a warning. The pass then goes on exactly if the
        plan is the same, as after editing captions, and otherwise at the next epoch.
        """
        self._pipeline.restore(state, switch("strict", strict))
