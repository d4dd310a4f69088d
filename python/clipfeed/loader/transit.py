"""Clips on their way back from a worker, with their tensors as plain bytes.

A process pool would send a tensor through shared memory, at one open file for each. Ray hands an array over
without a copy, and lets nobody write to it.
"""

from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from clipfeed import buffers
from clipfeed.loader.spec import Clip


class _Bytes:
    def __init__(self, tensor: torch.Tensor) -> None:
        self.shape, self.dtype = tensor.shape, tensor.dtype
        flat = tensor.resolve_conj().resolve_neg().contiguous().as_strided([tensor.numel()], [1])
        self.data: np.ndarray = flat.view(torch.uint8).numpy()

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """Its memory as if it could be written, since torch has no other kind of tensor."""
        return self.data.__array_interface__ | {"data": (self.data.ctypes.data, False)}

    def borrowed(self) -> torch.Tensor:
        """Only to be read."""
        data = np.asarray(self) if self.data.ctypes.data % self.dtype.itemsize == 0 else self.data.copy()
        return torch.from_numpy(data).view(self.dtype).view(self.shape)

    def owned(self) -> torch.Tensor:
        if self.data.flags.writeable:
            return self.borrowed()
        buffers.copy_into(own := buffers.empty(self.shape, self.dtype), self.borrowed())
        return own


def sent(clips: list[Clip]) -> list[Clip]:
    return [clip._replace(sample=tree_map_only(torch.Tensor, _as_bytes, clip.sample)) for clip in clips]


def received(clips: list[Clip], are_joined: bool) -> list[Clip]:
    """If a sample's tensors `are_joined` into a batch and nothing else sees them, that is their one copy."""

    def value(given: Any) -> Any:
        if isinstance(given, _Bytes) and are_joined:
            return given.borrowed()
        return tree_map_only((_Bytes, np.ndarray), _owned, given)

    return [clip._replace(sample={name: value(x) for name, x in clip.sample.items()}) for clip in clips]


def _owned(given: _Bytes | np.ndarray) -> torch.Tensor | np.ndarray:
    return given.owned() if isinstance(given, _Bytes) else np.require(given, requirements="W")


def _as_bytes(tensor: torch.Tensor) -> _Bytes | torch.Tensor:
    is_plain = type(tensor) is torch.Tensor and tensor.is_cpu and tensor.layout == torch.strided
    if is_plain and tensor.numel() and not (tensor.requires_grad or tensor.is_quantized):
        return _Bytes(tensor)
    return tensor
