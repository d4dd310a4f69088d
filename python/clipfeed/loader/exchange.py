"""Lets the worker processes of a DataLoader share one pass of the decoder among a video's windows.

The batches that show a video go to different workers. The first to reach it decodes all its windows, and
leaves the others' in a temporary folder.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from filelock import FileLock

from clipfeed.loader.spec import Clip
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.plan.schedule import ClipRequest
from clipfeed.storage.atomic import atomic_write

_LOCKS = 64  # for each slot; far more steps than are ever in flight


class SharedRequest(NamedTuple):
    step: int
    slot: int
    group: dict[int, ClipRequest]  #: by step, the requests for this video, this one's among them
    folder: str
    device: torch.device

    @property
    def request(self) -> ClipRequest:
        return self.group[self.step]


def read_shared(source: SpecMaker, shared: SharedRequest, wait: bool) -> Clip | None:
    """None if another worker is at this video, unless told to `wait` for it."""
    if len(shared.group) > 1 and Path(shared.folder).is_dir():
        lock = FileLock(Path(shared.folder, f"{min(shared.group) % _LOCKS}-{shared.slot}.lock"))
        try:
            held = lock.acquire(timeout=(source.options.timeout or -1) if wait else 0)
        except OSError:  # a time-out among them
            if not wait:
                return None
        else:
            with held:
                return _take(shared) or _read_group(source, shared)
    return source.read([shared.request])[0]


def _path(shared: SharedRequest, step: int) -> Path:
    return Path(shared.folder, f"{step}-{shared.slot}.pt")


def _take(shared: SharedRequest) -> Clip | None:
    with suppress(OSError):
        clip = Clip(*torch.load(path := _path(shared, shared.step), weights_only=True))
        path.unlink()
        return clip
    return None


def _read_group(source: SpecMaker, shared: SharedRequest) -> Clip:
    read = source.read(list(shared.group.values()))
    clips = dict(zip(shared.group, read, strict=True))
    mine = clips.pop(shared.step)
    with suppress(OSError, RuntimeError):  # torch's error for a full disk, which only costs time
        for step, clip in clips.items():
            with atomic_write(_path(shared, step), durable=False) as file:
                torch.save(tuple(clip), file)
    return mine
