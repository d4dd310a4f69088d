"""Files that list samples: tables, `videos.txt`, TempoFunk's `id_list.json` and wids indexes."""

import re
from collections.abc import Iterator

from clipfeed.errors import ClipfeedError
from clipfeed.formats.wids import read_wids_index
from clipfeed.index import snapshot
from clipfeed.index.discovery.files import is_sample
from clipfeed.index.discovery.line_lists import find_in_id_list, pair_with_prompts
from clipfeed.index.discovery.roles import path_columns
from clipfeed.index.discovery.rows import find_in_table
from clipfeed.index.discovery.search import Search
from clipfeed.index.discovery.shards import find_in_shards
from clipfeed.index.jobs import Chunk
from clipfeed.index.paths import base_name, suffix
from clipfeed.index.tables.delimited import read_delimited
from clipfeed.index.tables.json_lines import is_json_lines, read_json_lines
from clipfeed.index.tables.json_rows import json_rows, json_values
from clipfeed.index.tables.parquet import read_parquet
from clipfeed.index.tables.table import Table
from clipfeed.index.tables.text import Blocks, text_of
from clipfeed.storage.opening import open_source
from clipfeed.storage.urls import parent

_LOOKS_LIKE_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\]{"])')


def find_in_manifest(location: str, search: Search) -> Iterator[Chunk]:
    """It is read at once, and its files are looked at as the chunks are taken."""
    name, options = base_name(location).lower(), search.options
    if name == "id_list.json":
        return search.chunks(find_in_id_list(location, options))
    paths = path_columns(options)

    def new_table(unit: str = "line") -> Table:
        return Table(source.name, unit, search.new_spool())

    def parse(text: Blocks) -> Table | None:
        """None for a wids index."""
        head = next((block for block in text() if not block.isspace()), "")
        if suffix(location) not in (".json", ".jsonl", ".ndjson") and not _LOOKS_LIKE_JSON.match(head):
            return read_delimited(text, new_table, paths, options.texts, is_sample)
        if is_json_lines(head):
            return read_json_lines(text, new_table(), paths)
        values = list(json_values("".join(text()), source.name))
        if len(values) == 1 and isinstance(values[0][1], dict) and "wids_version" in values[0][1]:
            return None
        rows, unit = json_rows(values, source.name, paths, is_sample)
        (table := new_table(unit)).add_rows(rows)
        return table

    with open_source(location) as source:
        head = source.read(0, 512)
        if head[257:262] == b"ustar":
            return search.chunks(find_in_shards([location], options))
        if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise ClipfeedError(
                f"{source.name}: a workbook or a compressed file; save it as CSV, or unpack it"
            )
        snapshot.note_content(location)
        table: Table | None
        if head.startswith(b"PAR1") or suffix(location) == ".parquet":
            table = read_parquet(source, new_table("row"))
        elif name == "videos.txt" and (paired := pair_with_prompts(location, options.encoding)):
            (table := new_table()).add_rows(paired)
        else:
            table = parse(text_of(source, options.encoding))
    if table is not None:
        return find_in_table(table, parent(location), search)
    snapshot.give_up()  # it may refer to other indexes
    return search.chunks(
        find_in_shards([x["url"] for x in read_wids_index(location, base=options.root)], options)
    )
