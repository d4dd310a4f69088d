"""The manifests that lie in a folder."""

import re
from collections.abc import Collection, Iterator

from clipfeed.errors import ClipfeedError
from clipfeed.sources.base import Scan, SourceBatch
from clipfeed.sources.line_lists import PROMPT_LISTS
from clipfeed.sources.manifest import scan_manifest
from clipfeed.sources.shards import holds_media
from clipfeed.sources.suffixes import is_sample
from clipfeed.sources.tables.columns import NotAManifest
from clipfeed.sources.tables.text import decode
from clipfeed.storage.locations import Entry
from clipfeed.storage.names import split_suffix
from clipfeed.storage.paths import base_name, suffix
from clipfeed.storage.urls import redact

METADATA = {f"metadata.{ending}" for ending in ("csv", "tsv", "jsonl", "json", "parquet")} | {"id_list.json"}


def find_manifests(files: dict[str, Entry], scan: Scan) -> Iterator[tuple[str, str, Iterator[SourceBatch]]]:
    """For each outermost metadata file: its folder's prefix, its location and what it lists."""
    lowered = {name.lower() for name in files}
    candidates: dict[str, list[str]] = {}
    for name, entry in files.items():
        prefix, base = name[: name.rfind("/") + 1], base_name(name).lower()
        paired = base == "videos.txt" and any(prefix.lower() + other in lowered for other in PROMPT_LISTS)
        if (base in METADATA and not holds_media(entry.location, scan)) or paired:
            candidates.setdefault(prefix, []).append(entry.location)
    claimed: set[str] = set()
    ignored = []
    for prefix in sorted(candidates):
        if owner_of(prefix, claimed) is not None:
            continue
        lists = {}
        for location in candidates[prefix]:
            try:
                lists[location] = scan_manifest(location, scan)
            except NotAManifest as error:
                if suffix(location) != ".json":  # a metadata.json often describes the dataset instead
                    raise
                if sample := _sample_named_in(location, prefix, files, scan):
                    raise ClipfeedError(f"{error}. It names {sample}, so it may hold captions") from None
                ignored.append(error)
        if len(lists) > 1:
            raise ClipfeedError(
                f"{' and '.join(map(redact, lists))} each list the samples; give one of them as the source"
            )
        for location, batches in lists.items():
            claimed.add(prefix)
            yield prefix, location, batches
    if ignored:
        scan.warn(f"{len(ignored)} metadata file(s) not used. The first: {ignored[0]}")


def owner_of(name: str, prefixes: Collection[str]) -> str | None:
    """The prefix of the folder that holds `name`, at any depth."""
    ends = [0, *(i + 1 for i, letter in enumerate(name) if letter == "/")]
    return next((name[:end] for end in ends if name[:end] in prefixes), None)


def _sample_named_in(location: str, prefix: str, files: Collection[str], scan: Scan) -> str | None:
    text = decode(scan.tree.read_bytes(location), location, scan.options.encoding)
    strings = set(re.findall(r'"([^"]*)"', text))
    for name in files:
        base = name.rpartition("/")[2]
        spellings = (name.removeprefix(prefix), base, split_suffix(base)[0])
        if name.startswith(prefix) and is_sample(name) and not strings.isdisjoint(spellings):
            return name
    return None
