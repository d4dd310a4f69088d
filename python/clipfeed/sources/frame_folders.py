"""Images that make one video: a folder that a manifest's row names, or some cells of a table."""

import re
import zlib
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.formats.blob import FRAMES
from clipfeed.formats.frames import FRAMES_AT_ONCE, Cells, Frame, FrameFiles
from clipfeed.media.containers.frames import open_frame, write_frame_list
from clipfeed.media.info import Display
from clipfeed.media.traits import Trait
from clipfeed.records.probing import examine_video
from clipfeed.records.record import Record, Result
from clipfeed.sources.jobs import Found, ProbeJob, unavailable
from clipfeed.sources.signatures import frames_signature
from clipfeed.sources.suffixes import IMAGE_SUFFIXES
from clipfeed.sources.tables.columns import column_name
from clipfeed.sources.tree import Tree
from clipfeed.storage.locations import Entry, walk
from clipfeed.storage.names import split_suffix
from clipfeed.storage.opening import open_source
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.paths import short_names
from clipfeed.storage.urls import is_remote, redact

DEFAULT_FPS = 25.0  # as FFmpeg gives to a sequence of images
_LARGEST_FRAME = 512 << 20


def frames_job(key: str, folder: str, fps: object, tree: Tree) -> Found | None:
    """None unless it is a folder. `fps` is the row's cell, such as 24 or "30000/1001"."""
    try:
        if not tree.is_folder(folder):
            return None
        frames = [entry for _, entry in _images(folder, tree.walk(folder))]
    except ValueError:  # a path that nothing can have, which is reported as a file's
        return None
    except StorageError as error:
        return unavailable(error, folder).of(key)
    # It lists the folder again, as the listings of a whole batch of rows could take gigabytes.
    rate = _rate(fps)
    return ProbeJob(key, frames_signature(folder, frames, rate), partial(_examine, rate), folder)


def _images(folder: str, entries: list[Entry]) -> list[tuple[str, Entry]]:
    named = zip(short_names([entry.location for entry in entries], folder), entries, strict=True)
    images = [
        (name, entry) for name, entry in named if "/" not in name and split_suffix(name)[1] in IMAGE_SUFFIXES
    ]
    return sorted(images, key=lambda image: (_natural(image[0]), image[0]))


def _natural(name: str) -> list[str | int]:
    parts = re.split("([0-9]+)", split_suffix(name)[0].casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _rate(cell: object) -> float | str:
    """The cell's text, if it is no rate."""
    if (text := str(cell).strip()).lower() in ("", "none", "nan"):
        return DEFAULT_FPS
    with suppress(ValueError, ArithmeticError):
        if 1e-6 <= (rate := float(Fraction(text) if "/" in text else text)) <= 1e6:
            return rate
    return text


def _examine(fps: float | str, folder: str, verify: bool) -> list[Result]:
    shown, images = redact(folder), _images(folder, list(walk(folder)))
    if isinstance(fps, str):
        raise ClipfeedError(f"{shown}: its fps is {fps!r}, which is no number of frames a second")
    if not images:
        raise ClipfeedError(f"{shown}: a folder, and no frames lie directly in it")
    for (one, _), (other, _) in pairwise(images):
        if _natural(one) == _natural(other):  # such as a frame and its mask
            raise ClipfeedError(f"{shown}: {one} and {other} claim the same place among its frames")
    data = _read(images[0][1])
    first = open_frame(redact(images[0][1].location), data)
    rest = overlapped(_frame, images[1:], FRAMES_AT_ONCE) if is_remote(folder) else map(_frame, images[1:])
    record = _as_video(
        folder, [Frame(images[0][0], len(data), zlib.crc32(data)), *rest], first.display, fps, verify
    )
    return [record._replace(traits=int(record.traits | (Trait.GAPS if _has_gaps(images) else 0)))]


def examine_cells(
    location: str, member: str, column: str, rows: NDArray[Any], fps: float, verify: bool
) -> Record:
    """The pictures in some rows of a Parquet file, as one video."""
    # Parquet's reader is slow to import.
    from clipfeed.formats.parquet.row_groups import open_parquet, read_values
    from clipfeed.sources.media_column import binary_columns

    with open_source(location) as source:
        file = open_parquet(source)
        if (leaf := binary_columns(file).get(column_name(column))) is None:
            raise ClipfeedError(f"{source.name}: it has no pictures in a column {column!r}")
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        firsts, listed = np.cumsum([0, *sizes]), list[Frame]()
        groups = firsts.searchsorted(rows, "right") - 1
        read = lru_cache(1)(partial(read_values, source, file.metadata, leaf))
        for row, group in zip(rows.tolist(), groups.tolist(), strict=True):
            if not (data := read(group)[row - firsts[group]]):
                raise ClipfeedError(f"{source.name}: row {row} holds no picture in {column!r}")
            if not listed:
                first = open_frame(f"{source.name}, row {row}", data).display
            listed.append(Frame(str(row), len(data), zlib.crc32(data)))
        cells = Cells(
            source.size, leaf, [(group, int(firsts[group])) for group in np.unique(groups).tolist()]
        )
    record = _as_video(location, listed, first, fps, verify, cells)
    return record._replace(blob=record.blob._replace(member=member))


def _as_video(
    location: str, listed: list[Frame], first: Display, fps: float, verify: bool, cells: Cells | None = None
) -> Record:
    packets, size = write_frame_list(listed, fps, first, cells), sum(frame.size for frame in listed)
    record = examine_video(FrameFiles(location, size, packets), verify)
    blob = record.blob._replace(
        size=size, packing=FRAMES, packets=packets, header_size=len(packets), digest=zlib.crc32(packets)
    )
    return record._replace(blob=blob, traits=int(record.traits | first.traits))


def _has_gaps(images: list[tuple[str, Entry]]) -> bool:
    """Whether two neighbours' names differ only in a number, and that by more than one."""
    for one, other in pairwise(_natural(name) for name, _ in images):
        changed = [(a, b) for a, b in zip(one, other, strict=False) if a != b]
        if len(changed) == 1 and isinstance(a := changed[0][0], int) and changed[0][1] != a + 1:
            return True
    return False


def _frame(image: tuple[str, Entry]) -> Frame:
    """Only its content tells a changed frame from one that has moved."""
    data = _read(image[1])
    return Frame(image[0], len(data), zlib.crc32(data))


def _read(entry: Entry) -> bytes:
    with open_source(entry.location, size=entry.size if entry.size > 0 else None) as file:
        if not 0 < file.size <= _LARGEST_FRAME:
            why = f"past the limit of {_LARGEST_FRAME >> 20} MiB for a frame" if file.size else "empty"
            raise ClipfeedError(f"{file.name}: it is {why}")
        return file.read(0, file.size)
