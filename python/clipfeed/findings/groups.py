"""Rows that are equal."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def groups_of(*columns: NDArray[Any]) -> NDArray[np.int64]:
    """For each row, the position of the first that equals it in every column."""
    order = np.lexsort(columns)
    starts = np.zeros(len(order), bool)
    for column in columns:
        starts[1:] |= column[order[1:]] != column[order[:-1]]
    firsts = np.empty(len(order), np.int64)
    firsts[order] = order[np.maximum.accumulate(np.where(starts, np.arange(len(order)), 0))]
    return firsts
