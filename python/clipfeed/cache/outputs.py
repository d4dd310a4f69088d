"""From what the user's functions return to entries."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from clipfeed.cache.entries import CacheEntry, entries_of
from clipfeed.errors import ClipfeedError

Tensors = Mapping[str, torch.Tensor]
_EXPONENTS = {
    torch.bfloat16: (torch.int16, 0x7F80),
    torch.float16: (torch.int16, 0x7C00),
    torch.float32: (torch.int32, 0x7F800000),
}


def clip_entries(
    output: Any, stored: Tensors, keys: Sequence[bytes], labels: Sequence[str], taken: Collection[str]
) -> list[CacheEntry]:
    """The loader's tensors that are `stored` go with it. `taken` are the names that a batch has already."""
    _check_names(output, "encode_clips must return a dict of tensors", taken)
    for name, tensor in output.items():
        if tensor.shape[:1] != (len(keys),):
            raise ValueError(
                f"{name!r} is {list(tensor.shape)}, but its first axis must be the batch's {len(keys)}"
            )
    return _entries({**output, **stored}, keys, labels)


def caption_entries(
    output: Any, keys: Sequence[bytes], texts: Sequence[str], taken: Collection[str]
) -> list[CacheEntry]:
    rule = f"encode_captions must return a dict of tensors for each of its {len(keys)} texts"
    if not isinstance(output, Sequence) or len(output) != len(keys):
        given = f"{len(output)} of them" if isinstance(output, Sequence) else type(output).__name__
        raise TypeError(f"the function of {rule}, not {given}")
    entries = []
    for tensors, key, text in zip(output, keys, texts, strict=True):
        _check_names(tensors, rule, taken)
        entries += _entries({name: x[None] for name, x in tensors.items()}, [key], [caption_label(text)])
    return entries


def caption_label(text: str) -> str:
    return f"the caption {text[:60] + '...' * (len(text) > 60)!r}"


def _check_names(output: Any, rule: str, taken: Collection[str]) -> None:
    if not isinstance(output, Mapping) or not output:
        given = "an empty one" if isinstance(output, Mapping) else type(output).__name__
        raise TypeError(f"the function of {rule}, not {given}")
    for name, tensor in output.items():
        if not isinstance(name, str) or not isinstance(tensor, torch.Tensor):
            raise TypeError(f"the function of {rule}, but {name!r} is a {type(tensor).__name__}")
        if name in taken:
            raise ValueError(f"a batch has {name!r} already; give the tensor another name")


def _entries(tensors: Tensors, keys: Sequence[bytes], labels: Sequence[str]) -> list[CacheEntry]:
    for name, tensor in tensors.items():
        inexact = (tensor.is_floating_point() or tensor.is_complex()) and tensor.numel()
        if inexact and not (sound := _finite(tensor.detach()).reshape(len(keys), -1).all(1)).all():
            label = labels[sound.tolist().index(False)]
            raise ClipfeedError(f"{name!r} of {label} holds NaN or infinity, so its batch was not stored")
    return entries_of(keys, tensors)


def _finite(tensor: torch.Tensor) -> Any:
    """By NumPy where it can, since torch's threads would wait for the cores that are decoding."""
    if tensor.is_cpu and tensor.layout == torch.strided and tensor.dtype in _EXPONENTS:
        kind, exponent = _EXPONENTS[tensor.dtype]
        return tensor.resolve_neg().view(kind).numpy() & exponent != exponent
    return (tensor if tensor.itemsize > 1 else tensor.bfloat16()).isfinite()  # float8 has few operations
