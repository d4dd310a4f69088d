"""Accelerate's `gather_for_metrics`, for batches whose sizes differ among the ranks."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from clipfeed.collate import Batch

if TYPE_CHECKING:
    from accelerate import Accelerator


class Gatherer:
    """It takes that method's place. Outside a loop over one of our loaders it changes nothing."""

    def __init__(self, accelerator: "Accelerator") -> None:
        self._accelerator, self._usual = accelerator, accelerator.gather_for_metrics
        self._repeat: torch.Tensor | None = None  # of the batch at hand

    @classmethod
    def of(cls, accelerator: "Accelerator") -> "Gatherer":
        if not isinstance(accelerator.gather_for_metrics, cls):
            accelerator.gather_for_metrics = cls(accelerator)
        gatherer: Gatherer = accelerator.gather_for_metrics
        return gatherer

    def watching(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        outer = self._repeat
        try:
            for batch in batches:
                self._repeat = batch["repeat"]
                yield batch
        finally:
            self._repeat = outer

    @property
    def clips(self) -> int:
        """In the batch at hand."""
        return 0 if self._repeat is None else len(self._repeat)

    def __call__(self, input_data: Any, use_gather_object: bool = False) -> Any:
        """What has a row for each clip loses those of the repeats."""
        if self._repeat is None:
            return self._usual(input_data, use_gather_object)
        if not use_gather_object and all(map(torch.is_tensor, tree_leaves(input_data))):
            return tree_map(self._gather, input_data)
        if isinstance(input_data, list) and len(input_data) == self.clips:
            input_data = [x for x, repeat in zip(input_data, self._repeat, strict=True) if not repeat]
        return self._usual(input_data, True)

    def _gather(self, tensor: torch.Tensor) -> torch.Tensor:
        assert self._repeat is not None
        rows = tensor if tensor.ndim else tensor[None]
        if tensor.shape[:1] == self._repeat.shape:
            rows = rows[~self._repeat.to(rows.device)]
        counts = self._accelerator.gather(torch.tensor([len(rows)], device=rows.device)).tolist()
        padded = rows.new_zeros((max(1, *counts), *rows.shape[1:]))
        padded[: len(rows)] = rows
        parts = self._accelerator.gather(padded).chunk(len(counts))
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])
