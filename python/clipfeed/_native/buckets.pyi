from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import torch

SMALLEST_POOLED_BYTES: int
IDLE_LIMIT: int

class Lease:
    """A writable buffer from the pool, which takes it back when this object dies."""

    def __init__(self, nbytes: int) -> None: ...

def idle_bytes() -> int: ...
def try_copy(out: torch.Tensor, source: torch.Tensor) -> bool:
    """Copies and returns True, unless the copy needs torch."""

class Collator:
    """`empty` is that of clipfeed.buffers, and `torch_join` is torch's stack or cat, for small batches.

    `join_with_torch(key, values, pin_memory)` takes the tensors that need more than a copy of their bytes.
    `refuse_key(key)` raises the error for a key that only some samples have.
    """

    def __init__(
        self,
        stack: bool,
        empty: Callable[..., torch.Tensor],
        torch_join: Callable[[list[Any]], torch.Tensor],
        join_with_torch: Callable[[str, list[Any], bool | None], torch.Tensor],
        refuse_key: Callable[[str], NoReturn],
    ) -> None: ...
    def collate(self, samples: Iterable[Mapping[str, Any]], pin_memory: bool | None, /) -> dict[str, Any]: ...

class Queue:
    """Samples sorted by their video's extents along one or two axes, a bucket for each distinct key.

    `random.choice` picks among full buckets. `drop(samples, inner_batch)` is told of those that fit none.
    """

    batch_size: int
    def __init__(
        self,
        keys: Sequence[Sequence[int]],
        axes: Sequence[int],
        batch_size: int,
        random: object,
        collator: Collator,
        drop: Callable[[list[Any], Any], None],
    ) -> None: ...
    def next_batch(self, inner_batches: Iterator[Any], /) -> dict[str, Any] | None:
        """Reads until a bucket is full, and collates a batch. None if the iterator ends first."""
    def next_leftovers(self) -> dict[str, Any] | None: ...
    def take(self) -> list[dict[str, Any]] | None:
        """The samples of one batch, if a bucket is full."""
    def contents(self) -> list[list[dict[str, Any]]]: ...
    @property
    def accepted(self) -> int: ...
    @property
    def waiting(self) -> int: ...
