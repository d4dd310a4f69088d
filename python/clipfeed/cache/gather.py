"""From entries to the tensors of a batch, which they are read straight into."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from clipfeed import buffers
from clipfeed._native import cache as native
from clipfeed.cache.contents import Contents, Place
from clipfeed.cache.entries import Bytes, Field, Form, rows_of, seed_of
from clipfeed.collate import Padding
from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.storage.faults import is_missing
from clipfeed.storage.opening import open_source
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.urls import local_path, redact


class Gathering:
    """Entries of one kind, a row of the `tensors` for each. The rows hold nothing until `read` has run."""

    def __init__(
        self, places: Sequence[Place], labels: Sequence[str], padded: Mapping[str, Padding], pin_memory: bool
    ) -> None:
        """`labels` name the entries in errors."""
        self.places, self.labels = places, labels
        self.tensors: dict[str, torch.Tensor] = {}
        self.slots: list[list[Bytes]] = [[] for _ in places]
        self._late: list[tuple[Bytes, Bytes]] = []  # rows that are padded within, and their contents
        self._check(padded)
        for fields in zip(*(place.form for place in places), strict=True):
            name, shape = fields[0].name, list(fields[0].shape)
            if padding := padded.get(name):
                lengths = np.array([field.shape[padding.axis] for field in fields])
                shape[padding.axis] = padding.length or int(lengths.max())
                if padding.mask:  # a stored mask takes this one's place
                    mask = torch.from_numpy(np.arange(shape[padding.axis]) < lengths[:, None])
                    self.tensors.setdefault(padding.mask, mask.pin_memory() if pin_memory else mask)
            self.tensors[name] = buffers.empty((len(places), *shape), fields[0].dtype, pin_memory=pin_memory)
            for slots, row, field in zip(self.slots, rows_of(self.tensors[name]), fields, strict=True):
                slots.append(row if list(field.shape[1:]) == shape[1:] else self._aside(row, shape, field))

    def finish(self) -> None:
        for row, stored in self._late:
            row[...] = 0
            row[tuple(map(slice, stored.shape))] = stored

    def _aside(self, row: Bytes, shape: list[int], field: Field) -> Bytes:
        stored = np.empty((*field.shape, field.dtype.itemsize), np.uint8)
        self._late.append((row.reshape(*shape, field.dtype.itemsize), stored))
        return stored.reshape(-1)

    def _check(self, padded: Mapping[str, Padding]) -> None:
        def fixed(form: Form) -> list[object]:
            axes = (padded[x.name].axis if x.name in padded else len(x.shape) for x in form)
            return [(*x[:2], x.shape[:axis], x.shape[axis + 1 :]) for x, axis in zip(form, axes, strict=True)]

        first = self.places[0].form
        for label, place in zip(self.labels, self.places, strict=True):
            if place.form != first and fixed(place.form) != fixed(first):
                raise ClipfeedError(
                    f"one batch cannot hold {self.labels[0]}, stored as {listed(first)}, and {label}, stored "
                    f"as {listed(place.form)}. If the function that encodes has changed, fill another folder"
                )


def listed(form: Form) -> str:
    return ", ".join(f"{x.name} {str(x.dtype).removeprefix('torch.')} {list(x.shape)}" for x in form)


def read(contents: Contents, gatherings: Sequence[Gathering]) -> None:
    """From a disk it takes one native call, so that a busy trainer's GIL is waited for once."""
    rows = [row for each in gatherings for row in zip(each.places, each.labels, each.slots, strict=True)]
    if (folder := local_path(contents.folder.location)) is None:
        list(overlapped(lambda row: _read_one(contents, *row), rows))
    else:
        wanted = [
            (
                f"{folder}/{x.pack.name}", x.offset, seed_of(x.key), x.checksum,
                [(slot, field.nbytes) for slot, field in zip(slots, x.form, strict=True)],
            )
            for x, _, slots in rows
        ]  # fmt: skip
        for row, intact in zip(rows, native.read(wanted), strict=True):
            if not intact:  # again, with retries and a reason
                _read_one(contents, *row)
    for gathering in gatherings:
        gathering.finish()


def _read_one(contents: Contents, place: Place, label: str, slots: Sequence[Bytes]) -> None:
    location, remote = contents.location(place.pack), local_path(contents.folder.location) is None
    try:
        with open_source(location, size=place.pack.size if remote else None) as source:
            source.fetch(place.offset, sum(field.nbytes for field in place.form))
            entry = place.read(source)
    except StorageError as error:
        if is_missing(error.__cause__):
            raise StorageError(f"{error}; was the cache pruned while in use?") from error.__cause__
        raise
    if entry is None:
        noted = contents.folder.mark_damaged({place.pack.name: [place.key]})
        advice = "It now counts as missing:" if noted else "Where the cache can be written, verify it and"
        raise ClipfeedError(
            f"{redact(location)}: the entry of {label} is damaged. {advice} call encode_{place.pack.kind} "
            "again. `clipfeed cache --verify` finds all such entries"
        )
    for slot, part in zip(slots, entry.parts, strict=True):
        slot[: len(part)], slot[len(part) :] = part, 0
