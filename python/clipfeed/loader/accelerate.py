"""Tells Accelerate, where it is in use, which batch ends an epoch. It then syncs accumulated gradients."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _LastBatch:
    end_of_dataloader, remainder = True, 0  # the rest of a last batch is marked in `repeat`, not cut


@contextmanager
def step(last: bool) -> Iterator[None]:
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
