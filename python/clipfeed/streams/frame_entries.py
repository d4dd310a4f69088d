"""The files of the frame cache, which docs/formats.md describes. `csrc/clip/cached.cpp` reads them."""

import hashlib
import mmap
import os
import struct
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import clip
from clipfeed.errors import StorageError
from clipfeed.formats.blob import Blob
from clipfeed.records.record import Record
from clipfeed.storage.locations import version_of
from clipfeed.system import reserve

_FIRST_HEADER = struct.Struct(">8sQ4I")


class Frames(NamedTuple):
    times: Sequence[float]
    keyframes: Sequence[int]
    pixels: NDArray[np.uint8]  #: [T, 3, H, W]


def most_bytes(num_frames: Any, size: Any) -> Any:
    """Of an entry, were every frame a keyframe."""
    return num_frames * (3 * size[0] * size[1] + 20) + 40


def identity(blob: Blob) -> int:
    """Changes when a local file does, even if the index has not been refreshed."""
    version = ""
    if blob.path is not None:
        with suppress(StorageError):  # reading it will say why
            version = version_of(blob.location)
    digest = hashlib.blake2b(version.encode(), digest_size=8).digest()
    return _as_indexed(blob) ^ int.from_bytes(digest, "little")


def new_pixels(folder: Path, num_frames: int, size: tuple[int, int]) -> NDArray[np.uint8]:
    """They may take gigabytes, so they are mapped. Their file has no name, so nothing can truncate it."""
    shape = (num_frames, 3, size[1], size[0])
    with tempfile.TemporaryFile(dir=folder) as file:
        reserve(file, file.truncate(int(np.prod(shape))))
        return np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint8).reshape(shape)


def write(path: Path, identity: int, frames: Frames) -> None:
    times, keyframes, pixels = frames
    with path.open("r+b") as file:
        file.write(clip.cache_header(identity, pixels.shape[:1:-1], times, keyframes, pixels))
        file.write(pixels.data)
        file.truncate()


def read_version_1(path: Path, record: Record) -> Frames | None:
    """What the last release stored for this file, if that is what lies at the path."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return None
    with file:
        head = file.read(_FIRST_HEADER.size).ljust(_FIRST_HEADER.size)
        magic, stored, width, height, count, keys = _FIRST_HEADER.unpack(head)
        whole = len(head) + 4 * keys + count * (8 + 3 * width * height) == os.fstat(file.fileno()).st_size
        if (magic, stored, count) != (b"clipfrm1", _as_indexed(record.blob), record.num_frames) or not whole:
            return None
        times = np.frombuffer(file.read(8 * count), ">f8").tolist()
        keyframes = np.frombuffer(file.read(4 * keys), ">u4").tolist()
        pixels = new_pixels(path.parent, count, (width, height))
        return Frames(times, keyframes, pixels) if file.readinto(pixels.data) == pixels.nbytes else None


def _as_indexed(blob: Blob) -> int:
    return (blob.signature ^ blob.digest ^ blob.size << 32) % 2**64
