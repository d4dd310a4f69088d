"""The manifests that lie in a folder."""

import re
from collections.abc import Callable, Collection, Iterator

from clipfeed.errors import ClipfeedError
from clipfeed.sources.base import Scan, Source, SourceBatch
from clipfeed.sources.line_lists import PROMPT_LISTS
from clipfeed.sources.manifest import scan_manifest
from clipfeed.sources.saved_tables import STATE, lists_paths, states_among
from clipfeed.sources.shards import holds_media
from clipfeed.sources.suffixes import is_sample
from clipfeed.sources.tables.columns import NotAManifest, refuse
from clipfeed.sources.tables.text import decode
from clipfeed.storage.locations import Entry
from clipfeed.storage.names import split_suffix
from clipfeed.storage.paths import suffix
from clipfeed.storage.urls import redact

METADATA = {f"metadata.{ending}" for ending in ("csv", "tsv", "jsonl", "json", "parquet")} | {"id_list.json"}


def find_manifests(
    files: dict[str, Entry],
    scan: Scan,
    shards: type[Source] | None,
    on_unusable: Callable[[str, NotAManifest], None] = refuse,
) -> Iterator[tuple[str, str, Iterator[SourceBatch]]]:
    """For each outermost metadata file: its folder's prefix, its location and what it lists."""
    lowered = {name.lower() for name in files}
    candidates: dict[str, list[str]] = {}
    for name, entry in files.items():
        prefix, base = name[: name.rfind("/") + 1], name.rpartition("/")[2].lower()
        paired = base == "videos.txt" and any(prefix.lower() + other in lowered for other in PROMPT_LISTS)
        if (base in METADATA and not holds_media(entry.location, scan)) or paired:
            candidates.setdefault(prefix, []).append(entry.location)
    for prefix, state in states_among(files).items():
        # A table of paths that lies somewhere among the videos is no more their list than a CSV there is.
        is_source = not prefix or "dataset_dict.json" in files
        if is_source and lists_paths(state, scan):
            candidates.setdefault(prefix, []).append(state)
    claimed: set[str] = set()
    ignored = []
    for prefix in sorted(candidates):
        if owner_of(prefix, claimed) is not None:
            continue
        lists = {}
        for location in candidates[prefix]:
            try:
                lists[location] = scan_manifest(location, scan, shards)
            except NotAManifest as error:
                # A metadata.json often describes the dataset instead.
                if suffix(location) != ".json" or location.endswith(STATE):
                    on_unusable(location, error)
                elif sample := _sample_named_in(location, prefix, files, scan):
                    on_unusable(
                        location, NotAManifest(f"{error}. It names {sample}, so it may hold captions")
                    )
                else:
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
