"""What `save_to_disk` of the `datasets` library writes: Arrow files, and a `state.json` that lists them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from clipfeed.errors import ClipfeedError, attempt
from clipfeed.formats.arrow_stream import ArrowStream, holds_bytes, read_schema
from clipfeed.formats.blob import Blob
from clipfeed.records.record import Rejection, Result
from clipfeed.sources.base import Scan
from clipfeed.sources.media_rows import check_captions, examine_row, named_rows, with_unique_members
from clipfeed.sources.tables.columns import IMAGE_COLUMNS, PATH_COLUMNS, RIVAL_COLUMNS, column_name
from clipfeed.sources.tables.table import Table
from clipfeed.storage.locations import Entry
from clipfeed.storage.opening import open_source
from clipfeed.storage.paths import base_name
from clipfeed.storage.urls import join, parent, redact

STATE = "state.json"
_DATA_FILE = re.compile(r"data-\d{5,}-of-\d{5,}\.arrow")


def is_data_file(location: str) -> bool:
    return ".arrow" in location and _DATA_FILE.fullmatch(base_name(location)) is not None


def states_among(files: Mapping[str, Entry]) -> dict[str, str]:
    """The location of each table's `state.json`, by its folder's prefix."""
    prefixes = sorted({name[: name.rfind("/") + 1] for name in files if is_data_file(name)})
    return {prefix: files[prefix + STATE].location for prefix in prefixes if prefix + STATE in files}


def data_files(state: str, scan: Scan) -> list[str]:
    """The names of the table's files. Others beside them may be left from an earlier save."""
    try:
        return [str(file["filename"]) for file in json.loads(scan.tree.read_bytes(state))["_data_files"]]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ClipfeedError(f"{redact(state)}: expected the `_data_files` that save_to_disk writes") from None


def misfits(files: Mapping[str, Entry], scan: Scan) -> Iterator[Rejection]:
    """The data files that are listed and not there, or there and not listed."""
    present = list(filter(is_data_file, files))
    for prefix, state in states_among(files).items():
        listed = [prefix + name for name in data_files(state, scan)]
        for name in listed:
            if name not in files:
                yield Rejection("missing", f"missing: {name}, which {redact(state)} lists", key=name)
        for name in present:
            if name == prefix + base_name(name) and name not in listed:
                location = files[name].location
                message = f"{redact(location)}: not listed in {redact(state)}"
                yield Rejection("unlisted", message, Blob(location), name)


def has_media(location: str, scan: Scan) -> bool:
    """Whether a data file has the videos or images inside, and not only their paths."""
    with scan.tree.open(location) as source:
        schema = read_schema(source)
        column = _media_column(schema, scan.options.path_column or "")
        if column is None or not (source.remote or any(ArrowStream(source).ranges(column))):
            return False
    check_captions(source.name, schema.names, scan)
    return True


def read_saved_table(location: str, table: Table, scan: Scan) -> Table:
    """As a manifest, from its `state.json` or from one data file."""
    names = [] if is_data_file(location) else data_files(location, scan)
    for file in [join(parent(location), name) for name in names] or [location]:
        with scan.tree.open(file) as source:
            for batch in ArrowStream(source).without_bytes().to_batches():
                table.add_arrow(batch)
    return table


def examine_data_file(path_column: str, texts: Sequence[str], location: str, verify: bool) -> list[Result]:
    with open_source(location) as source:
        stream = ArrowStream(source)
        column = _media_column(stream.table.schema, path_column)
        if column is None:
            raise ClipfeedError(f"{source.name}: no column holds videos or images")
        rows = named_rows(source, stream.without_bytes(), column_name(column), 0, texts)
        places = zip(rows, stream.ranges(column), strict=True)
        results = (
            examine_row(source, row, row.blob._replace(offset=at.start, size=len(at)), verify)
            for row, at in places
        )
        return list(with_unique_members(results))


def lists_paths(state: str, scan: Scan) -> bool:
    """Whether the table is a manifest. If it cannot be read, its files are rejected as shards."""
    files = [join(parent(state), name) for name in data_files(state, scan)]
    entries = [x for x in scan.tree.stat_all(files).values() if isinstance(x, Entry)]
    return bool(entries) and all(attempt(has_media, x.location, scan) is False for x in entries)


def _media_column(schema: Any, path_column: str) -> str | None:
    """One of a usual name, or else one that `datasets` has marked as a video, or as an image."""
    candidates = {column_name(field.name): field.name for field in schema if holds_bytes(field.type)}
    if path_column:
        return candidates.get(column_name(path_column))
    marked = _marked(schema)
    videos, images = ([name for name, kind in marked if kind == x] for x in ("Video", "Image"))
    present = set(map(column_name, schema.names))
    for name in (*RIVAL_COLUMNS, *videos, *IMAGE_COLUMNS, *images):
        if name in candidates:
            return str(candidates[name])
    has_paths = not present.isdisjoint(PATH_COLUMNS)
    return str(*candidates.values()) if len(candidates) == 1 and not has_paths else None


def _marked(schema: Any) -> list[tuple[str, Any]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return [(column_name(name), x.get("_type")) for name, x in features.items() if isinstance(x, dict)]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return []
