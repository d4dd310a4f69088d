"""A folder or a column of frames as one run of bytes. The index keeps their list as a header."""

import json
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from clipfeed.errors import ChangedFileError, VideoError
from clipfeed.properties import cached_property
from clipfeed.storage.opening import open_source
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import is_remote, join, redact

FRAMES_AT_ONCE = 8  # of each remote folder
LIST_VERSION = 1


class Frame(NamedTuple):
    name: str
    size: int
    crc: int


class Cells(NamedTuple):
    """Where frames lie in a Parquet file."""

    file_size: int
    column: int
    groups: list[tuple[int, int]]  #: each row group that holds some, and its first row


class FrameFiles(ByteSource):
    """The frames' files, one after another. Making it reads nothing."""

    def __init__(self, folder: str, size: int, frame_list: bytes) -> None:
        self.name, self.size, self.remote = redact(folder), size, is_remote(folder)
        self._folder, self._frame_list = folder, frame_list
        self._kept: dict[int, bytes] = {}

    @cached_property
    def listed(self) -> dict[str, Any]:
        listed: dict[str, Any] = json.loads(zlib.decompress(self._frame_list))
        if listed["version"] != LIST_VERSION:
            raise VideoError(f"{self.name}: its list of frames needs a newer version of clipfeed")
        return listed

    @property
    def held(self) -> int:
        return sum(map(len, list(self._kept.values())))

    def keep(self, numbers: Sequence[int]) -> None:
        """Read these frames now, so that reading them later costs nothing."""
        self._kept.update(zip(numbers, self.each(numbers), strict=True))

    def each(self, numbers: Sequence[int]) -> Iterable[bytes]:
        waits = self.remote and len(set(numbers) - set(self._kept)) > 1
        return overlapped(self._frame, numbers, FRAMES_AT_ONCE) if waits else map(self._frame, numbers)

    def name_of(self, number: int) -> str:
        name = self.listed["frames"][number][0]
        return f"{self.name}, row {name}" if "cells" in self.listed else redact(join(self._folder, name))

    def _frame(self, number: int) -> bytes:
        if number in self._kept:
            return self._kept[number]
        frame = Frame(*self.listed["frames"][number])
        if "cells" in self.listed:
            data = self._cell(frame)
        else:
            with open_source(join(self._folder, frame.name), size=frame.size) as file:
                data = file.read(0, frame.size)
        if zlib.crc32(data) != frame.crc:
            raise ChangedFileError.of(self.name_of(number))
        return data

    def _cell(self, frame: Frame) -> bytes:
        """Its name is the number of its row."""
        from clipfeed.formats.parquet.row_groups import cached_value  # it is slow to import

        cells, row = Cells(*self.listed["cells"]), int(frame.name)
        group, first = cells.groups[bisect_right(cells.groups, row, key=lambda group: group[1]) - 1]
        with open_source(self._folder, size=cells.file_size) as file:
            return cached_value(file, frame.size, cells.column, group, row - first)

    def _read(self, offset: int, size: int) -> bytes:
        starts = [0, *accumulate(length for _, length, _ in self.listed["frames"])]
        number = bisect_right(starts, offset) - 1
        return self._frame(number)[offset - starts[number] :][:size]
