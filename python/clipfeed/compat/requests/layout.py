"""Requests laid end to end in one array, and cut into batches."""

import operator
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

MAX_LENGTH = 2**31 - 1
_BATCH_TOKENS = 1 << 16  # a batch and its text stay in the processor's cache


def check_not_negative(**values: float) -> None:
    for name, value in values.items():
        if not value >= 0:  # NaN too
            raise ValueError(f"{name} must not be negative, got {value}")


def naturals(name: str, values: Iterable[int], most: int = 2**63 - 1) -> Integers:
    """`values` as an array. Raises unless all are integers from 0 to `most`."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iu":
        numbers = values
    else:
        try:
            numbers = np.array([operator.index(value) for value in values], dtype=object)
        except TypeError as error:
            raise TypeError(f"{name} must be a sequence of integers: {error}") from None
    check_not_negative(**{name: numbers.min(initial=0)})
    if (highest := int(numbers.max(initial=0))) > most:
        raise ValueError(f"{name} must be at most {most}, got {highest}")
    return numbers.astype(np.int64)


def offsets_of(name: str, lengths: Iterable[int]) -> Integers:
    """Where each request starts, then where the last one ends."""
    return np.concatenate(([0], naturals(name, lengths, MAX_LENGTH).cumsum()), dtype=np.int64)


def batches(offsets: Integers) -> Iterator[tuple[slice, Integers]]:
    """Small groups of whole requests: which they are, and their offsets from 0."""
    first = 0
    while first < len(offsets) - 1:
        last = min(int(offsets.searchsorted(offsets[first] + _BATCH_TOKENS)), len(offsets) - 1)
        yield slice(first, last), offsets[first : last + 1] - offsets[first]
        first = last
