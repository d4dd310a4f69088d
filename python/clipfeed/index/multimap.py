"""A growing map from hashes to numbers, at 16 bytes for each entry.

Arrow's joins and `index_in` make their hash table anew at each call, and a build asks once for each batch.
"""

import numpy as np

from clipfeed.records.arrow import Numbers


class Multimap:
    """Sorted runs, which merge when they are of like length. All the values of one key come in one `add`."""

    def __init__(self) -> None:
        self._runs: list[tuple[Numbers, Numbers]] = []

    def add(self, keys: Numbers, values: Numbers) -> None:
        """A key that is known keeps what it has."""
        new = self.count(keys) == 0
        keys, values = keys[new], values[new]
        while self._runs and len(self._runs[-1][0]) <= 2 * len(keys):
            earlier = self._runs.pop()
            keys, values = np.concatenate([earlier[0], keys]), np.concatenate([earlier[1], values])
        order = np.argsort(keys, kind="stable")
        self._runs.append((keys[order], values[order]))

    def count(self, keys: Numbers) -> Numbers:
        counts = np.zeros(len(keys), np.int64)
        for known, _ in self._runs:
            counts += _ranges(known, keys)[1]
        return counts

    def find(self, keys: Numbers) -> tuple[Numbers, Numbers]:
        """Each key's position in `keys`, once for each of its values; and those values."""
        found = [(np.empty(0, np.int64),) * 2]
        for known, values in self._runs:
            first, counts = _ranges(known, keys)
            owners = np.repeat(np.arange(len(keys)), counts)
            found.append(
                (owners, values[(first - counts.cumsum() + counts)[owners] + np.arange(len(owners))])
            )
        owners, values = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(owners, kind="stable")
        return owners[order], values[order]


def _ranges(known: Numbers, keys: Numbers) -> tuple[Numbers, Numbers]:
    """Where each key starts among the sorted ones, and how many there are. Most keys are not there."""
    first, counts = known.searchsorted(keys), np.zeros(len(keys), np.int64)
    present = np.flatnonzero(known.take(first, mode="clip") == keys) if len(known) else first[:0]
    counts[present] = known.searchsorted(keys[present], "right") - first[present]
    return first, counts
