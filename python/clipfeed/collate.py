"""Turns a list of sample dicts into a batch: tensors are joined, and other values are listed."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import torch

from clipfeed import buffers
from clipfeed._native import buckets
from clipfeed.errors import ClipfeedError

Sample = dict[str, Any]
Batch = dict[str, Any]

# A sample's keys for its text embeddings, and their names under a batch's "text".
_EMBEDDINGS = {
    "prompt_embed": "prompt_embeds",
    "prompt_attention_mask": "prompt_attention_mask",
    "pooled_prompt_embed": "pooled_prompt_embeds",
}


def gather_embeddings(batch: Batch, *, complete: bool = True) -> Batch:
    """Moves text embeddings under "text". With `complete`, one of them calls for all three."""
    if "prompt_embed" in batch:
        if complete and (missing := [key for key in _EMBEDDINGS if key not in batch]):
            raise ClipfeedError(f"samples with 'prompt_embed' also need {' and '.join(map(repr, missing))}")
        batch["text"] = {name: batch.pop(key) for key, name in _EMBEDDINGS.items() if key in batch}
    return batch


def varying_axes(shapes: Iterable[Sequence[int]]) -> list[int]:
    return [axis for axis, extents in enumerate(zip(*shapes, strict=False)) if len(set(extents)) > 1]


class Padding(NamedTuple):
    """How tensors of one name get one shape: with zeros at the end of an axis."""

    axis: int  #: of a sample's tensor
    mask: str | None = None  #: the name of a tensor that tells the real part
    length: int | None = None  #: which none may exceed; by default the batch's longest


def pad(samples: Sequence[Sample], name: str, padding: Padding) -> None:
    """A new mask has an axis of length one before the padded one. One that the samples have is padded too."""
    axis, mask = padding.axis, padding.mask
    length = padding.length or max(sample[name].shape[axis] for sample in samples)
    for sample in samples:
        if mask:
            real = (
                sample[mask] if mask in sample else torch.ones(1, sample[name].shape[axis], dtype=torch.bool)
            )
            sample[mask] = _padded(real, 1, length)
        sample[name] = _padded(sample[name], axis, length)


def _padded(tensor: torch.Tensor, axis: int, length: int) -> torch.Tensor:
    if tensor.shape[axis] >= length:
        return tensor
    shape = list(tensor.shape)
    shape[axis] = length
    longer = tensor.new_zeros(shape)
    longer.narrow(axis, 0, tensor.shape[axis]).copy_(tensor)
    return longer


def _refuse_key(key: str) -> NoReturn:
    raise ClipfeedError(f"only some samples of one batch have {key!r}; they all need the same keys")


def _join_with_torch(
    join: Callable[[list[Any]], torch.Tensor], key: str, values: list[Any], pin_memory: bool | None
) -> torch.Tensor:
    """Takes what is more than a copy of bytes: other devices, autograd, subclasses and mixed dtypes."""
    try:
        joined = join(values)
    except torch.cuda.OutOfMemoryError:
        raise
    except (RuntimeError, TypeError) as error:
        seen = ", ".join(dict.fromkeys(map(_describe, values)))
        raise ClipfeedError(f"cannot join {key!r} into one batch from {seen}: {error}") from error
    if not joined.is_cpu or joined.layout != torch.strided:
        return joined
    pin = values[0].is_pinned() if pin_memory is None else pin_memory
    return joined.pin_memory() if pin else joined


def _describe(value: object) -> str:
    if isinstance(value, torch.Tensor) and not value.is_nested:
        return f"shape {list(value.shape)}"
    return type(value).__name__


def _collator(join: Callable[[list[Any]], torch.Tensor]) -> buckets.Collator:
    stack = join is torch.stack
    return buckets.Collator(stack, buffers.empty, join, partial(_join_with_torch, join), _refuse_key)


# A tensor of the batch is pinned if the first sample's is, unless `collate` is told otherwise.
STACK = _collator(torch.stack)
CONCATENATE = _collator(torch.cat)
