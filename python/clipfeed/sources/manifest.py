"""Files that list samples: tables, `videos.txt`, TempoFunk's `id_list.json` and wids indexes."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from clipfeed.errors import ClipfeedError
from clipfeed.formats.wids import read_wids_index
from clipfeed.sources.base import Scan, Source, SourceBatch
from clipfeed.sources.line_lists import find_in_id_list, pair_with_prompts
from clipfeed.sources.rows import scan_table
from clipfeed.sources.saved_tables import STATE, is_data_file, read_saved_table
from clipfeed.sources.shards import is_shard
from clipfeed.sources.suffixes import is_sample
from clipfeed.sources.tables.by_id import items_by_id
from clipfeed.sources.tables.columns import NotAManifest
from clipfeed.sources.tables.delimited import read_delimited
from clipfeed.sources.tables.json_lines import is_json_lines, read_json_lines
from clipfeed.sources.tables.json_rows import json_rows, json_values
from clipfeed.sources.tables.parquet import read_parquet
from clipfeed.sources.tables.roles import path_columns
from clipfeed.sources.tables.table import Table
from clipfeed.sources.tables.text import Blocks, text_of
from clipfeed.storage.paths import base_name, suffix
from clipfeed.storage.urls import parent

_LOOKS_LIKE_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\]{"])')


def scan_manifest(location: str, scan: Scan, shards: type[Source] | None) -> Iterator[SourceBatch]:
    """It is read at once, and its files are looked at as the batches are taken.

    `shards` scans those that it turns out to name, where there can be any.
    """
    name, options = base_name(location).lower(), scan.options
    if name == "id_list.json":
        return scan.batches(find_in_id_list(location, scan))
    paths = path_columns(options)

    def new_table(unit: str = "line") -> Table:
        return Table(source.name, unit, scan.new_spool())

    def scan_shards(locations: Callable[[], list[str]]) -> Iterator[SourceBatch]:
        if shards is None:
            raise NotAManifest(f"{location}: it names shards, which are not read from an archive; unpack it")
        return shards(locations()).scan(scan)

    def parse(text: Blocks) -> Table | None:
        """None for a wids index."""
        if suffix(location) not in (".json", ".jsonl", ".ndjson") and not _LOOKS_LIKE_JSON.match(_head(text)):
            return read_delimited(text, new_table, paths, options.texts, is_sample)
        if is_json_lines(_head(text)):
            return read_json_lines(text, new_table(), paths)
        values = list(json_values("".join(text()), source.name))
        if len(values) == 1 and isinstance(values[0][1], dict) and "wids_version" in values[0][1]:
            return None
        folder = options.root or parent(location)
        by_id = partial(items_by_id, None if is_shard(folder) and options.root else folder, source.name, scan)
        rows, unit = json_rows(values, source.name, paths, is_sample, by_id)
        (table := new_table(unit)).add_rows(rows)
        return table

    with scan.tree.open(location) as source:
        head = source.read(0, 512)
        if head[257:262] == b"ustar":
            return scan_shards(lambda: [location])
        if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise ClipfeedError(
                f"{source.name}: a workbook or a compressed file; save it as CSV, or unpack it"
            )
        scan.tree.note_content(location)
        table: Table | None
        if head.startswith(b"PAR1") or suffix(location) == ".parquet":
            table = read_parquet(source, new_table("row"), scan.warn)
        elif is_data_file(location) or (name == STATE and b'"_data_files"' in head):
            table = read_saved_table(location, new_table("row"), scan)
        elif name == "videos.txt" and (paired := pair_with_prompts(location, scan)):
            (table := new_table()).add_rows(paired)
        else:
            table = parse(text_of(source, options.encoding))
    if table is not None:
        return scan_table(table, parent(location), scan)
    scan.tree.give_up()  # it may refer to other indexes
    return scan_shards(lambda: [shard["url"] for shard in read_wids_index(location, base=options.root)])


def _head(text: Blocks) -> str:
    return next((block for block in text() if not block.isspace()), "")
