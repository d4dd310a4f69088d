"""Hashes of the files' keys, which stay the same whatever else a dataset holds."""

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import plan
from clipfeed.index.view import IndexView
from clipfeed.records.arrow import characters, lengths


def file_hashes(view: IndexView, seed: int = 0) -> NDArray[np.uint64]:
    """One for each sample."""
    pieces = view.column("key", whole_rows=True)
    hashes = [plan.hash_file_keys(np.frombuffer(characters(x), np.uint8), lengths(x), seed) for x in pieces]
    return np.concatenate([np.empty(0, np.uint64), *hashes])
