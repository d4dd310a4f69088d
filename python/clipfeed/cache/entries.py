"""An entry is a few tensors under a 16-byte key. Its form describes them, and its parts are their bytes."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from clipfeed import buffers
from clipfeed._native import cache as native
from clipfeed.formats.tensors.describe import SAFETENSORS_TYPES
from clipfeed.formats.tensors.stored import counts, dtype_named

KEY = np.dtype("S16")
Bytes = NDArray[np.uint8]

_DTYPES = {code: dtype_named(name) for code, name in SAFETENSORS_TYPES.items()}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


class Field(NamedTuple):
    name: str
    code: str  #: safetensors' name for the dtype
    shape: tuple[int, ...]

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.code]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


Form = tuple[Field, ...]


class CacheEntry(NamedTuple):
    key: bytes
    form: Form
    parts: Sequence[Bytes]

    def checksum(self) -> int:
        return native.checksum(self.parts, seed_of(self.key))


def key_list(keys: NDArray[np.bytes_]) -> list[bytes]:
    """With the zeros at their ends, which NumPy would strip."""
    return list(keys.view(f"V{KEY.itemsize}").tolist())


def seed_of(key: bytes) -> int:
    """The checksum starts from the key, so that one entry's bytes never pass for another's."""
    return int.from_bytes(key[:8], "little")


def entries_of(keys: Sequence[bytes], tensors: Mapping[str, torch.Tensor]) -> list[CacheEntry]:
    """One for each row of the tensors, in memory of their own, as an encoder may use its outputs again."""
    for name, tensor in tensors.items():
        if tensor.dtype not in _CODES or tensor.layout != torch.strided:
            raise TypeError(f"safetensors cannot store {name!r}, a {tensor.layout} tensor of {tensor.dtype}")
    names = sorted(tensors, key=lambda name: (-tensors[name].itemsize, name))  # so that each is aligned
    form = tuple(Field(name, _CODES[tensors[name].dtype], tuple(tensors[name].shape[1:])) for name in names)
    rows = [rows_of(_copy(tensors[name])) for name in names]
    return [CacheEntry(key, form, [row[i] for row in rows]) for i, key in enumerate(keys)]


def rows_of(tensor: torch.Tensor) -> Bytes:
    """The memory of a contiguous tensor, with a row for each index of its first axis."""
    if not tensor.numel():
        return np.empty((len(tensor), 0), np.uint8)
    return tensor.view(-1).view(torch.uint8).numpy().reshape(len(tensor), -1)


def split(data: bytes, form: Form) -> list[Bytes]:
    return np.split(np.frombuffer(data, np.uint8), np.cumsum([field.nbytes for field in form])[:-1])


@lru_cache(4096)
def size_of(form: Form) -> int:
    return sum(field.nbytes for field in form)


@lru_cache(4096)
def form_text(form: Form) -> str:
    return json.dumps(form, separators=(",", ":"))


@lru_cache(4096)
def parse_form(text: str | bytes) -> Form:
    """Raises `ValueError` or `TypeError`."""
    form = tuple(Field(name, code, counts(shape)) for name, code, shape in json.loads(text))
    if not form or not all(isinstance(field.name, str) and field.code in _DTYPES for field in form):
        raise ValueError("an entry has no tensors, or some of an unknown type")
    return form


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    buffers.copy_into(out := buffers.empty(tensor.shape, tensor.dtype), tensor.detach())
    return out
