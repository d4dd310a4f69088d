"""The parts of a location, and the keys made from them."""

import os
from collections.abc import Sequence
from pathlib import Path

from clipfeed.storage.names import split_suffix
from clipfeed.storage.urls import is_url, plain_path


def absolute(path: str | os.PathLike[str]) -> str:
    """A location that does not depend on the working folder. Links are not followed."""
    location = os.fspath(path)
    return location if is_url(location) else os.path.abspath(Path(location).expanduser())  # noqa: PTH100


def base_name(location: str) -> str:
    return plain_path(location).rpartition("/")[2]


def suffix(location: str) -> str:
    return split_suffix(plain_path(location) if ":" in location else location)[1]


def short_names(locations: Sequence[str], base: str | None = None) -> list[str]:
    """The locations below `base` if all lie there, or else below the deepest folder that they share."""
    names = [plain_path(location) for location in locations]
    start = shared_length(names, base)
    return [name[start:] for name in names]


def shared_length(names: Sequence[str], base: str | None) -> int:
    shared = os.path.commonprefix(names)  # noqa: RUF071 (cut at a slash below)
    if base is not None and shared.startswith(prefix := plain_path(base).rstrip("/") + "/"):
        shared = prefix
    return shared.rfind("/") + 1
