"""JSON whose keys are the videos' ids, as ActivityNet's annotations are."""

from collections.abc import Iterator
from typing import Any

from clipfeed.errors import ClipfeedError
from clipfeed.sources.base import Scan
from clipfeed.sources.spellings import respellings
from clipfeed.sources.suffixes import IMAGE_SUFFIXES, sample_suffixes
from clipfeed.sources.tables.columns import NotAManifest, column_name
from clipfeed.sources.tables.roles import path_columns
from clipfeed.storage.names import split_suffix
from clipfeed.storage.paths import short_names


def items_by_id(folder: str | None, name: str, scan: Scan, document: dict[str, Any]) -> list[Any] | None:
    """The rows, or None if the keys are no ids. A key fills a pattern, or is a stem in `folder`."""
    given, fields = scan.options.path_column, path_columns(scan.options)
    if any(column_name(key) in fields for key in document) or (given and "{" not in given):
        return None
    tables = list(_tables(document))
    if not tables:
        return None
    # A metadata.json of plain facts describes the dataset, unless its keys name files.
    has_rows = all(isinstance(value, dict) for value in tables[0].values())
    if given and (has_rows or not name.lower().endswith("metadata.json")):
        return [_row(key, value, fields, scan) for key, value in tables[0].items()]
    files = _files_by_stem(folder, scan) if folder else {}
    for table in tables:
        spelled = respellings(table, files, scan.doubt)
        found = {key: files.get(spelled.get(key, key), []) for key in table}
        if not any(found.values()):
            continue
        if given:
            return [_row(key, value, fields, scan) for key, value in table.items()]
        for key, paths in found.items():
            if len(paths) > 1:
                raise ClipfeedError(
                    f"{name}: {key!r} may be {paths[0]} or {paths[1]}; "
                    "give path_column, as in 'videos/{id}.mp4'"
                )
        # An id that has no file stands as its path, and so is rejected as missing.
        return [_row(key, x, ["id"], scan) | {"path": (found[key] or [key])[0]} for key, x in table.items()]
    if any(isinstance(value, dict) for value in tables[0].values()):
        raise NotAManifest(
            f"{name}: no column names files, and no file is named like its key {next(iter(tables[0]))!r}. "
            "Give path_column, as in 'videos/{id}.mp4'"
        )
    return None


def _tables(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """What may map ids to rows: an object such as `database` beside plain facts, or the whole document."""
    inner = [x for x in document.values() if isinstance(x, dict) and x]
    if len(inner) == 1 and all(isinstance(row, dict) for row in inner[0].values()):
        yield inner[0]
    if document and all(isinstance(x, dict | list | str | None) for x in document.values()):
        yield document


def _row(key: str, value: Any, fields: Any, scan: Scan) -> dict[str, Any]:
    cells = value if isinstance(value, dict) else {scan.options.texts[0]: value}
    own = set(map(column_name, cells))
    return {field: key for field in fields if field not in own} | cells


def _files_by_stem(folder: str, scan: Scan) -> dict[str, list[str]]:
    """By their paths and by their base names. An image with a video's name is taken for its thumbnail."""
    names = short_names([entry.location for entry in scan.tree.walk(folder)], folder)
    suffixes = sample_suffixes(names, scan.options.latents)
    videos: dict[str, list[str]] = {}
    images: dict[str, list[str]] = {}
    for name in names:
        stem, ending = split_suffix(name)
        for key in {stem, stem.rpartition("/")[2]} if ending in suffixes else ():
            (images if ending in IMAGE_SUFFIXES else videos).setdefault(key, []).append(name)
    return images | videos
