"""What the frame cache and proxies share. docs/formats.md describes their files.

A video has a timeline, from which its windows are chosen, and for each recipe its frames in stretches. A
native job reads what is there and undamaged. Otherwise it declines, and the code here makes what is missing.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from clipfeed._native import FormatError, clip, media
from clipfeed._native.rendition import Form, Maker, Recipe, Stretch, Timeline, stretches_of
from clipfeed.errors import ChangedFileError, StorageError, attempt, warn
from clipfeed.formats.blob import Blob
from clipfeed.media import libav
from clipfeed.media.clip import PixelOptions, decode_into
from clipfeed.media.containers.base import Video
from clipfeed.media.decoders.options import DecodeOptions
from clipfeed.media.framing import Framing
from clipfeed.media.info import Display, Orientation
from clipfeed.media.traits import Trait
from clipfeed.media.writer import ClipWriter
from clipfeed.plan.options import Bucket
from clipfeed.records.record import Record
from clipfeed.storage.locations import version_of
from clipfeed.storage.opening import open_source
from clipfeed.storage.shared_folder import SharedFolder
from clipfeed.storage.source import ByteSource

#: Up to so many frames, a video is one stretch, so that its first visit is the only slow one.
WHOLE_FRAMES = 1000
LONGEST_SIDE = 8192
_DEEP = int(Trait.DEEP)


class Original(NamedTuple):
    """The video that a rendition is made from."""

    record: Record
    open: Callable[[], Video]  #: only the first call opens it
    decoders: set[str]  #: gains those that read it


class Place(NamedTuple):
    """Where a video's timeline lies."""

    own: str  #: that of this file
    stamp: int  #: of the file's version, which its own timeline must have
    shared: str = ""  #: that of any file with its content, if this one cannot be checked against it


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def local_version(blob: Blob) -> str:
    """It changes when a local file does, even if the index has not been refreshed. Otherwise it is empty."""
    if blob.path is not None:
        with suppress(StorageError):  # reading it will say why
            return version_of(blob.location)
    return ""


def indexed_stamp(blob: Blob) -> int:
    return (blob.signature ^ blob.digest ^ blob.size << 32) % 2**64


def stamp_of(blob: Blob, version: str) -> int:
    return indexed_stamp(blob) ^ int.from_bytes(
        hashlib.blake2b(version.encode(), digest_size=8).digest(), "little"
    )


@lru_cache(1 << 10)
def scaled_size(aspect: float, shape: Bucket, *framings: Framing) -> tuple[int, int]:
    """Of a whole picture that none of the framings enlarges."""
    sizes = []
    for framing in framings:
        across, down = framing.spans(Display(1, 1, aspect, Orientation(), 0), shape.width, shape.height)
        left, top, right, bottom = framing.region
        sizes.append((round(across.scaled / (right - left)), round(down.scaled / (bottom - top))))
    return max(width for width, _ in sizes), max(height for _, height in sizes)


@lru_cache(1 << 12)  # naming one takes as long as copying a small clip
def _recipe(form: Form, size: tuple[int, int], stretch_frames: int, settings: tuple[Any, ...]) -> Recipe:
    return Recipe(form, digest(form.name, size, stretch_frames, settings)[:16], *size, stretch_frames)


class Renditions(ABC):
    """Those of one stream. It can be pickled."""

    is_remote = False

    def __init__(self, folder: SharedFolder, form: Form, options: PixelOptions, is_mask: bool) -> None:
        self._folder, self._form, self._options = folder, form, options
        self._framing = Framing("stretch", interpolation="nearest" if is_mask else options.interpolation)
        self._corrects = int(options.look.corrects(is_mask, options.dtype.is_floating_point))
        self._refused: set[str] = set()  # stretches that cannot be made
        self._has_warned = False

    def recipe(self, record: Record, shape: Bucket, closest: Sequence[Framing]) -> Recipe | None:
        """For the `closest` framings that it must serve. None if it cannot hold the frames."""
        size = scaled_size(record.aspect, shape, *closest)
        if self._form == Form.lossy and size[0] > record.width and size[1] > record.height:
            size = record.width, record.height  # a larger copy would hold no more, and be slower
        if max(size) > LONGEST_SIDE or record.num_frames > media.MAX_FRAMES:
            return None
        corrected = record.traits & self._corrects
        if corrected & _DEEP and self._form != Form.lossy:  # it holds eight bits
            return None
        pieces = -(-record.num_frames // self._most_frames(record.num_frames, size))
        return _recipe(
            self._form,
            size,
            -(-record.num_frames // pieces),
            (*self._settings(), *self._options.look, corrected & ~_DEEP),
        )

    def offer(self, job: clip.Job, record: Record, recipe: Recipe) -> None:
        """Have the job read from the rendition, and decline if that should be made."""
        job.use_rendition(self._folder.root, recipe, record.aspect, *self._place(record), self._makes_more())

    def timeline(self, original: Original) -> Timeline | None:
        """None if it is not there, and nothing more is made."""
        record, place = original.record, self._place(original.record)
        if found := self._find_timeline(record, place):
            return found
        if not self._makes_more():
            return None
        video = original.open()
        if video.info.num_frames != record.num_frames:
            raise ChangedFileError.of(video.source.name)
        identity = self._identity(video, record, place)
        timeline = Timeline(place.stamp, identity, video.info.times.tolist(), video.info.keyframes)
        self._keep_timeline(timeline, video, record, place)
        return timeline

    def read(
        self, original: Original, recipe: Recipe, timeline: Timeline, writers: Sequence[ClipWriter]
    ) -> list[int]:
        """Returns the frames that must come from the original."""
        frames = [frame for writer in writers for frame in writer.slots]
        missing = [x for x in stretches_of(recipe, timeline, frames) if not self._read_stored(x, writers)]
        left = []
        for number, stretch in enumerate(missing):
            may_make = stretch.name not in self._refused and self._makes_more(number)
            if not (may_make and self._make(original, timeline, stretch, writers)):
                left += stretch.wanted
        return left

    @abstractmethod
    def _settings(self) -> tuple[Any, ...]:
        """All else that decides the pixels."""

    @abstractmethod
    def _most_frames(self, num_frames: int, size: tuple[int, int]) -> int:
        """In a stretch."""

    @abstractmethod
    def _place(self, record: Record) -> Place: ...

    @abstractmethod
    def _identity(self, video: Video, record: Record, place: Place) -> str:
        """What names its stretches."""

    @abstractmethod
    def _keep_timeline(self, timeline: Timeline, video: Video, record: Record, place: Place) -> None: ...

    @abstractmethod
    def _make(
        self, original: Original, timeline: Timeline, stretch: Stretch, writers: Sequence[ClipWriter]
    ) -> bool:
        """Make a stretch, and read it. Returns whether the writers have got their frames."""

    def _makes_more(self, so_far: int = 0) -> bool:
        """`so_far` counts the stretches that this visit has made."""
        return True

    def _open(self, name: str) -> AbstractContextManager[ByteSource] | None:
        """None if it is not there."""
        path = self._folder.root / name
        return open_source(path) if path.is_file() else None

    def _find_timeline(self, record: Record, place: Place) -> Timeline | None:
        own = self._read_timeline(place.own, record)
        if own and own.stamp == place.stamp:
            return own
        return self._read_timeline(place.shared, record) if place.shared else None

    def _read_timeline(self, name: str, record: Record) -> Timeline | None:
        with self._reading():
            if opening := self._open(name):
                with opening as file:
                    return Timeline.read(file, record.num_frames)
        return None

    def _write_timeline(self, name: str, timeline: Timeline) -> None:
        with self._folder.claim(name, wait=False) as is_ours:
            if is_ours:
                self._folder.write(name, timeline.write())

    def _read_stored(self, stretch: Stretch, writers: Sequence[ClipWriter]) -> bool:
        with self._reading():
            if opening := self._open(stretch.name):
                with opening as file:
                    stretch.read(libav.library(), file, [writer.native for writer in writers])
                return True
        return False

    def _reading(self) -> AbstractContextManager[None]:
        """What cannot be read is made again."""
        return suppress(FormatError, OSError, StorageError)

    def _decode(self, original: Original, stretch: Stretch, maker: Maker, options: DecodeOptions) -> bool:
        """Hand the maker every frame. False if one is damaged, or has another size and so another scale."""
        video, recipe = original.open(), stretch.recipe
        picture = np.empty((3, recipe.height, recipe.width), np.uint8)
        frames = range(stretch.first, stretch.first + stretch.count)
        writer = ClipWriter(
            video.display, frames, torch.from_numpy(picture).expand(len(frames), -1, -1, -1), self._framing
        )
        maker.follow(writer.native, picture)
        used = attempt(decode_into, video, [writer], options)
        if isinstance(used, set):
            original.decoders.update(used)
            if not writer.native.saw_other_size:
                return True
        self._refused.add(stretch.name)
        return False

    def _warn(self, message: str) -> None:
        has_warned, self._has_warned = self._has_warned, True
        if not has_warned:
            warn(message)
