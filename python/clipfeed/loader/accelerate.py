"""What a loader must know of Accelerate, where the script has imported that, and what it must tell it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

ADVICE = (
    "Give `clipfeed.for_accelerate(loader, accelerator)` to `accelerator.prepare`, and iterate over that. "
    "With the Trainer of transformers, derive from `clipfeed.TrainerMixin` and give the loader as "
    "`train_dataset`"
)


def processes() -> int:
    """Of the script's `Accelerator`, or 0 if it has made none."""
    module = sys.modules.get("accelerate.state")
    return int(module.PartialState().num_processes) if module and module.AcceleratorState._shared_state else 0


def is_in_use() -> bool:
    module = sys.modules.get("accelerate.state")
    return bool(module and module.PartialState._shared_state)


class _LastBatch:
    end_of_dataloader, remainder = True, 0  # the rest of a last batch is marked in `repeat`, not cut


@contextmanager
def step(last: bool) -> Iterator[None]:
    """At the batch that ends an epoch, Accelerate syncs accumulated gradients."""
    module = sys.modules.get("accelerate.state")
    if not (module and module.GradientState._shared_state):
        yield
        return
    state, mark = module.GradientState(), _LastBatch()
    # A pass that was never asked for more than its last batch has left its mark.
    state.dataloader_references = [x for x in state.dataloader_references if not isinstance(x, _LastBatch)]
    if last:
        state._add_dataloader(mark)
    try:
        yield
    finally:
        state._remove_dataloader(mark)
