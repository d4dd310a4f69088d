"""Where a tensor's elements lie in a file. Every format's header is parsed into this."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

_MOST_DIMENSIONS = 64
_MOST_EXPANDED_BYTES = 1 << 30


class StoredTensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    offset: int  # of the first element, in bytes
    strides: tuple[int, ...]  # in elements
    swapped: bool = False  # the byte order is not this machine's
    refusal: str = ""  # why it cannot be read, which matters only if it is wanted

    @property
    def span(self) -> int:
        """The bytes from the start of the first element to the end of the last."""
        if 0 in self.shape:
            return 0
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.itemsize

    def narrow(self, dim: int, start: int, length: int) -> "StoredTensor":
        if not 0 <= start <= start + length <= self.shape[dim]:
            raise IndexError(
                f"a window of {length} from {start} does not fit in a dimension of {self.shape[dim]}"
            )
        dim %= len(self.shape)
        shape = (*self.shape[:dim], length, *self.shape[dim + 1 :])
        return self._replace(
            shape=shape, offset=self.offset + start * self.strides[dim] * self.dtype.itemsize
        )

    def permute(self, dims: Sequence[int]) -> "StoredTensor":
        """Axes that are not named are dropped."""
        shape, strides = (tuple(values[dim] for dim in dims) for values in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def within(self, start: int, stop: int) -> "StoredTensor":
        """Check that the tensor lies between two offsets, and return it."""
        if self.span and not start <= self.offset <= stop - self.span:
            raise ValueError("a tensor reaches past its data, so the file is truncated or damaged")
        if math.prod(self.shape) * self.dtype.itemsize > max(self.span, _MOST_EXPANDED_BYTES):
            raise ValueError("a tensor repeats its elements to more than 1 GiB")
        return self


class Described(dict[str, StoredTensor]):
    """A file's tensors by name, and the plain `numbers` that a pickled dict holds beside them."""

    def __init__(self, tensors: Mapping[str, StoredTensor], beside: object = None) -> None:
        super().__init__(tensors)
        values = beside.items() if isinstance(beside, dict) else ()
        self.numbers: dict[str, float] = {name: x for name, x in values if isinstance(x, int | float)}


def counts(values: object) -> tuple[int, ...]:
    """A shape, strides or offsets from a header."""
    if (
        not isinstance(values, list | tuple)
        or len(values) > _MOST_DIMENSIONS
        or not all(type(value) is int and 0 <= value < 1 << 62 for value in values)
    ):
        raise ValueError("the header has a bad shape or offset")
    return tuple(values)


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


def dtype_named(name: str) -> torch.dtype:
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype) or name.startswith("q"):
        raise ValueError(f"elements of type {name} are not supported")
    return dtype
