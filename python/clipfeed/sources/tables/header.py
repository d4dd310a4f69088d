"""Where a text table starts. Its delimiter and its header are found from the column that names files."""

import csv
from collections.abc import Callable, Collection

from clipfeed.sources.tables.columns import NotAManifest, column_name

_DELIMITERS = ",\t;|"
TITLE_LINES = 100


def find_start(
    lines: list[str],
    name: str,
    paths: Collection[str],
    texts: Collection[str],
    is_file: Callable[[str], bool],
) -> tuple[int, str, bool]:
    """The first line of the table, its delimiter, and whether that line is a header."""
    header: tuple[tuple[int, int], int, str] | None = None
    filled = [(i, line) for i, line in enumerate(lines[:TITLE_LINES]) if line.strip()]
    for i, line in filled:
        splits = {mark: _split(line, mark) for mark in _DELIMITERS}
        for mark, cells in splits.items():
            names = {column_name(cell) for cell in cells}
            score = (len(names & {*paths, *texts}), len(names - {""}))  # a title may be just "Video"
            if not names.isdisjoint(paths) and (header is None or score > header[0]):
                header = score, i, mark
        if data := [mark for mark, cells in splits.items() if any(map(is_file, cells))]:
            if header is None and i == filled[0][0] and "path" in paths:
                for mark in data:  # paths alone, or paths and captions
                    if is_file(splits[mark][0]) and len(splits[mark]) <= 2:
                        return i, mark, False
            if header is not None:
                break
    if header is None and filled and "path" in paths and split_label(filled[0][1], is_file)[1]:
        return filled[0][0], " ", False
    if header is None:
        first = f"; line {filled[0][0] + 1} is {filled[0][1][:200]!r}" if filled else "; the file is empty"
        raise NotAManifest(f"{name}: no column is named {' or '.join(paths)}{first}. Give path_column")
    return header[1], header[2], True


def _split(line: str, delimiter: str) -> list[str]:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(line), 2**31 - 1)))
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def split_label(line: str, is_file: Callable[[str], bool]) -> list[str]:
    """A path, which may hold spaces, and what follows it after a space."""
    words = line.strip().split(" ")
    count = next((i + 1 for i, word in enumerate(words) if is_file(word)), len(words))
    return [" ".join(words[:count]), " ".join(words[count:]).strip()]
