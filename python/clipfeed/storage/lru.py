"""The values that were used last, up to a total size."""

from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")


class LRU(Generic[T]):
    """Threads may share it. Each of its steps is atomic, so it has no lock that a fork could find held."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self.clear = self._entries.clear

    @property
    def size(self) -> int:
        return sum(size for _, size in list(self._entries.values()))

    def get(self, key: Hashable) -> T | None:
        with suppress(KeyError):
            self._entries.move_to_end(key)
            return self._entries[key][0]
        return None

    def add(self, key: Hashable, value: T, size: int = 1) -> None:
        """The latest value stays, whatever its size."""
        self._entries[key] = value, size
        excess = self.size - self._limit
        with suppress(KeyError):  # another thread has emptied it
            while excess > 0 and len(self._entries) > 1:
                excess -= self._entries.popitem(last=False)[1][1]
