"""Rules about the names of files, which folders and archives share."""

import codecs
import itertools
import re
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
_HIDDEN = re.compile(r"(?:^|/)(?:\.+[^./]|(?:__MACOSX|proxies-v\d+)(?:/|$))")


def is_hidden(name: str) -> bool:
    """Whether the file, or a folder in its relative path, is one that tools leave beside the data."""
    return _HIDDEN.search(name) is not None


def split_suffix(name: str) -> tuple[str, str]:
    """`("clips/a.2", ".mp4")` for `clips/a.2.MP4`."""
    stem, dot, ending = name.rpartition(".")
    return (name, "") if not dot or "/" in ending else (stem, "." + ending.strip().lower())


def split_first_dot(name: str) -> tuple[str, str]:
    """WebDataset's rule: `("clips/a", ".2.MP4")` for `clips/a.2.MP4`."""
    folder, slash, base = name.rpartition("/")
    stem, dot, ending = base.partition(".")
    return folder + slash + stem, dot + ending


def group_files(
    files: Iterable[tuple[str, T]], split: Callable[[str], tuple[str, str]], *, adjacent: bool = False
) -> list[tuple[str, dict[str, T]]]:
    """Each stem with its files by suffix, of which the last counts. `adjacent` groups only neighbours."""
    named = ((*parts, file) for name, file in files if (parts := split(name))[1])
    groups: dict[tuple[int, str], dict[str, T]] = {}
    for number, (stem, run) in enumerate(itertools.groupby(named, lambda item: item[0])):
        groups.setdefault((number * adjacent, stem), {}).update(item[1:] for item in run)
    return [(stem, group) for (_, stem), group in groups.items()]


def quoted(name: str) -> str:
    """The name in ASCII and in quotes, as stored hashes spell it."""
    if name.isascii() and name.isprintable() and "'" not in name and "\\" not in name:
        return f"'{name}'"
    escaped = codecs.unicode_escape_encode(name)[0].decode()
    if "'" not in name:
        return f"'{escaped}'"
    return f'"{escaped}"' if '"' not in name else "'" + escaped.replace("'", r"\'") + "'"
