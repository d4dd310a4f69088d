"""The frame cache: renditions whose frames are stored as they are, so that a clip is a copy.

Its frames are the original's to the bit. So whatever goes wrong costs only time: the clip is decoded as
usual.
"""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import Timeout

from clipfeed._native.rendition import Form, RawMaker, Stretch, Timeline, stretches_of
from clipfeed.errors import ClipfeedError
from clipfeed.media.clip import PixelOptions
from clipfeed.media.containers.base import Video
from clipfeed.media.writer import ClipWriter
from clipfeed.plan.planner import Planner
from clipfeed.records.record import Record
from clipfeed.storage.queries import unsigned
from clipfeed.storage.shared_folder import FolderFull, SharedFolder
from clipfeed.streams.renditions import migrate
from clipfeed.streams.renditions.base import (
    WHOLE_FRAMES,
    Original,
    Place,
    Renditions,
    digest,
    local_version,
    stamp_of,
)

_STRETCH_FRAMES, _STRETCH_BYTES, _WHOLE_BYTES = 512, 1 << 30, 4 << 30
_MADE_IN_A_VISIT = 2  # as many as one window may touch


class _NotMade(Exception):
    """It discards a draft."""


class FrameCache(Renditions):
    def __init__(self, folder: str, limit: int, options: PixelOptions, is_mask: bool) -> None:
        super().__init__(SharedFolder(Path(folder, "frames-v1"), limit), Form.raw, options, is_mask)
        self._is_full = False

    def _settings(self) -> tuple[Any, ...]:
        return self._framing.interpolation, self._options.decoder, self._options.strict

    def _most_frames(self, num_frames: int, size: tuple[int, int]) -> int:
        each = 3 * size[0] * size[1]
        if num_frames <= min(WHOLE_FRAMES, _WHOLE_BYTES // each):
            return num_frames
        return min(_STRETCH_FRAMES, _STRETCH_BYTES // each)

    def _place(self, record: Record) -> Place:
        blob = record.file
        return Place(_timeline_name(blob.location, blob.member), stamp_of(blob, local_version(blob)))

    def _identity(self, video: Video, record: Record, place: Place) -> str:
        return place.own[:16] + f"{place.stamp:016x}"

    def _makes_more(self, so_far: int = 0) -> bool:
        return not self._is_full and so_far < _MADE_IN_A_VISIT

    def _keep_timeline(self, timeline: Timeline, video: Video, record: Record, place: Place) -> None:
        with self._writing():
            if (
                self._folder.root / place.own
            ).exists():  # it is damaged, or of an earlier version of the file
                for path in self._folder.root.glob(f"{place.own[:2]}/{place.own[:16]}*"):
                    if not path.name.startswith(timeline.identity):
                        self._folder.remove(f"{path.parent.name}/{path.name}")
            self._write_timeline(place.own, timeline)

    def _make(
        self, original: Original, timeline: Timeline, stretch: Stretch, writers: Sequence[ClipWriter]
    ) -> bool:
        with self._writing(stretch), self._folder.claim(stretch.name, wait=False) as is_ours:
            if (
                is_ours
                and not self._read_stored(stretch, writers)
                and not self._convert(original.record, timeline, stretch)
            ):
                with self._maker(stretch) as maker:
                    if not self._decode(original, stretch, maker, self._options):
                        raise _NotMade
        return self._read_stored(stretch, writers)

    def _convert(self, record: Record, timeline: Timeline, claimed: Stretch) -> bool:
        """Whether an entry of the first version has given the stretches. It holds FFmpeg's plain pixels."""
        with migrate.take_entry(self._folder, record, claimed.recipe, self._settings()) as picture_of:
            if not picture_of or record.traits & self._corrects or self._options.untagged != "bt601":
                return False
            for stretch in stretches_of(claimed.recipe, timeline, range(record.num_frames)):
                with self._maker(stretch) as maker:
                    for frame in stretch.wanted:
                        maker.add(frame, picture_of(frame))
        return True

    @contextmanager
    def _maker(self, stretch: Stretch) -> Iterator[RawMaker]:
        with self._folder.writing(stretch.name, stretch.raw_bytes) as draft:
            maker = RawMaker(stretch, draft)
            try:
                yield maker
            finally:
                is_written = maker.finish()
            if not is_written:
                raise OSError(errno.EIO, "a write failed")

    @contextmanager
    def _writing(self, stretch: Stretch | None = None) -> Iterator[None]:
        """Ends the block quietly if the folder cannot take it."""
        limit = self._folder.limit or 0
        try:
            yield
        except ClipfeedError:  # the original's
            raise
        except (_NotMade, Timeout, FileNotFoundError):  # the last if its draft was deleted
            pass
        except FolderFull as error:
            self._is_full = (
                10 * error.nbytes < limit or not stretch
            )  # smaller videos may fit after a large one
            if stretch:
                self._refused.add(stretch.name)
            self._give_up(f"has reached frame_cache_bytes={limit}")
        except OSError as error:
            self._is_full = True
            self._give_up(f"cannot be written ({error.strerror or error})")

    def _give_up(self, why: str) -> None:
        self._warn(
            f"the frame cache in {self._folder.root.parent} {why}; further videos are decoded at each visit"
        )


@lru_cache(1 << 14)  # naming one takes as long as copying a small clip
def _timeline_name(location: str, member: str) -> str:
    return digest(unsigned(location), member)


def scaled_pixels(planner: Planner) -> int:
    """In all the frames of a dataset, at the scales of its first epoch."""
    if not planner.resizes:
        return 0
    assigned, shapes = planner.assign(0), planner.shapes
    usable = assigned >= 0
    width, height, _ = np.array(planner.buckets, np.int64)[assigned[usable]].T
    if planner.options.fit == "crop":
        aspect = shapes["aspect"][usable]
        width, height = (
            np.maximum(width, (height * aspect).round()),
            np.maximum(height, (width / aspect).round()),
        )
    return int((shapes["num_frames"][usable].astype(np.int64) * width * height).sum())


def cache_bytes(planner: Planner) -> int:
    """About how large the cache would grow."""
    return 3 * scaled_pixels(planner)
