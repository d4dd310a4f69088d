"""Makes keys unique, without keeping them all."""

import re
import unicodedata
from typing import Any

import numpy as np

from clipfeed.index.multimap import Multimap
from clipfeed.records.arrow import array_of, characters

_NUMBERED = re.compile(r"(.*)#([1-9][0-9]{0,17})", re.DOTALL)


class UniqueKeys:
    """A key that is taken gets `#2`, `#3` and so on."""

    def __init__(self) -> None:
        self._seen = Multimap()  # the names' hashes
        self._uses: dict[str, int] = {}  # of the names that were repeated
        self._numbered: set[str] = set()  # the names that came with such a number

    def unique(self, names: Any) -> Any:
        """Of a column."""
        keys = names.to_pylist()
        if not bytes(characters(names)).isascii():  # macOS spells accents another way
            keys = [unicodedata.normalize("NFC", key) for key in keys]
        distinct, first = np.unique(np.fromiter(map(hash, keys), np.int64, len(keys)), return_index=True)
        repeated = np.ones(len(keys), bool)
        repeated[first] = self._seen.count(distinct) > 0
        self._seen.add(distinct, first)
        numbered = b"#" in bytes(characters(names))
        for i in range(len(keys)) if numbered else np.flatnonzero(repeated).tolist():
            keys[i] = self._number(keys[i], bool(repeated[i]))
        return array_of("key", keys)

    def _number(self, name: str, again: bool) -> str:
        if not again:
            match = _NUMBERED.fullmatch(name)
            if not match:
                return name
            if not 2 <= int(match[2]) <= self._uses.get(match[1], 1):
                self._numbered.add(name)
                return name
        while True:
            self._uses[name] = self._uses.get(name, 1) + 1
            if (key := f"{name}#{self._uses[name]}") not in self._numbered:
                return key
