"""Which column of a Parquet file holds its videos or images, if one does. Mostly the footer tells."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from clipfeed.errors import ClipfeedError
from clipfeed.formats.parquet.row_groups import column_chunk, open_parquet, parquet_errors, read_values
from clipfeed.media.containers import MEDIA_SUFFIXES, open_video
from clipfeed.sources.base import Scan
from clipfeed.sources.media_rows import check_captions
from clipfeed.sources.suffixes import IMAGE_SUFFIXES
from clipfeed.sources.tables.columns import (
    LATENT_COLUMNS,
    PATH_COLUMNS,
    column_name,
    leave_out_binary,
)
from clipfeed.storage.locations import Entry
from clipfeed.storage.paths import suffix
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import join, parent

_LOOKED_INTO = 1 << 20  # a chunk of more bytes is not all nulls, and slow to read at each start
_TRIED = 8  # of its values
_OF_A_STREAM = re.compile(r"\.bytes$|video|control|mask|depth|reference|audio|sound|wav|flac|mp[34]", re.I)
_TELLING = {*PATH_COLUMNS, "video_bytes", "image_bytes", *(ending[1:] for ending in MEDIA_SUFFIXES)}


class MediaColumns(NamedTuple):
    """A file's columns by their part, as positions and paths among the leaves of its schema."""

    media: int
    name: str  # of the column that has the media, as `column_name` gives it
    paths: list[str]  # other columns that may name files
    plain: list[str]  # all that are not binary
    left_out: list[str]
    others: list[str]  # binary columns that a stream may name


def binary_columns(file: Any) -> dict[str, int]:
    """The leaf of each binary column, or of the `bytes` of a struct, as `datasets` writes media."""
    holders = {f"{name}{inner}": name for name in file.schema_arrow.names for inner in ("", ".bytes")}
    return {
        column_name(holders[leaf.path]): i
        for i, leaf in enumerate(file.schema)
        if leaf.path in holders and leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"
    }


def has_values(source: ByteSource, file: Any, column: int) -> bool:
    sizes = _sizes(source, file, column)
    largest = max(sizes)
    return largest > _LOOKED_INTO or any(read_values(source, file.metadata, column, sizes.index(largest)))


def find_columns(source: ByteSource, file: Any, path_column: str | None) -> MediaColumns | None:
    leaves, candidates = list(file.schema), binary_columns(file)
    binary = [
        x.path for x in leaves if x.physical_type.endswith("BYTE_ARRAY") and x.logical_type.type == "NONE"
    ]
    usual = [
        name for name in ([column_name(path_column)] if path_column else PATH_COLUMNS) if name in candidates
    ]
    if not (usual if path_column else candidates):
        return None
    name = (
        usual[0]
        if usual
        else max(candidates, key=lambda x: max(_sizes(source, file, candidates[x]), default=0))
    )
    written = {column_name(x): x for x in file.schema_arrow.names}
    paths = [written[x] for x in PATH_COLUMNS + LATENT_COLUMNS if x in written and x not in candidates]
    left_out = [x for x in binary if x != leaves[candidates[name]].path and not _OF_A_STREAM.search(x)]
    plain = [x.path for x in leaves if x.path not in binary]
    return MediaColumns(candidates[name], name, paths, plain, left_out, [x for x in candidates if x != name])


def has_media_column(location: str, scan: Scan) -> bool:
    options = scan.options
    with scan.tree.open(location) as source, parquet_errors(source.name):
        file = open_parquet(source)
        columns = find_columns(source, file, options.path_column)
        if not columns or not file.metadata.num_rows or not file.num_row_groups:
            return False
        if columns.paths and not options.path_column and _names_files(file, columns, location, scan):
            return False
        if not _is_filled(source, file, columns.media, bool(options.path_column) or columns.name in _TELLING):
            return False
    check_captions(source.name, file.schema_arrow.names, scan)
    if columns.left_out:
        scan.warn(leave_out_binary(source.name, columns.left_out), topic=" ".join(columns.left_out))
    return True


def _sizes(source: ByteSource, file: Any, column: int) -> list[int]:
    chunks = (column_chunk(source, file.metadata, column, group) for group in range(file.num_row_groups))
    return [chunk.total_uncompressed_size for chunk in chunks]


def _is_filled(source: ByteSource, file: Any, column: int, is_named: bool) -> bool:
    """A column may be all nulls. One whose name does not tell may hold anything, such as embeddings."""
    sizes = _sizes(source, file, column)
    if is_named and max(sizes) > _LOOKED_INTO:
        return True
    values = read_values(source, file.metadata, column, sizes.index(max(sizes)))
    for value in [value for value in values if value][:_TRIED]:
        with suppress(ClipfeedError), open_video(value):
            return True
    return False


def _names_files(file: Any, columns: MediaColumns, location: str, scan: Scan) -> bool:
    """Beside a column of paths, the bytes count only if they are of the kind of files that are not there."""
    if columns.name not in ("video", "image"):
        return True
    first = next(file.iter_batches(1, columns=columns.paths, use_threads=False), None)
    paths = [
        path.strip() for path in (first.to_pylist()[0].values() if first else ()) if isinstance(path, str)
    ]
    if columns.name == "image" and not any(suffix(path) in IMAGE_SUFFIXES for path in paths):
        return True
    entries = scan.tree.stat_all(join(scan.options.root or parent(location), path) for path in paths if path)
    return any(isinstance(entry, Entry) for entry in entries.values())
