"""The names of columns, and the values that they may hold."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from clipfeed.errors import ClipfeedError
from clipfeed.records import extras

ROW_FIELDS = ("key", "text", "num_frames", "width", "height", "fps", "duration", "aspect")

# In order of preference.
RIVAL_COLUMNS = ("path", "video", "video_path", "file_path", "file_name", "media_path")  #: must agree
IMAGE_COLUMNS = ("image", "image_path", "image_file_name")
PATH_COLUMNS = (*RIVAL_COLUMNS, "video_file_name", *IMAGE_COLUMNS)
TEXT_COLUMNS = ("text", "caption", "prompt", "captions", "cap")
LATENT_COLUMNS = ("latent", "latent_path")
EMBEDDING_COLUMNS = ("text_fea", "prompt_embed_path")

_USUAL = {name.replace("_", ""): name for name in PATH_COLUMNS + LATENT_COLUMNS + EMBEDDING_COLUMNS}

# A manifest's rows, each with its line, and under names as `column_name` gives them.
Rows = list[tuple[int, dict[str, Any]]]


class NotAManifest(ClipfeedError):
    """A file that was read, but names no samples."""


def refuse(location: str, error: NotAManifest) -> None:
    """What a folder does about such a file."""
    raise error


@lru_cache(maxsize=4096)
def column_name(written: str) -> str:
    """`video_path` for ` Video Path`, `VIDEO-PATH` or `videoPath`."""
    words = unicodedata.normalize("NFKC", written).replace("\u200b", "").strip().lower()
    words = words.encode(errors="backslashreplace").decode().replace("\0", "\\x00")  # Arrow holds neither
    name = re.sub(r"[\s-]+", "_", words)
    return _USUAL.get(name.replace("_", ""), name)


def column_names(written: Iterable[str], place: str) -> list[str]:
    names = [column_name(name) for name in written]
    extras.check_count(names, place)
    if len(set(names)) < len(names):
        for i, name in enumerate(names):
            if name and name in names[:i]:
                raise ClipfeedError(f"{place}: two columns are named {name!r}; rename one")
    return names


def with_column_names(row: Mapping[str, Any], place: str) -> dict[str, Any]:
    return dict(zip(column_names(row, place), row.values(), strict=True))


def take_text(row: dict[str, Any], names: Iterable[str], place: str) -> str:
    """Remove the first of the columns that has a caption, and return that. Of a list, the first counts."""
    for name in names:
        value = row.get(name)
        if not isinstance(value, list) or len(value) < 2:  # the other captions stay, as a column
            row.pop(name, None)
        if isinstance(value, list):
            value = value[0] if value else None
        if isinstance(value, dict | list):
            raise ClipfeedError(f"{place}: {name!r} is not text; give text_column")
        if value is not None and value == value and (text := str(value).strip()):
            return text
    return ""


def leave_out_binary(place: str, written: Sequence[str]) -> str:
    """The warning for it."""
    if captions := [name for name in written if column_name(name) in TEXT_COLUMNS]:
        raise ClipfeedError(f"{place}: the captions in {captions[0]!r} are bytes; store them as strings")
    return f"{place}: binary columns are left out: {', '.join(written)}"


def extra_name(name: str) -> str:
    """A column that is named like one of a row's own fields gets `manifest_` in front."""
    return f"manifest_{name}" if name in (*ROW_FIELDS, "keys") else name


def extra_cells(row: Mapping[str, Any]) -> dict[str, Any]:
    """The columns that remain, as a record's `extra`."""
    return {extra_name(name): value for name, value in row.items()}
