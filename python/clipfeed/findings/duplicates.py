"""Files with the same content: within training, and between training and validation."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed.cache.checksums import try_checksum
from clipfeed.dataset.keys import file_hashes
from clipfeed.dataset.splits import held_out
from clipfeed.findings.captions import caption_numbers
from clipfeed.findings.finding import Finding
from clipfeed.findings.groups import groups_of
from clipfeed.findings.sampling import bits_per_pixel
from clipfeed.index.view import IndexView
from clipfeed.loader.pipeline import LoadedDataset

#: Bits for each pixel, above which a video may be uncompressed. The index knows only a sample of such a file.
_BARELY_COMPRESSED = 1.5


class _Rows:
    """The samples of several views, one after the other."""

    def __init__(self, views: Sequence[IndexView]) -> None:
        self.views, self.firsts = views, np.cumsum([0, *map(len, views)])

    def each(self, values: Any) -> NDArray[Any]:
        return np.concatenate(list(map(values, self.views)))

    def find(self, row: int) -> tuple[IndexView, int]:
        number = int(self.firsts.searchsorted(row, "right")) - 1
        return self.views[number], int(row - self.firsts[number])

    def name(self, row: int) -> str:
        view, sample = self.find(row)
        key = view.record(sample).key
        return key if len({x.name for x in self.views}) == 1 else f"{key} of {view.name}"


def of_duplicates(
    parts: Sequence[LoadedDataset], validation: Sequence[IndexView], most_read: int | None
) -> Iterator[tuple[int, str, Finding]]:
    """With each finding's dataset. The first of several copies is no duplicate."""
    trained = [part.view for part in parts]
    rows = _Rows([*trained, *map(held_out, trained), *validation])
    count = int(rows.firsts[len(parts)])
    usable = np.ones(rows.firsts[-1], bool)
    usable[:count] = np.concatenate([part.planner.assign(0) >= 0 for part in parts])
    files = _same_files(rows, usable, most_read)

    # By file, a row of validation that has it.
    validated = np.full(len(files), -1)
    validated[files[count:]] = np.arange(count, len(files))
    leaks = np.where(usable[:count], validated[files[:count]], -1)

    training = _Rows(trained)
    spans = training.each(_span).T
    originals = groups_of(files[:count], *spans)
    # Rows that give one file several captions are meant to.
    keys = training.each(lambda view: file_hashes(view) + np.uint64(trained.index(view)))
    repeats = groups_of(originals, keys, training.each(caption_numbers)) != np.arange(count)
    copies = np.where(repeats | (keys != keys[originals]), originals, -1)

    for name, others in (("leak", leaks), ("duplicate", copies)):
        sizes = np.bincount(others + 1)[others + 1]
        for number in range(len(parts)):
            own = slice(*rows.firsts[number : number + 2])
            detail = partial(_same_as, rows, others[own])
            yield number, name, Finding.where(others[own] >= 0, sizes[own], detail)


def _same_as(rows: _Rows, others: NDArray[np.int64], sample: int) -> str:
    return f"the same as {rows.name(others[sample])}"


def _span(view: IndexView) -> NDArray[np.float64]:
    """Each sample's part of its file, in time and in the picture."""
    columns = np.zeros((len(view), 7))
    if view.ranges:
        columns[:, 0], columns[:, 1] = view.ranges.start, view.ranges.end
    if view.windows:  # another trainer's windows of one file are no copies of each other
        rows = view.pick(np.arange(len(view.index)))
        columns[:, 2] = np.arange(len(view)) - rows.searchsorted(rows)
    if view.boxes is not None:
        columns[:, 3:] = view.boxes
    return columns


def _same_files(rows: _Rows, usable: NDArray[np.bool_], most_read: int | None) -> NDArray[np.int64]:
    """For each row, the first with its content."""
    content, start = (
        rows.each(lambda view, x=x: view.stored(x, np.int64)) for x in ("content", "span_start")
    )
    alone = np.where(usable & (content != 0), -1, np.arange(len(content)))
    files = groups_of(content, start, alone)
    is_doubted = rows.each(lambda x: (bits_per_pixel(x) > _BARELY_COMPRESSED) & (x.stored("fps", float) > 0))
    doubted = np.flatnonzero(is_doubted & (np.bincount(files)[files] > 1))
    doubted = doubted[files[doubted].argsort(kind="stable")]
    alone[doubted] = doubted
    checksums, known = np.zeros(len(content), np.int64), dict[str, int | str]()
    for row in doubted[:most_read].tolist():
        view, sample = rows.find(row)
        blob = view.record(sample).blob
        if blob.name not in known:
            known[blob.name] = try_checksum((blob, ()))
        if isinstance(checksum := known[blob.name], int):
            checksums[row], alone[row] = checksum, -1
    return groups_of(files, checksums, alone)
