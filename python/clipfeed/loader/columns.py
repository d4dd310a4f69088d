"""What the loader's `columns` add to each clip."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from clipfeed.errors import printable
from clipfeed.index.index import Row
from clipfeed.index.view import IndexView
from clipfeed.records.record import Record
from clipfeed.sources.tables.columns import column_name
from clipfeed.streams.base import MainReader
from clipfeed.streams.kinds import BATCH_KEYS

_BUILT_IN = ("dataset", "path", "times")
_OF_PICTURES = ("crop", "flip")


class BatchColumns(NamedTuple):
    """For one dataset."""

    view: IndexView
    own: list[str]  #: its rows have these
    others: list[str]  #: these are built in, or else None, as only other datasets have them

    @property
    def of_window(self) -> tuple[str, ...]:
        """Those that only reading a clip tells."""
        names = ("times", *_OF_PICTURES, "is_pad") if self.view.kind == "video" else ("times",)
        return tuple([name for name in names if name in self.others]) if self.others else ()

    def of(self, sample: int, record: Record) -> dict[str, Any]:
        """Those of the window are None."""
        if not self.own and not self.others:
            return {}
        row = self.view.row(sample) if self.own else Row()
        return {name: row[name] for name in self.own} | {
            name: self._other(name, record) for name in self.others
        }

    def _other(self, name: str, record: Record) -> Any:
        if name == "path":
            return record.blob.name
        return self.view.name if name == "dataset" else None


def choose_columns(
    views: Sequence[IndexView], streams: Sequence[MainReader], wanted: Sequence[str]
) -> list[BatchColumns]:
    chosen, pads = [], any(stream.options.short == "repeat" for stream in streams)
    known: dict[str, None] = {}
    for view, stream in zip(views, streams, strict=True):
        if both := [
            name
            for name in wanted
            if name in {key for each, x in view.streams.items() for key in x.stream._keys(each)}
        ]:
            raise ValueError(
                printable(f"{both[0]!r} is both a stream and one of columns; the batch can hold only one")
            )
        # The column that gives the boxes does not hide what became of them.
        hidden = (*BATCH_KEYS, "crop") if stream.options.crop == "crop" else BATCH_KEYS
        names = [name for name in view.row(0) if name not in hidden]
        own = [name for name in wanted if name in names or column_name(name) in names]
        stored = stream.take_columns(wanted, [*names, *own, *_BUILT_IN])
        known |= dict.fromkeys([*names, *own, *stored, *(_OF_PICTURES if stream.resizes else ())])
        stream.needs_times |= "times" in wanted
        rest = [name for name in wanted if name not in stored]
        if pads and stream.resizes:
            rest, own = [*rest, "is_pad"], [name for name in own if name != "is_pad"]
        chosen.append(BatchColumns(view, [x for x in rest if x in own], [x for x in rest if x not in own]))
    known |= dict.fromkeys(_BUILT_IN)
    if unknown := [name for name in wanted if name not in known]:
        raise ValueError(
            printable(f"there is no column {unknown[0]!r} to add; the index has {', '.join(known)}")
        )
    return chosen
