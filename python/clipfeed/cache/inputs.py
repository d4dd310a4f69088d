"""Which captions, keys and columns the user's functions read. Their values are part of an entry's key."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch

from clipfeed.cache.keys import number_for
from clipfeed.collate import Batch, Sample
from clipfeed.loader.columns import BatchColumns
from clipfeed.loader.options import Transform
from clipfeed.loader.pipeline import LoadedDataset

Names = tuple[str, ...]

_LIST_READERS = (
    "__add__", "__contains__", "__eq__", "__ge__", "__getitem__", "__gt__", "__iter__", "__le__", "__lt__",
    "__mul__", "__ne__", "__repr__", "__reversed__", "__rmul__", "copy", "count", "index", "pop", "remove",
    "sort",
)  # fmt: skip


class _Values(list[Any]):
    """It tells when its items are looked at. Passing it on, or taking its length, is no look."""

    def __init__(self, values: Iterable[Any], tell: Callable[[], None]) -> None:
        super().__init__(values)
        self.tell = tell

    def __radd__(self, other: list[Any]) -> list[Any]:
        return other + list(self)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return list, (list(self),)


def _telling(method: Callable[..., Any]) -> Callable[..., Any]:
    def told(self: _Values, *arguments: Any, **keywords: Any) -> Any:
        self.tell()
        return method(self, *arguments, **keywords)

    return told


for _name in _LIST_READERS:
    setattr(_Values, _name, _telling(getattr(list, _name)))


class _Sample(dict[str, Any]):
    def __init__(self, sample: Sample, tell: Callable[[Iterable[str]], None]) -> None:
        super().__init__(sample)
        self.tell = tell

    def __getitem__(self, name: str) -> Any:
        self.tell([name])
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.tell([name])
        return super().get(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        self.tell([name])
        return super().pop(name, *default)

    def items(self) -> Any:
        self.tell(self.keys() - {"text", "key"})
        return super().items()

    def values(self) -> Any:
        self.tell(self.keys() - {"text", "key"})
        return super().values()


class Watch:
    """What has been read so far in one fill."""

    def __init__(self, columns: Collection[str], in_transform: Collection[str]) -> None:
        """A transform may read a copy of its sample, so the names that it holds count as read."""
        self._watched = {"text", "key", *columns} - {"times"}  # they follow from the clip
        self._read = self._watched & set(in_transform)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_read": self._read.copy()}  # which may grow meanwhile

    @property
    def names(self) -> Names:
        return tuple(sorted(self._read.copy()))  # the workers add to it

    def batch(self, batch: Batch) -> Batch:
        return batch | {
            name: _Values(batch[name], lambda name=name: self.tell([name]))  # type: ignore[misc]
            for name in self._watched
            if isinstance(batch.get(name), list)
        }

    def transform(self, transform: Transform) -> Transform:
        def watched(sample: Sample, generator: torch.Generator) -> Sample:
            return transform(_Sample(sample, self.tell), generator)

        return watched

    def tell(self, names: Iterable[str]) -> None:
        self._read.update(self._watched.intersection(names))


def salt_of(part: LoadedDataset, sample: int, text: str | None, names: Names) -> int:
    """For the values of these names, whether or not the loader has them among its `columns`."""
    if not names:
        return 0
    view, row = part.view, part.view.row(sample)
    built_in = BatchColumns(view, [], ["path", "dataset"]).of(sample, view.record(sample))
    values = {}
    for name in names:
        try:
            values[name] = text if name == "text" else row[name]
        except KeyError:
            values[name] = built_in.get(name)
    return number_for(values)
