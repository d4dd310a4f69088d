"""The hashes by which a stored index is found, and its rows are known to be current.

Version 1 fixes the text that is hashed; docs/formats.md gives it. The words in it are part of the format and
name no code. If a signature changed, a refresh would forget which files `verify` rejected.
"""

import hashlib
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from clipfeed.storage.locations import Entry
from clipfeed.storage.names import quoted
from clipfeed.storage.queries import unsigned

_ALWAYS_NAMED = ("root", "path_column", "text_column", "embedding_column", "latents", "latent_layout")
_name = cache(quoted)  # layouts and columns are few


def file_signature(
    file: Entry,
    layout: str,
    embeddings: Entry | None,
    sidecars: Sequence[Entry],
    texts: Sequence[str],
    encoding: str | None,
    listed: Sequence[str] = (),
) -> int:
    beside = f"{_entry(embeddings)}, {_tuple(_entry, sidecars)}" if embeddings or sidecars else "None, ()"
    captions = _captions(tuple(texts), encoding) + (f", {_tuple(quoted, listed)}" if listed else "")
    return _signature(f"('examine_file', ({_entry(file)}, {_name(layout)}, {beside}, {captions}))")


def video_signatures(stamps: Mapping[str, tuple[int, int]]) -> dict[str, int]:
    """The same for many local videos or images with no sidecars, by their paths, sizes and times."""
    return {
        path: _signature(
            f"('examine_file', (Entry(location={quoted(path)}, size={size}, stamp='{time}'), "
            "'', None, (), ()))"
        )
        for path, (size, time) in stamps.items()
    }


def shard_signature(
    shard: Entry,
    latents: bool,
    layout: str,
    texts: Sequence[str],
    encoding: str | None,
    path_column: str = "",
) -> int:
    captions = _captions(tuple(texts), encoding) + (
        f", path_column={_name(path_column)}" if path_column else ""
    )
    return _signature(f"('examine_shard', ({_entry(shard)}, {latents}, {_name(layout)}, {captions}))")


def parquet_signature(file: Entry, path_column: str, texts: Sequence[str]) -> int:
    return _signature(f"('examine_parquet', ({_entry(file)}, {_name(path_column)}, {_tuple(_name, texts)}))")


def member_signature(archive: Entry, member: str, layout: str) -> int:
    return _signature(f"('examine_member', ({_entry(archive)}, {quoted(member)}, {_name(layout)}))")


def partner_signature(archive: Entry, member: str, wanted: Sequence[str], layout: str) -> int:
    names = f"{quoted(member)}, {_tuple(quoted, wanted)}"
    return _signature(f"('examine_partner', ({_entry(archive)}, {names}, {_name(layout)}))")


def frames_signature(folder: str, frames: Sequence[Entry], fps: float | str) -> int:
    rate = quoted(fps if isinstance(fps, str) else f"{fps:.17g}")
    return _signature(f"('examine_frames', ({quoted(unsigned(folder))}, {_tuple(_entry, frames)}, {rate}))")


def span_signature(file: Entry, feature: str, facts: Sequence[object], layout: str) -> int:
    """`facts` are the numbers and words that say which part of the file is meant."""
    told = _tuple(quoted, list(map(str, facts)))
    return _signature(f"('examine_span', ({_entry(file)}, {quoted(feature)}, {told}, {_name(layout)}))")


def cache_name(sources: Sequence[str], changed: Mapping[str, object]) -> str:
    """`changed` holds the options that differ from their defaults, so a new option orphans no index."""
    options = dict.fromkeys(_ALWAYS_NAMED) | {"latents": False} | dict(sorted(changed.items()))
    listed = ", ".join(
        f"{name}={quoted(unsigned(x)) if isinstance(x, str) else x}" for name, x in options.items()
    )
    text = f"([{', '.join(map(quoted, map(unsigned, sources)))}], Options({listed}))"
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def _captions(texts: tuple[str, ...], encoding: str | None) -> str:
    return _tuple(_name, texts) + (f", {_name(encoding)}" if encoding else "")


def _entry(entry: Entry | None) -> str:
    if entry is None:
        return "None"
    stamp = entry.stamp or uuid.uuid4().hex  # nothing tells whether the file has changed
    return f"Entry(location={quoted(unsigned(entry.location))}, size={entry.size}, stamp={quoted(stamp)})"


def _tuple(spell: Callable[[Any], str], items: Sequence[Any]) -> str:
    return f"({spell(items[0])},)" if len(items) == 1 else f"({', '.join(map(spell, items))})"


def _signature(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little", signed=True) or 1
