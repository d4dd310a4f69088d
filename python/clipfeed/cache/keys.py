"""The keys of entries. Changing how one is made has every cache encoded again.

Note [Prefixes]: the loader draws a window by the sample's key, and a bucket by its position. Those change
when files are renamed or added, and the new draws are no better than the old. So a key's prefix is
made of all but the draws, and a key that the cache lacks takes over one with its prefix that nothing else
asks for.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed.cache.entries import KEY

Keys = NDArray[np.bytes_]
_PREFIX = np.dtype("S10")


def caption_keys(texts: Iterable[str]) -> Keys:
    return _digests((text.encode(errors="surrogatepass") for text in texts), KEY.itemsize).view(KEY).ravel()


def number_for(settings: object) -> int:
    return number_of_text(json.dumps(settings, sort_keys=True, separators=(",", ":"), default=str))


def number_of_text(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def keys_of(prefix: Iterable[Any], draws: Iterable[Any]) -> Keys:
    """Each is some columns of numbers, of which a row makes a key."""
    parts = _hashed(prefix, _PREFIX.itemsize), _hashed(draws, KEY.itemsize - _PREFIX.itemsize)
    return np.hstack(parts).view(KEY).ravel()


def numbered(prefix: Iterable[Any], numbers: NDArray[Any]) -> Keys:
    """Keys that end in a number, which `numbers_in` gives back."""
    ends = numbers.astype("<u8")[:, None].view(np.uint8)[:, : KEY.itemsize - _PREFIX.itemsize]
    return np.hstack([_hashed(prefix, _PREFIX.itemsize), ends]).view(KEY).ravel()


def numbers_in(keys: Keys) -> NDArray[np.int32]:
    return np.ndarray(len(keys), "<i4", keys.tobytes() + bytes(KEY.itemsize), _PREFIX.itemsize, KEY.itemsize)


def salted(keys: Keys, salts: Any) -> Keys:
    """With one number, or one for each key. Keys keep a common prefix only if their salts are equal."""
    halves = np.ascontiguousarray(keys).view("<i8").reshape(-1, 2)
    return np.asarray(halves ^ np.reshape(salts, (-1, 1)), "<i8").ravel().view(KEY)


def numbers_of(columns: Iterable[Any]) -> NDArray[np.int64]:
    """A hash of each row."""
    return _hashed(columns, 8).view("<i8").ravel()


def adopt(wanted: Keys, held: Keys) -> Keys:
    """What stands for each wanted key; see Note [Prefixes]. The first that is wanted has the first choice."""
    keys, first, places = np.unique(wanted, return_index=True, return_inverse=True)
    if not len(lacking := np.flatnonzero(~np.isin(keys, held))):
        return wanted
    spare = np.setdiff1d(held, keys)
    lacking = lacking[np.lexsort((first[lacking], keys[lacking].astype(_PREFIX)))]
    prefixes, offered = keys[lacking].astype(_PREFIX), spare.astype(_PREFIX)
    turns = np.arange(len(lacking)) - prefixes.searchsorted(prefixes)
    choices = offered.searchsorted(prefixes) + turns
    served = choices < offered.searchsorted(prefixes, "right")
    keys[lacking[served]] = spare[choices[served]]
    return keys[places]


def firsts(positions: NDArray[Any], keys: Keys) -> NDArray[Any]:
    """Of the positions, the first that has each key."""
    return np.sort(positions[np.unique(keys, return_index=True)[1]])


def _hashed(columns: Iterable[Any], size: int) -> NDArray[np.uint8]:
    """Whole numbers count as int64 and the others as float64."""
    arrays = np.broadcast_arrays(*columns)
    words = [x.astype("<f8").view("<i8") if x.dtype.kind == "f" else x.astype("<i8") for x in arrays]
    return _digests(np.stack(words, 1).view(f"V{8 * len(words)}").ravel().tolist(), size)


def _digests(items: Iterable[bytes], size: int) -> NDArray[np.uint8]:
    joined = b"".join([hashlib.blake2b(item, digest_size=size).digest() for item in items])
    return np.frombuffer(joined, np.uint8).reshape(-1, size)
