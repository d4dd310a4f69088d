"""Files that list samples: tables, `videos.txt`, TempoFunk's `id_list.json` and wids indexes."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from clipfeed.errors import ClipfeedError, warn
from clipfeed.index.discovery.files import is_sample, stat_all
from clipfeed.index.discovery.line_lists import find_in_id_list, pair_with_prompts
from clipfeed.index.discovery.shards import find_in_shards
from clipfeed.index.jobs import Found, Job
from clipfeed.index.options import SourceOptions
from clipfeed.index.paths import base_name, short_names, suffix
from clipfeed.index.probing import file_job, layout_for
from clipfeed.index.record import Record
from clipfeed.index.tables.columns import (
    EMBEDDING_COLUMNS,
    LATENT_COLUMNS,
    PATH_COLUMNS,
    NotAManifest,
    Rows,
    column_name,
    encode_extra,
    take_text,
)
from clipfeed.index.tables.delimited import read_delimited
from clipfeed.index.tables.json_rows import json_rows, json_values
from clipfeed.index.tables.parquet import read_parquet
from clipfeed.index.tables.text import decode
from clipfeed.storage.locations import read_bytes
from clipfeed.storage.source import open_source
from clipfeed.storage.urls import is_url, join, parent, redact
from clipfeed.storage.wids import read_wids_index

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|[\w+.-]+(://|::)")
_LOOKS_LIKE_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\]{"])')


class _Listed(NamedTuple):
    place: int
    path: str
    embeddings: str | None  # None where the manifest has none for any row
    text: str
    extra: str


def find_in_manifest(location: str, options: SourceOptions) -> list[Found]:
    name = base_name(location).lower()
    if name == "id_list.json":
        return find_in_id_list(location, options)
    paths = _path_columns(options)
    with open_source(location) as source:
        head, shown = source.read(0, 512), source.name
    if head.startswith(b"PAR1") or suffix(location) == ".parquet":
        return _find_in_rows(read_parquet(location), location, "row", options)
    if head[257:262] == b"ustar":
        return find_in_shards([location], options)
    if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise ClipfeedError(f"{shown}: a workbook or a compressed file; save it as CSV, or unpack it")
    text = decode(read_bytes(location), shown)
    if suffix(location) in (".json", ".jsonl", ".ndjson") or _LOOKS_LIKE_JSON.match(text):
        values = list(json_values(text, shown))
        if len(values) == 1 and isinstance(values[0][1], dict) and "wids_version" in values[0][1]:
            shards = read_wids_index(location, base=options.root)
            return find_in_shards([shard["url"] for shard in shards], options)
        rows, unit = json_rows(values, shown, paths, is_sample)
        del values, text
        return _find_in_rows(rows, location, unit, options)
    paired = pair_with_prompts(text, location) if name == "videos.txt" else None
    rows = paired or read_delimited(text, shown, paths, options.texts, is_sample)
    return _find_in_rows(rows, location, "line", options)


def _path_columns(options: SourceOptions) -> tuple[str, ...]:
    if options.path_column:
        return (column_name(options.path_column),)
    return LATENT_COLUMNS + PATH_COLUMNS if options.latents else PATH_COLUMNS + LATENT_COLUMNS


def _find_in_rows(rows: Rows, manifest: str, unit: str, options: SourceOptions) -> list[Found]:
    base, manifest = options.root or parent(manifest), redact(manifest)
    listed = list(_read_rows(rows, manifest, unit, options))
    rows.clear()
    written = dict.fromkeys(path for row in listed for path in (row.path, row.embeddings) if path)
    locations = {
        path: path if _ABSOLUTE.match(path) and not is_url(path) else join(base, path) for path in written
    }
    entries: dict[str, Any] = stat_all(locations.values())
    outside = list({row.path: None for row in listed if _ABSOLUTE.match(row.path)})
    keys = dict(zip(outside, short_names(outside, base), strict=True))

    def find(row: _Listed) -> Found:
        key, place = keys.get(row.path, row.path), f"{manifest}, {unit} {row.place}"
        if not row.path:
            return Record(f"{base_name(manifest)}:{row.place}", reason=f"{place}: names no file")
        location, layout = locations[row.path], layout_for(row.path, options.layout)
        if options.latents and not layout:
            return Record(key, location=location, reason=f"{place}: {row.path} is not a latent")
        if layout and row.embeddings == "":
            return Record(key, location=location, reason=f"{place}: names no embeddings, and other rows do")
        file = entries[location]
        embeddings = entries[locations[row.embeddings]] if layout and row.embeddings else None
        for entry in (file, embeddings):
            if isinstance(entry, Record):
                return Record(key, location=location, reason=f"{entry.reason} ({place})")
        job = file_job(key, file, layout, embeddings, (), ())
        return Job(*job[:5], row.text, row.extra)

    return [find(row) for row in listed]


def _read_rows(rows: Rows, manifest: str, unit: str, options: SourceOptions) -> Iterator[_Listed]:
    present = list(dict.fromkeys(name for _, row in rows for name in row))
    if not rows:
        raise NotAManifest(f"{manifest}: lists no samples")

    def choose(usual: tuple[str, ...], option: str, required: bool) -> list[str]:
        names = [name for name in usual if name in present]
        if required and not names:
            raise (ClipfeedError if getattr(options, option) and option != "path_column" else NotAManifest)(
                f"{manifest}: no column is named {' or '.join(usual)}; it has {', '.join(present[:30])}. "
                f"Give {option}"
            )
        return names

    paths = choose(_path_columns(options), "path_column", True)
    texts = choose(options.texts, "text_column", bool(options.text_column))
    given = options.embedding_column
    embeddings = choose(
        (column_name(given),) if given else EMBEDDING_COLUMNS, "embedding_column", bool(given)
    )
    if not texts and set(present) - {*paths, *embeddings}:
        warn(f"{manifest}: no captions among {', '.join(present[:30])}; give text_column")
    _warn_of_rivals(rows, manifest, unit, texts, "text_column")
    _warn_of_rivals(rows, manifest, unit, [x for x in paths if x in PATH_COLUMNS[:6]], "path_column")
    for number, row in rows:
        # A column such as `video` may hold an id, while another holds the path.
        values = {name: path for name in paths if (path := _path(row.get(name)))}
        name = next((name for name, path in values.items() if is_sample(path)), next(iter(values), ""))
        path = values.get(name, "")
        for used in (name, *(other for other in paths if other not in values)):
            row.pop(used, None)
        beside = None
        if embeddings and layout_for(path, options.layout):
            beside = _path(row.pop(embeddings[0], None))
        text = take_text(row, texts, f"{manifest}, {unit} {number}")
        if path or text or any(value not in (None, "") for value in row.values()):
            yield _Listed(number, path, beside, text, encode_extra(row))


def _warn_of_rivals(rows: Rows, manifest: str, unit: str, names: list[str], option: str) -> None:
    for number, row in rows if len(names) > 1 else ():
        filled = [name for name in names if row.get(name)]
        if option == "path_column":
            filled = [name for name in filled if is_sample(_path(row[name]))]
        if len(filled) > 1 and row[filled[0]] != row[filled[1]]:
            warn(f"{manifest}, {unit} {number}: {filled[0]!r} is used, not {filled[1]!r}; {option} chooses")
            return


def _path(value: Any) -> str:
    if isinstance(value, dict):  # as the `datasets` library stores a video
        value = value.get("path")
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if not isinstance(value, str) or not (path := value.strip()):
        return ""
    return path if is_url(path) else posixpath.normpath(path.replace("\\", "/"))
