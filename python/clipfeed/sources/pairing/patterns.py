"""How a stream names its files: by a column, or by a pattern such as `../masks/{stem}.*`."""

import bisect
import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from clipfeed.records.record import Rejection
from clipfeed.sources.spellings import composed
from clipfeed.storage.names import split_suffix

T = TypeVar("T")
_STEM = "{stem}"


def check_source(source: str | os.PathLike[str]) -> str:
    if not isinstance(source, str | os.PathLike) or not (text := os.fspath(source).replace(os.sep, "/")):
        raise TypeError(
            f"a stream's source is a column or a pattern such as '{_STEM}.depth.mp4', not {source!r}"
        )
    if re.search("[{}]", text.replace(_STEM, "")):
        raise ValueError(f"the only field of a pattern is {_STEM}, but {text!r} has another")
    after = text.partition("*")[2]
    if "/" in after or _STEM in after:
        raise ValueError(
            f"in a pattern, * may stand only in the file's name and after {_STEM}, not as in {text!r}"
        )
    return text


class Wanted(NamedTuple):
    """A path, and the pattern for what follows it. They are apart since a video's own name may hold a `*`."""

    path: str
    rest: str = ""

    @classmethod
    def from_pattern(cls, pattern: str, stem: str) -> "Wanted":
        head, star, rest = pattern.partition("*")
        return cls(head.replace(_STEM, stem), star + rest)

    def __str__(self) -> str:
        return self.path + self.rest


class Listing(Generic[T]):
    """The files of a folder or archive, by their names in it."""

    def __init__(self, files: Mapping[str, T]) -> None:
        self._files = {composed(name): file for name, file in files.items()}
        self._names = sorted(self._files)

    def get(self, name: str) -> T | None:
        return self._files.get(composed(name))

    def matches(self, wanted: Wanted, kinds: Sequence[Collection[str]], own: T | None) -> dict[str, T]:
        """Those with the first kind of suffix that any has. A wildcard never finds the video's `own` file."""
        head = composed(wanted.path)
        if not wanted.rest:
            return {head: self._files[head]} if head in self._files else {}
        rest = "[^/]*".join(map(re.escape, composed(wanted.rest).split("*")))
        if str(wanted).endswith(".*"):  # one suffix, or `a.*` would take `a.1.png` from `a.1.mp4`
            rest = rest.removesuffix("[^/]*") + "[^/.]*"
        first, stop = (bisect.bisect_left(self._names, x) for x in (head, head + "\U0010ffff"))
        names = [
            x for x in self._names[first:stop] if re.fullmatch(rest, x[len(head) :]) and self._files[x] != own
        ]
        found = ({x: self._files[x] for x in names if split_suffix(x)[1] in suffixes} for suffixes in kinds)
        return next(filter(None, found), {})


def why_not_one(place: str, names: Collection[str]) -> Rejection:
    if names:
        return Rejection("ambiguous", f"ambiguous: {place} may be {' or '.join(list(names)[:3])}")
    return Rejection("missing", f"missing: {place}")
