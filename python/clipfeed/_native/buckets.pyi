from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import torch

SMALLEST_POOLED_BYTES: int
IDLE_LIMIT: int

class Lease:
    """A writable buffer from the pool, which takes it back when this object dies."""

    def __init__(self, nbytes: int) -> None: ...

def idle_bytes() -> int: ...
def try_copy(out: torch.Tensor, source: torch.Tensor) -> bool:
    """Copies and returns True, unless the copy needs torch."""

class Queue:
    """Samples sorted by the given axes of their video's shape: one gives a number, several a tuple."""

    batch_size: int
    def __init__(self, keys: Iterable[Hashable], axes: Sequence[int], batch_size: int) -> None: ...
    def put(self, samples: Iterable[object], /) -> list[Any]:
        """Returns the samples that it refused."""
    def take(self, choice: Callable[[Sequence[int]], int], /) -> list[dict[str, Any]] | None:
        """A batch from the full bucket that `choice` picks. With none full, `choice` is not called."""
    def take_leftovers(self) -> list[dict[str, Any]]: ...
    def contents(self) -> dict[Any, list[dict[str, Any]]]: ...
    @property
    def accepted(self) -> int: ...
    @property
    def waiting(self) -> int: ...

class Collator:
    def __init__(
        self,
        stack: bool,
        empty: Callable[..., torch.Tensor],
        join_with_torch: Callable[[str, list[Any], bool | None], torch.Tensor],
    ) -> None: ...
    def collate(self, samples: list[dict[str, Any]], pin_memory: bool | None, /) -> dict[str, Any] | None:
        """None if the samples' keys differ."""
