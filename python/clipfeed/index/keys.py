"""Makes keys unique, without keeping them all."""

import hashlib
import re
import unicodedata

import numpy as np

from clipfeed.index.multimap import Multimap

_NUMBERED = re.compile(r"(.*)#([1-9][0-9]{0,17})", re.DOTALL)


class Keys:
    """A key that is taken gets `#2`, `#3` and so on."""

    def __init__(self) -> None:
        self._seen = Multimap()  # the names' hashes
        self._uses: dict[str, int] = {}  # of the names that were repeated
        self._numbered: set[str] = set()  # the names that came with such a number

    def unique(self, names: list[str]) -> list[str]:
        keys = [unicodedata.normalize("NFC", name) for name in names]  # macOS spells accents another way
        digests = [
            hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=8).digest() for key in keys
        ]
        hashes = np.frombuffer(b"".join(digests), np.int64)
        distinct, first = np.unique(hashes, return_index=True)
        repeated = np.ones(len(keys), bool)
        repeated[first] = self._seen.count(distinct) > 0
        self._seen.add(distinct, first)
        for i, again in enumerate(repeated.tolist()):
            if again or "#" in keys[i]:
                keys[i] = self._number(keys[i], again)
        return keys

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
