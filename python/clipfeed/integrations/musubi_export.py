"""Writes a latent cache as musubi-tuner's own.

Each file's metadata names the cache that wrote it and what it holds. So an export needs no list of its files,
writes only what has changed, and removes only its own.
"""

import hashlib
import json
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from clipfeed.cache.contents import Contents, Place
from clipfeed.cache.entries import CacheEntry, Field
from clipfeed.cache.inventory import Inventory
from clipfeed.cache.keys import caption_keys
from clipfeed.errors import ClipfeedError, printable, warn
from clipfeed.plan.models import Model
from clipfeed.storage.atomic import atomic_write

_MARK = "clipfeed"
_LONGEST_HEADER = 1 << 24
_OF_WINDOWS = ("frame_indices", "times", "crop", "flip", "is_pad")  # stored beside the encoder's tensors


class _Architecture(NamedTuple):
    short: str  #: in the files' names
    text: Mapping[str, str]  #: a caption's tensors, each with what goes before its name


_ARCHITECTURES = {
    "wan": _Architecture("wan", {"t5": "varlen_"}),
    "hunyuan_video": _Architecture("hv", {"llm": "", "llm_mask": "", "clipL": ""}),
}


class _File(NamedTuple):
    place: Place
    metadata: dict[str, str]
    source: str  #: the location of its video or image
    prefixes: Mapping[str, str]

    @property
    def digest(self) -> str:
        described = [self.place.checksum, self.place.form, self.metadata]
        return hashlib.sha256(json.dumps(described).encode()).hexdigest()[:32]


def export(inventory: Inventory, folders: Mapping[int, Path], model: Model) -> int:
    """Each dataset of `folders` goes to its own. Returns how many files were written."""
    if model.name not in _ARCHITECTURES:
        raise ValueError(f"musubi-tuner does not train {model.name}; it takes {' and '.join(_ARCHITECTURES)}")
    contents, short = inventory.contents, _ARCHITECTURES[model.name].short
    owner = hashlib.sha256(os.fsencode(contents.folder.location)).hexdigest()[:16]
    # Everything is checked before anything is written.
    planned = []
    for folder in dict.fromkeys(folders.values()):
        wanted = _files(inventory, [number for number, own in folders.items() if own == folder], model)
        patterns = f"*_{short}.safetensors", f"*_{short}_te.safetensors"
        marks = {path.name: _mark_of(path) for pattern in patterns for path in folder.glob(pattern)}
        if taken := [name for name in wanted if marks.get(name) == ""]:
            raise ClipfeedError(
                printable(
                    f"{folder / taken[0]} is not from an export, so it is not replaced. Move it away first"
                )
            )
        planned.append((folder, wanted, marks))
    written = 0
    for folder, wanted, marks in planned:
        for name, file in wanted.items():
            if marks.get(name) != (mark := f"{owner} {file.digest}"):
                _write(folder / name, _read(contents, file.place, name), file, mark)
                written += 1
        stale = marks.keys() - wanted.keys()
        others = sorted(name for name in stale if not marks[name].startswith(owner))
        for name in stale.difference(others):
            (folder / name).unlink(missing_ok=True)
        if others:
            warn(f"{folder} holds {len(others):,} other file(s) that will train too, such as {others[0]}")
    return written


def _files(inventory: Inventory, datasets: list[int], model: Model) -> dict[str, _File]:
    files: dict[str, _File] = {}
    for name, file in _every_file(inventory, datasets, model):
        other = files.setdefault(name, file)
        if other.source != file.source:
            raise ClipfeedError(
                printable(
                    f"{other.source} and {file.source} have one stem, by which musubi-tuner names files"
                )
            )
        if other.place.key != file.place.key:
            what = "captions" if "caption1" in file.metadata else "clips of one window, as from random crops"
            raise ClipfeedError(printable(f"{file.source} has several {what}, but musubi-tuner keeps one"))
    kinds = {"frame_count" in file.metadata for file in files.values() if "caption1" not in file.metadata}
    if len(kinds) > 1:
        raise ClipfeedError(
            "musubi-tuner cannot read images among videos. Export them apart, or give no folder to use each "
            "dataset's cache_directory"
        )
    return files


def _every_file(inventory: Inventory, datasets: list[int], model: Model) -> Iterator[tuple[str, _File]]:
    workload, contents, architecture = inventory.workload, inventory.contents, _ARCHITECTURES[model.name]
    common, bad = {"architecture": model.name, "format_version": "1.0.1"}, []
    for slot in np.flatnonzero(np.isin(workload.clips.datasets[inventory.rows], datasets)).tolist():
        dataset, sample = inventory.sample(slot)
        view, planner, _ = workload.parts[dataset]
        record, bucket = view.record(sample), planner.buckets[workload.clips.buckets[inventory.rows[slot]]]
        if inventory.clips[slot] < 0:
            bad.append(record.key)
            continue
        place, source = contents.clips.place(int(inventory.clips[slot])), record.blob.name
        _require(place, {"latents": 4}, "encode_clips")
        stem = PurePosixPath(source.replace(os.sep, "/")).stem
        name, size, counts = stem, (record.width, record.height), {}
        if record.fps:
            first = (
                view.windows.first[sample] if view.windows else _first_frame(_read(contents, place, source))
            )
            name, size = f"{stem}_{first:05}-{bucket.frames:03}", bucket[:2]
            counts = {"frame_count": str(bucket.frames)}
        about = common | {"width": str(size[0]), "height": str(size[1])} | counts
        yield (
            f"{name}_{size[0]:04}x{size[1]:04}_{architecture.short}.safetensors",
            _File(place, about, source, {}),
        )
        for text in workload.captions_of(dataset, sample):
            place = contents.captions.place(int(contents.captions.find(caption_keys([text]))[0]))
            _require(place, dict.fromkeys(architecture.text), "encode_captions")
            file = _File(place, common | {"caption1": text}, source, architecture.text)
            yield f"{stem}_{architecture.short}_te.safetensors", file
    if bad:
        warn(f"{len(bad):,} clip(s) could not be decoded, and are not exported. The first: {bad[0]}")


def _require(place: Place, axes: Mapping[str, int | None], method: str) -> None:
    for name, count in axes.items():
        if not any(field.name == name and count in (None, len(field.shape)) for field in place.form):
            shape = " of [B, C, F, H, W]" if count else ""
            raise ClipfeedError(f"for musubi-tuner, the function of {method} must return {name!r}{shape}")


def _read(contents: Contents, place: Place, label: str) -> CacheEntry:
    if entry := contents.read(place):
        return entry
    raise ClipfeedError(
        printable(f"the entry of {label} is damaged; run `clipfeed cache --verify`, and fill again")
    )


def _first_frame(entry: CacheEntry) -> int:
    (part,) = (x for field, x in zip(entry.form, entry.parts, strict=True) if field.name == "frame_indices")
    return int(part[:8].view("<i8")[0])


def _name_of(field: Field, prefixes: Mapping[str, str]) -> str:
    if field.name.endswith("_mask"):
        return field.name
    shape = (
        "_{}x{}x{}".format(*field.shape[1:])
        if field.name.startswith("latents") and len(field.shape) == 4
        else ""
    )
    return f"{prefixes.get(field.name, '')}{field.name}{shape}_{str(field.dtype).removeprefix('torch.')}"


def _write(path: Path, entry: CacheEntry, file: _File, mark: str) -> None:
    header: dict[str, object] = {"__metadata__": file.metadata | {_MARK: mark}}
    kept, end = (
        [pair for pair in zip(entry.form, entry.parts, strict=True) if pair[0].name not in _OF_WINDOWS],
        0,
    )
    for field, _ in kept:
        offsets, end = [end, end + field.nbytes], end + field.nbytes
        header[_name_of(field, file.prefixes)] = {
            "dtype": field.code,
            "shape": field.shape,
            "data_offsets": offsets,
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with atomic_write(path) as out:
        out.writelines([struct.pack("<Q", len(text)), text, *(part.data for _, part in kept)])


def _mark_of(path: Path) -> str:
    """Empty for a file that no export wrote. One that was cut short has only its owner's."""
    with suppress(ValueError, KeyError, TypeError, AttributeError, struct.error), path.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(min(length, _LONGEST_HEADER)))
        mark = str(header.pop("__metadata__")[_MARK])
        size = 8 + length + max(tensor["data_offsets"][1] for tensor in header.values())
        return mark if size == path.stat().st_size else mark.partition(" ")[0]
    return ""
