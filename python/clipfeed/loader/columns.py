"""What the loader's `columns` add to each clip."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from clipfeed.errors import printable
from clipfeed.index.index import Row
from clipfeed.index.partners.table import name_of
from clipfeed.index.record import Record
from clipfeed.index.tables.columns import column_name
from clipfeed.streams.base import StreamReader

_BATCH_KEYS = ("video", "text", "key", "frame_indices", "repeat")
_BUILT_IN = ("dataset", "path", "times")


class Columns(NamedTuple):
    """For one dataset."""

    stream: StreamReader
    own: list[str]  #: its rows have these
    others: list[str]  #: these are built in, or else None, as only other datasets have them

    def of(self, sample: int, record: Record, times: NDArray[np.float64]) -> dict[str, Any]:
        row = self.stream.view.row(sample) if self.own else Row()
        return {name: row[name] for name in self.own} | {
            name: self._other(name, record, times) for name in self.others
        }

    def _other(self, name: str, record: Record, times: NDArray[np.float64]) -> Any:
        if name == "path":
            return name_of(record)
        if name == "times":
            return torch.from_numpy(times[None] if self.stream.batch_axis else times)
        return self.stream.view.name if name == "dataset" else None


def choose_columns(streams: Sequence[StreamReader], wanted: Sequence[str]) -> list[Columns]:
    chosen = []
    known: dict[str, None] = {}
    for stream in streams:
        if both := [name for name in wanted if name in stream.view.streams]:
            raise ValueError(
                printable(f"{both[0]!r} is both a stream and one of columns; the batch can hold only one")
            )
        names = [name for name in stream.view.row(0) if name not in _BATCH_KEYS]
        own = [name for name in wanted if name in names or column_name(name) in names]
        stored = stream.take_columns(wanted, [*names, *own, *_BUILT_IN])
        known |= dict.fromkeys([*names, *own, *stored])
        stream.needs_times = "times" in wanted
        rest = [name for name in wanted if name not in stored]
        chosen.append(Columns(stream, [x for x in rest if x in own], [x for x in rest if x not in own]))
    known |= dict.fromkeys(_BUILT_IN)
    if unknown := [name for name in wanted if name not in known]:
        raise ValueError(
            printable(f"there is no column {unknown[0]!r} to add; the index has {', '.join(known)}")
        )
    return chosen
