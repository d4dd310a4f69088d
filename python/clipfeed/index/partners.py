"""One stream's partners, by the rows of the main index. No I/O."""

import zlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clipfeed.index.index import Index, Rejected
from clipfeed.index.table import IndexTable
from clipfeed.records.arrow import BINARY, TEXT, numbers
from clipfeed.records.record import Record, Rejection
from clipfeed.sources.pairing.source import OWNER


class Partners:
    def __init__(self, index: Index, by_column: bool) -> None:
        self.index, self._by_column = index, by_column
        #: For each row of the main index, whether its partner is there and can be read.
        self.found = np.zeros(index._table.length, bool)
        if len(index):
            self.found[index._table.values(OWNER, np.int64)] = True
        # Rejected records come last, in their order.
        self._places = np.empty(len(self.found), np.int32)
        self._places[np.argsort(~self.found, kind="stable")] = np.arange(len(self.found))

    def record(self, row: int) -> Record:
        return self.index._table[int(self._places[row])]

    def rejection(self, row: int) -> Rejection:
        """Why the partner was not `found`."""
        return self.index._table.rejection(int(self._places[row]))

    def places(self, rows: NDArray[Any]) -> NDArray[np.int32]:
        """Those of their partners in its own index, or -1."""
        return np.where(self.found[rows], self._places[rows], np.int32(-1))

    def values(self, name: str, dtype: Any) -> NDArray[Any]:
        """A field's number for each row, which is 0 where there is no partner."""
        values = np.zeros(len(self.found), dtype)
        values[self.found] = self.index._table.values(name, dtype)
        return values

    def categories(self, name: str) -> tuple[NDArray[np.int32], list[str]]:
        """For each row the number of its partner's text in a field, or -1; and those texts."""
        coded = pa.chunked_array(self.index._table.column(name), TEXT).combine_chunks().dictionary_encode()
        codes = np.full(len(self.found), -1, np.int32)
        codes[self.found] = coded.indices.to_numpy()
        return codes, coded.dictionary.to_pylist()

    def digest(self, rows: Any) -> int:
        """Changes with the files of these rows, but not with their place."""
        return zlib.crc32(self.contents()[rows].tobytes())

    def contents(self) -> NDArray[np.int64]:
        """For each row, what tells its partner's frames or rows from others."""
        contents: NDArray[np.int64] = self.values("content", np.int64) ^ self.values("span_start", np.int64)
        return contents

    def roles(self, index: Index) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The rows that are only another's partner, and those that look like a partner but have no video.

        What a manifest lists stays a sample.
        """
        main = index._table
        free = main.unlisted(unknown=not self._by_column)
        taken, own = np.zeros(len(free), bool), np.arange(len(free))
        if not free.any() or not len(self.index):
            return taken, taken
        target = np.full(len(free), -1)
        target[self.found] = numbers(
            pc.index_in(_files(self.index._table), _files(main))
            .fill_null(-1)
            .cast(pa.int64())
            .combine_chunks()
        )
        # With `{stem}.*` two files find each other, and an image is then the video's partner.
        still = main.values("num_frames", np.int64) == 1
        mutual = (target >= 0) & (target[target] == own)
        taken[target[(target >= 0) & (~mutual | (still[target] & ~still))]] = True
        # A stray `masks/5.png` finds itself. So does every video, if that is what the pattern means.
        stray = (
            mutual & (still[target] == still) & (not self._by_column and (target != own)[self.found].any())
        )
        return taken & free, stray & free & ~taken

    def claims(self, main: Index) -> set[Rejected]:
        """Those of the main index's rejected files that are partners, whose faults their samples report."""
        any_listed = any(folder for _, folder in main._table.about.get("folders", ()))
        doubtful = [x for x in main._table.rejections() if not any_listed or x.code == "unlisted"]
        names = {record.blob.name for record in self.index._table} - {""} if doubtful else set()
        return {Rejected(x.key, x.message) for x in doubtful if x.blob.name in names}


class Attached(NamedTuple):
    stream: Any  #: a `Stream` or an `Audio`
    partners: Partners | None  #: none for the video's own sound
    form: Any = None  #: what its reader has learnt of the partners, in a form that survives JSON

    @property
    def settings(self) -> list[Any]:
        """What states and caches know of it beside its files."""
        return [*self.stream._settings, *([] if self.form is None else [self.form])]


def _files(table: IndexTable) -> Any:
    places, members = (pa.chunked_array(table.column(x)).cast(BINARY) for x in ("location", "member"))
    return pc.binary_join_element_wise(places, members, pa.scalar(b"\0", BINARY))
