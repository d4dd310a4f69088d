"""A built index, as its users see it."""

import operator
import os
from collections.abc import Collection, Iterator
from multiprocessing import reduction
from multiprocessing.context import get_spawning_popen
from types import SimpleNamespace
from typing import Any, NamedTuple, SupportsIndex, overload

import numpy as np

from clipfeed.errors import ClipfeedError, printable
from clipfeed.index.stored import read_table
from clipfeed.index.table import IndexTable
from clipfeed.properties import cached_property
from clipfeed.records.arrow import lengths
from clipfeed.sources.tables.columns import ROW_FIELDS, column_name
from clipfeed.storage import hosts
from clipfeed.storage.paths import absolute


class Rejected(NamedTuple):
    """A sample that was left out. The reason names the file and the cause."""

    key: str
    reason: str


class Row(SimpleNamespace):
    """One sample. The manifest's other columns are attributes too; `row[name]` and `dict(row)` work."""

    __slots__ = ("_origin",)  # its table and position, so that a list of rows can be a source
    _origin: tuple[IndexTable, int]
    key: str
    text: str
    num_frames: int
    width: int
    height: int
    fps: float
    duration: float
    aspect: float
    has_audio: bool | None  #: unless the manifest has its own; unknown in an index of the first release
    split: str  #: in a `Dataset` whose paths name splits

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(printable(f"no column {name!r}; the columns are {', '.join(self.__dict__)}"))

    def __repr__(self) -> str:
        return printable(super().__repr__())

    def __getitem__(self, name: str) -> Any:
        return self.__dict__[name if name in self.__dict__ else column_name(name)]

    def keys(self) -> list[str]:
        return list(self.__dict__)

    def __iter__(self) -> Iterator[str]:
        return iter(self.__dict__)


class Index:
    """The samples of a dataset, mapped from one file. Made by `build_index` or `Index.open`."""

    def __init__(self, path: str, table: IndexTable) -> None:
        self._table = table
        self._length: int = table.about["samples"]
        self.path = path
        self.fingerprint: str = table.about["fingerprint"]
        self.columns: list[str] = list(table.about["columns"])

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Index":
        """Open a stored index as it is, touching no media."""
        hosts.name(location := absolute(path))
        return cls(location, read_table(location))

    @cached_property
    def rejected(self) -> list[Rejected]:
        """Every sample that was left out, with its reason."""
        return [Rejected(x.key, x.message) for x in self._table.rejections()]

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, position: SupportsIndex) -> Row: ...
    @overload
    def __getitem__(self, position: slice) -> list[Row]: ...
    def __getitem__(self, position: SupportsIndex | slice) -> Row | list[Row]:
        if isinstance(position, slice):
            return [self[i] for i in range(self._length)[position]]
        return self._row(self._resolve(position))

    def __iter__(self) -> Iterator[Row]:
        return (self[i] for i in range(self._length))

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned worker gets the open file, since another job may have replaced the one at the path.
        descriptor = self._table.descriptor if get_spawning_popen() and os.name == "posix" else None
        return _reopen, (
            self.path,
            self.fingerprint,
            (self._table.moved, self._table.secrets, hosts.named()),
            descriptor and reduction.DupFd(descriptor),
        )

    def __repr__(self) -> str:
        rejected = self._table.length - self._length
        return printable(f"<Index of {self._length:,} samples ({rejected:,} rejected) at {self.path}>")

    def _row(self, i: int, without: Collection[str] = ()) -> Row:
        """The cells that it is to do `without` are None."""
        names = [name for name in ROW_FIELDS if name not in without] if without else ROW_FIELDS
        *cells, sound, probed = self._table.cells(i, (*names, "sound", "header_size"))
        fields = dict.fromkeys(ROW_FIELDS) | dict(zip(names, cells, strict=True))
        row = Row(**fields | {"has_audio": bool(sound) if probed else None} | self._table.extra(i, without))
        row._origin = self._table, i
        return row

    def _count_captions(self) -> int:
        return sum(int(np.count_nonzero(lengths(piece))) for piece in self._table.column("text"))

    def _resolve(self, position: SupportsIndex) -> int:
        i = operator.index(position)
        if not -self._length <= i < self._length:
            raise IndexError(f"no sample {i} in an index of {self._length}")
        return i % self._length


def _reopen(path: str, fingerprint: str, unstored: tuple[Any, Any, Any], passed: Any = None) -> Index:
    moved, secrets, named = unstored
    hosts.name(*named)
    index = Index(path, read_table(path, check=False, descriptor=passed and passed.detach()).relocated(moved))
    index._table.secrets = secrets
    if index.fingerprint != fingerprint:
        raise ClipfeedError(f"{path}: the index was rebuilt from other data while it was in use")
    return index
