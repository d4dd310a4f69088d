"""Each kind of source as chunks of jobs. Finding them opens manifests, but no media."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

from clipfeed.errors import ClipfeedError
from clipfeed.formats.archives import unread_archive
from clipfeed.index import snapshot
from clipfeed.index.discovery.files import is_sample, sample_suffixes
from clipfeed.index.discovery.folder import find_in_files, find_in_folder, unlisted_folder
from clipfeed.index.discovery.manifest import find_in_manifest
from clipfeed.index.discovery.rows import find_in_table
from clipfeed.index.discovery.search import Search
from clipfeed.index.discovery.shards import find_in_shards, holds_media, is_shard
from clipfeed.index.index import Index, Row
from clipfeed.index.options import SourceOptions
from clipfeed.index.parallel import map_in_order
from clipfeed.index.paths import absolute, base_name, suffix
from clipfeed.index.tables.columns import PATH_COLUMNS, column_name
from clipfeed.index.tables.memory import InMemory, is_table
from clipfeed.storage import memo
from clipfeed.storage.locations import expand, is_folder
from clipfeed.storage.names import is_hidden
from clipfeed.storage.urls import is_http, is_url, redact

OneSource = str | Index | InMemory
#: Tables of pandas, Arrow and `datasets` count too.
Sources = str | os.PathLike[str] | Mapping[str, Any] | Index | Iterable[Any]


def listed(source: Any) -> list[OneSource]:
    """One source or several, as locations that do not depend on the working folder."""
    if isinstance(source, Index | InMemory):
        return [source]
    if hasattr(source, "_view"):  # its rows alone would lose their ranges, captions and streams
        raise TypeError("a Dataset is no source for an index or another Dataset; give it to a VideoLoader")
    if is_table(source):
        return [InMemory(source)]
    if isinstance(source, str | os.PathLike):
        if not os.fspath(source):
            raise ValueError("the source is an empty string")
        return [absolute(source)]
    if isinstance(source, Mapping) and "url" in source:  # an entry of a wids shard list
        return listed(source["url"])
    if isinstance(source, bytes | Mapping | Row) or not isinstance(source, Iterable):
        raise TypeError(f"a source is a path, a URL, a table or a list of them, not {type(source).__name__}")
    sources: list[OneSource] = []
    for kind, group in groupby(source, _kind_of_row):
        items = list(group)
        sources += [InMemory(items)] if kind else [one for item in items for one in listed(item)]
    if not sources:
        raise ValueError("the list of sources is empty")
    return sorted(sources, key=str) if isinstance(source, set | frozenset) else sources


def name_of(source: OneSource) -> str:
    """For naming its index."""
    if isinstance(source, Index):
        return source.path + "".join(source._table.moved or ())
    return f"table of {', '.join(source.table.names)}" if isinstance(source, InMemory) else source


def is_indexed(source: OneSource) -> bool:
    """Whether its rows come from an index, as they are."""
    if isinstance(source, InMemory):
        return bool(source.records)
    return isinstance(source, Index) or suffix(source) == ".arrow"


def expand_all(sources: list[OneSource], options: SourceOptions) -> list[tuple[str, OneSource]]:
    """What the patterns stand for, each with its kind."""
    memo.forget()  # redirects and listings of an earlier build would hide changes
    return [(_kind(one, one != source), one) for source in sources for one in _expand(source, options)]


def discover(sources: list[tuple[str, Any]], search: Search, verify: bool) -> Iterator[Any]:
    """Gives chunks, and the record batches of stored indexes."""

    def look_inside(source: tuple[str, Any]) -> tuple[str, Any]:
        return (
            ("shard", source[1])
            if source[0] == "manifest" and holds_media(source[1], search.options)
            else source
        )

    manifests = (one for kind, one in sources if kind == "manifest")
    for kind, group in groupby(list(map_in_order(look_inside, sources, manifests)), itemgetter(0)):
        each = [one for _, one in group]
        if kind in ("shard", "sample"):
            yield from search.chunks(
                (find_in_shards if kind == "shard" else find_in_files)(each, search.options)
            )
            continue
        if verify and kind in ("index", "rows"):
            raise ValueError("verify needs the dataset itself, not a stored index of it")
        for one in each:
            if kind == "index":
                snapshot.give_up()
                index = one if isinstance(one, Index) else Index.open(one)
                yield from index._table.batches()
            elif kind == "rows":
                yield from (chunk._replace(folder="") for chunk in search.chunks(one.records))
            elif kind == "table":
                yield from find_in_table(one.table, one.folder, search)
            else:
                yield from (find_in_folder if kind == "folder" else find_in_manifest)(one, search)


def _kind_of_row(item: Any) -> str:
    if isinstance(item, Row):
        return "index"
    if not isinstance(item, Mapping):
        return ""
    is_wids_entry = "url" in item and not any(column_name(str(name)) in PATH_COLUMNS for name in item)
    return "" if is_wids_entry else "table"


def _expand(source: OneSource, options: SourceOptions) -> list[OneSource]:
    if not isinstance(source, str):
        return [source]
    if (matches := expand(source)) == [source]:
        return [unlisted_folder(source) or source] if is_http(source) and not suffix(source) else [source]
    matches = [match for match in matches if not is_hidden(base_name(match))]
    if any(is_sample(match) or is_shard(match) for match in matches):  # `clips/*` also matches the captions
        wanted = sample_suffixes(map(base_name, matches), options.latents)
        matches = [
            x for x in matches if suffix(x) in wanted or _is_archive(x) or (not suffix(x) and is_folder(x))
        ]
    if not matches:
        raise ClipfeedError(f"{redact(source)}: no file matches")
    return list(matches)


def _is_archive(location: str) -> bool:
    """One that is not read in place is rejected, with the reason."""
    return is_shard(location) or bool(unread_archive(base_name(location)))


def _kind(source: OneSource, is_match: bool) -> str:
    if isinstance(source, InMemory):
        return "rows" if source.records else "table"
    if isinstance(source, Index) or suffix(source) == ".arrow":
        return "index"
    named = (
        "shard"
        if is_shard(source) or (is_match and _is_archive(source))
        else "sample"
        if is_sample(source)
        else "manifest"
    )
    # Asking a server about each of thousands of shards would take long.
    return "folder" if (named == "manifest" or not is_url(source)) and is_folder(source) else named
