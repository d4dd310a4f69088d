"""Entries of the frame cache's first version, each a whole video in one file. A visit converts one."""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed._native.rendition import Recipe
from clipfeed.records.record import Record
from clipfeed.storage.queries import unsigned
from clipfeed.storage.shared_folder import SharedFolder
from clipfeed.streams.renditions.base import digest, indexed_stamp

_HEADER = struct.Struct(">8sQ4I")


@contextmanager
def take_entry(
    folder: SharedFolder, record: Record, recipe: Recipe, settings: tuple[Any, ...]
) -> Iterator[Callable[[int], NDArray[np.uint8]] | None]:
    """What gives each frame, if there is an entry for this version of the file. The entry is deleted."""
    blob, size = record.blob, (recipe.width, recipe.height)
    name = digest(unsigned(blob.location), blob.member, *size, *settings)
    if not (folder.root / name).exists():
        yield None
        return
    with (folder.root / name).open("rb") as file:
        with suppress(PermissionError):  # on Windows, as it is open
            folder.remove(name)  # first, since its successors need its room
        *found, keyframes = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
        start, each = _HEADER.size + 8 * record.num_frames + 4 * keyframes, 3 * size[0] * size[1]
        is_whole = start + each * record.num_frames == os.fstat(file.fileno()).st_size

        def picture_of(frame: int) -> NDArray[np.uint8]:
            file.seek(start + frame * each)
            return np.frombuffer(file.read(each), np.uint8)

        is_its_own = found == [b"clipfrm1", indexed_stamp(blob), *size, record.num_frames]
        yield picture_of if is_whole and is_its_own else None
    folder.remove(name)
