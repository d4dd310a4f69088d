"""Each kind of source as a list of jobs. Finding them opens manifests, but no media."""

import os
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from clipfeed.errors import ClipfeedError
from clipfeed.index.discovery.files import is_sample, sample_suffixes
from clipfeed.index.discovery.folder import find_in_files, find_in_folder, unlisted_folder
from clipfeed.index.discovery.manifest import find_in_manifest
from clipfeed.index.discovery.shards import find_in_shards, is_shard
from clipfeed.index.index import Index
from clipfeed.index.jobs import Found
from clipfeed.index.options import SourceOptions
from clipfeed.index.paths import absolute, base_name, suffix
from clipfeed.storage import memo
from clipfeed.storage.locations import expand, is_folder
from clipfeed.storage.names import is_hidden
from clipfeed.storage.urls import is_http, is_url, redact

OneSource = str | Index


def listed(source: Any) -> list[OneSource]:
    """One source or several, as locations that do not depend on the working folder."""
    if isinstance(source, Index):
        return [source]
    if isinstance(source, str | os.PathLike):
        if not os.fspath(source):
            raise ValueError("the source is an empty string")
        return [absolute(source)]
    if isinstance(source, Mapping) and "url" in source:  # an entry of a wids shard list
        return listed(source["url"])
    if isinstance(source, bytes | Mapping) or not isinstance(source, Iterable):
        raise TypeError(f"a source is a path, a URL or a list of them, not {type(source).__name__}")
    sources = [one for item in source for one in listed(item)]
    if not sources:
        raise ValueError("the list of sources is empty")
    return sorted(sources, key=str) if isinstance(source, set | frozenset) else sources


def discover(sources: list[OneSource], options: SourceOptions) -> list[Found]:
    memo.forget()  # redirects and listings of an earlier build would hide changes
    found: list[Found] = []
    expanded = [one for source in sources for one in _expand(source, options)]
    for kind, group in groupby(expanded, _kind):
        if kind == "index":
            indexes = [one if isinstance(one, Index) else Index.open(one) for one in group]
            found += [record._replace(signature=0) for index in indexes for record in index._table]
            continue
        locations = [str(one) for one in group]
        if kind == "shard":
            found += find_in_shards(locations, options)
        elif kind == "sample":
            found += find_in_files(locations, options)
        else:
            for location in locations:
                found += (find_in_folder if kind == "folder" else find_in_manifest)(location, options)
    return found


def _expand(source: OneSource, options: SourceOptions) -> list[OneSource]:
    if isinstance(source, Index):
        return [source]
    if (matches := expand(source)) == [source]:
        return [unlisted_folder(source) or source] if is_http(source) and not suffix(source) else [source]
    matches = [match for match in matches if not is_hidden(base_name(match))]
    if any(is_sample(match) or is_shard(match) for match in matches):  # `clips/*` also matches the captions
        wanted = sample_suffixes(map(base_name, matches), options.latents)
        matches = [
            x for x in matches if suffix(x) in wanted or is_shard(x) or (not suffix(x) and is_folder(x))
        ]
    if not matches:
        raise ClipfeedError(f"{redact(source)}: no file matches")
    return list(matches)


def _kind(source: OneSource) -> str:
    if isinstance(source, Index) or suffix(source) == ".arrow":
        return "index"
    named = "shard" if is_shard(source) else "sample" if is_sample(source) else "manifest"
    # Asking a server about each of thousands of shards would take long.
    return "folder" if (named == "manifest" or not is_url(source)) and is_folder(source) else named
