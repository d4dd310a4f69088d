"""A folder of videos that are decoded at their bucket's scale, before crop and flip. Processes share it.

An entry is written under another name, with a lock that the system frees when its holder dies, and is renamed
once it is whole. A native job copies clips out of it, and declines if they are damaged.
"""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from clipfeed._native import clip
from clipfeed.errors import StorageError, attempt, printable, warn
from clipfeed.media.clip import PixelOptions, decode_into
from clipfeed.media.containers.base import Video
from clipfeed.media.framing import Fit, Framing
from clipfeed.media.info import Display, Orientation
from clipfeed.media.writer import ClipWriter
from clipfeed.plan.options import Bucket
from clipfeed.plan.planner import Planner
from clipfeed.records.record import Record
from clipfeed.storage.atomic import draft_name, is_in_use_elsewhere
from clipfeed.storage.queries import unsigned
from clipfeed.storage.urls import is_url
from clipfeed.streams import frame_entries
from clipfeed.streams.frame_entries import Frames

# A longer video takes many epochs to repay its first visit, and keeps the trainer waiting meanwhile.
_FRAMES_ALWAYS_WORTH, _WINDOWS_WORTH = 1000, 16
_LARGEST_ENTRY = 4 << 30


def local_folder(name: str, folder: str | os.PathLike[str]) -> str:
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder) or is_url(os.fspath(folder)):
        raise ValueError(printable(f"{name} must be a local folder, not {folder!r}"))
    return str(Path(folder).expanduser().absolute())


@lru_cache(1 << 14)  # naming an entry takes as long as copying a small clip out of it
def _path(folder: Path, location: str, member: str, size: tuple[int, int], settings: tuple[Any, ...]) -> Path:
    name = json.dumps([unsigned(location), member, *size, *settings])
    return folder / hashlib.sha256(name.encode()).hexdigest()[:32]


@lru_cache(1 << 10)
def _scaled_size(aspect: float, bucket: Bucket, fit: Fit) -> tuple[int, int]:
    across, down = Framing(fit).spans(Display(1, 1, aspect, Orientation(), 0), bucket.width, bucket.height)
    return across.scaled, down.scaled


def entry_bytes(num_frames: Any, size: Any, length: Any) -> NDArray[np.int64]:
    """About the size of each video's entry, or 0 for one that is too long to be worth it."""
    nbytes = frame_entries.most_bytes(num_frames, size)
    worth = (num_frames <= _FRAMES_ALWAYS_WORTH) | (num_frames <= _WINDOWS_WORTH * length)
    return np.asarray(
        nbytes * (worth & (nbytes <= _LARGEST_ENTRY) & (size[0] <= 1 << 16) & (size[1] <= 1 << 16))
    )


class FrameCache:
    def __init__(self, folder: str, limit: int, fit: Fit, options: PixelOptions, mask: bool = False) -> None:
        if options.device.type != "cpu":
            raise ValueError("frame_cache holds frames that the CPU decoded; leave out device")
        self._folder, self._limit, self._fit, self._options = Path(folder, "frames-v1"), limit, fit, options
        self._framing = Framing("stretch", interpolation="nearest" if mask else options.interpolation)
        self._refused: set[Path] = set()
        self._counted = self._full = self._warned = False

    def offer(self, job: clip.Job, record: Record, shape: Bucket) -> None:
        """Have the job copy from the entry, and ask for it to be made if it should be."""
        path, size = self._entry(record, shape)
        wanted = (
            not self._full
            and path not in self._refused
            and entry_bytes(record.num_frames, size, shape.frames)
        )
        job.use_cache(path, frame_entries.identity(record.blob), required=bool(wanted))

    def add(
        self,
        record: Record,
        shape: Bucket,
        open_video: Callable[[], AbstractContextManager[Video]],
        used: set[str],
    ) -> bool:
        """Whether the entry is there now. A failure costs only time: the clip is then decoded as usual."""
        path, size = self._entry(record, shape)
        nbytes = int(entry_bytes(record.num_frames, size, shape.frames))
        if self._full or path in self._refused or not nbytes:
            return False
        draft, made = path.with_name(draft_name(path.name, ".partial")), False
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock"), timeout=0):
                try:
                    identity = frame_entries.identity(record.blob)
                    stored = frame_entries.read_version_1(path, record)
                    if self._claim(path, draft, nbytes):
                        frames = stored or attempt(self._decode, record, size, open_video, used)
                        if isinstance(frames, Frames):
                            frame_entries.write(draft, identity, frames)
                            draft.replace(path)
                            made = True
                finally:
                    if draft.exists():
                        draft.unlink()
                        self._counted = False
        except Timeout:  # another worker is at it
            return False
        except StorageError:
            raise
        except FileNotFoundError:  # its draft was deleted
            return False
        except OSError as error:
            self._full = True
            self._warn(f"cannot be written ({error.strerror or error})")
        if not made:
            self._refused.add(path)
        return made

    def _entry(self, record: Record, shape: Bucket) -> tuple[Path, tuple[int, int]]:
        settings = self._framing.interpolation, self._options.decoder, self._options.strict
        size = _scaled_size(record.aspect, shape, self._fit)
        return _path(self._folder, record.blob.location, record.blob.member, size, settings), size

    def _claim(self, path: Path, draft: Path, nbytes: int) -> bool:
        """Count the entry in the ledger, in place of any that an earlier version of the file left."""
        ledger = self._folder / "bytes"
        with FileLock(self._folder / "bytes.lock", timeout=60):
            held = -1
            with suppress(OSError, ValueError):
                held = int(ledger.read_text()) if self._counted and not path.exists() else -1
            if held < 0:
                path.unlink(missing_ok=True)
                held, self._counted = self._count(draft), True
            if held + nbytes > self._limit:
                self._full = 10 * nbytes < self._limit  # smaller videos may yet fit after a large one
                self._warn(f"has reached frame_cache_bytes={self._limit}")
                return False
            ledger.write_text(str(held + nbytes))
            with draft.open("wb") as file:
                file.truncate(nbytes)  # so that a count finds it
        return True

    def _count(self, own: Path) -> int:
        """The bytes in the folder, once the drafts of killed processes are gone."""
        total = 0
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if path.suffix == ".partial" and path != own and not is_in_use_elsewhere(path):
                    with suppress(Timeout), FileLock(path.with_name(f"{path.name[:32]}.lock"), timeout=0):
                        path.unlink()
                total += path.stat().st_size * (path != own)
        return total

    def _decode(
        self,
        record: Record,
        size: tuple[int, int],
        open_video: Callable[[], AbstractContextManager[Video]],
        used: set[str],
    ) -> Frames | None:
        with open_video() as video:
            info = video.info
            if info.num_frames != record.num_frames:
                return None
            pixels = frame_entries.new_pixels(self._folder, info.num_frames, size)
            writer = ClipWriter(video.display, range(len(pixels)), torch.from_numpy(pixels), self._framing)
            used |= decode_into(video, [writer], self._options)
            if not writer.native.saw_other_size:  # such pictures are cropped at another scale
                return Frames(info.times.tolist(), info.keyframes, pixels)
        return None

    def _warn(self, why: str) -> None:
        warned, self._warned = self._warned, True
        if not warned:
            warn(f"the frame cache in {self._folder.parent} {why}; further videos are decoded at each visit")


def cache_bytes(planner: Planner) -> int:
    """About how large the cache would grow for the buckets of the first epoch."""
    if not planner.resizes:
        return 0
    assigned, shapes = planner.assign(0), planner.shapes
    usable = assigned >= 0
    width, height, length = np.array(planner.buckets, np.int64)[assigned[usable]].T
    if planner.options.fit == "crop":
        aspect = shapes["aspect"][usable]
        width, height = (
            np.maximum(width, (height * aspect).round()),
            np.maximum(height, (width / aspect).round()),
        )
    return int(entry_bytes(shapes["num_frames"][usable].astype(np.int64), (width, height), length).sum())
