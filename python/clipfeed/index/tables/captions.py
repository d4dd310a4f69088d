"""Captions in files of their own, beside the video."""

from collections.abc import Iterable, Sequence
from typing import Any

from clipfeed.errors import ClipfeedError
from clipfeed.index.tables.columns import encode_extra, take_text, with_column_names
from clipfeed.index.tables.json_rows import json_values
from clipfeed.index.tables.text import decode
from clipfeed.storage.opening import SourceLike, open_source

SIDECAR_SUFFIXES = (".txt", ".json", ".caption")
_LARGEST = 16 << 20


def read_captions(
    sidecars: Iterable[tuple[SourceLike, str]], texts: Sequence[str], encoding: str | None
) -> tuple[str, str]:
    """The first text and the other columns in a sample's sidecars, given with their suffixes."""
    text, extra = "", ""
    for sidecar, suffix in sidecars:
        with open_source(sidecar) as source:
            if source.size > _LARGEST:
                raise ClipfeedError(f"{source.name}: a caption file may have {_LARGEST >> 20} MiB at most")
            content = decode(source.read(0, source.size), source.name, encoding)
        if suffix == ".json":
            row = _fields(content, source.name, texts[0])
            content = take_text(row, texts, source.name)
            extra = encode_extra(row)
        text = text or content.strip()
    return text, extra


def _fields(content: str, name: str, text_column: str) -> dict[str, Any]:
    values = list(json_values(content, name))
    if len(values) > 1:
        raise ClipfeedError(f"{name}, line {values[1][0]}: a caption file holds one JSON value")
    value = values[0][1] if values else None
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    return with_column_names(value, name) if isinstance(value, dict) else {text_column: value}
