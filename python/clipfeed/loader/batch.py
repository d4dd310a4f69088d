"""A batch's memory, which the workers fill slot by slot, and its collation."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from clipfeed.collate import CONCATENATE, STACK, Batch, pad
from clipfeed.loader.clips import ClipReader
from clipfeed.loader.device import PassDevice
from clipfeed.loader.packs import collate_pack
from clipfeed.loader.spec import Clip
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.media.writer import as_array
from clipfeed.plan.schedule import ClipRequest
from clipfeed.streams.base import Arrays, Shapes, Tensors


class Layout(NamedTuple):
    """The memory of a batch. Its clips have slots in shared tensors, or in a pack each has its own."""

    shapes: list[Shapes]  #: of a clip in each set of tensors
    nbytes: int

    @classmethod
    def of(cls, sources: Sequence[SpecMaker], requests: list[ClipRequest]) -> "Layout":
        shapes, nbytes = [], 0
        for alike in [[request] for request in requests] if sources[0].packs else [requests]:
            source = sources[alike[0].dataset]
            shapes.append(source.shapes(alike[0].sample, alike[0].bucket))
            nbytes += source.batch_bytes(alike, shapes[-1])
        return cls(shapes, nbytes)


class PendingBatch:
    """It is allocated in the trainer's thread, where each call of torch may cost a wait for the GIL."""

    def __init__(
        self,
        sources: Sequence[SpecMaker],
        requests: list[ClipRequest],
        shapes: list[Shapes],
        device: PassDevice,
    ) -> None:
        self.requests, self._sources, self._source = requests, sources, sources[requests[0].dataset]
        options, count = self._source.options, 1 if self._source.packs else len(requests)
        # The mode is this thread's alone, and the workers must write.
        with torch.inference_mode(False), device.working():
            self._tensors = [
                {
                    name: options.empty((count, *x), dtype, options.pin_memory)
                    for name, (x, dtype) in own.items()
                }
                for own in shapes
            ]
        self.device = device
        self.finished: object = None  #: on a GPU, the event that follows the result
        self.failures: dict[str, str] = {}
        self.result: Batch = {}
        self._clips: dict[int, Clip] = {}
        self._slots: dict[int, Tensors] = {}
        self._arrays: dict[int, Arrays] = {}
        self._lock = threading.Lock()

    def arrays(self, slot: int) -> Arrays:
        """A clip's slots, for native jobs."""
        own, row = self._place(slot)
        if own not in self._arrays:
            self._arrays[own] = {name: as_array(x) for name, x in self._tensors[own].items()}
        return {name: array[row] for name, array in self._arrays[own].items()}

    def slots(self, slot: int, written: bool = False) -> Tensors:
        """If a job has `written` them and nothing else will look, the whole tensors stand for their slots."""
        (own, row), options = self._place(slot), self._source.options
        if written and not (options.transform or options.views or self._source.packs):
            self._slots[slot] = self._tensors[own]
        else:
            place = slice(row, row + 1) if self._source.stream.batch_axis else row
            self._slots[slot] = {name: tensor[place] for name, tensor in self._tensors[own].items()}
        return self._slots[slot]

    def _place(self, slot: int) -> tuple[int, int]:
        """Its set of tensors, and its row in them."""
        return (slot, 0) if self._source.packs else (0, slot)

    def fill(self, slot: int, clip: Clip) -> None:
        """Whoever fills the last slot collates the batch."""
        with self._lock:
            self._clips[slot] = clip
            if len(self._clips) < len(self.requests):
                return
        clips = [self._clips.pop(slot) for slot in range(len(self.requests))]
        self.failures = {key: reason for clip in clips for key, reason in clip.failures.items()}
        filled = {
            name: tensor
            for name, tensor in self._tensors[0].items()
            if not (self._source.options.transform or self._source.packs)
            and all(clip.sample.get(name) is self._slots[slot][name] for slot, clip in enumerate(clips))
        }
        self._tensors, self._slots, self._arrays = [], {}, {}
        pin_memory = self._source.options.pin_memory
        self.result = assemble(self._sources, self.requests[0].dataset, clips, filled, pin_memory)
        self.finished = self.device.finished()


def assemble(
    sources: Sequence[SpecMaker], dataset: int, clips: Sequence[Clip], filled: Tensors, pin_memory: bool
) -> Batch:
    """The clips lie in the `filled` tensors already. Their other values are joined."""
    source = sources[dataset]
    if source.packs:
        return collate_pack(sources, clips, pin_memory)
    return stack(source.reader, clips, filled, pin_memory)


def stack(reader: ClipReader, clips: Sequence[Clip], filled: Tensors, pin_memory: bool) -> Batch:
    """Clips of one bucket."""
    samples = [dict(clip.sample) for clip in clips]
    for stream in reader.streams:
        for name, padding in stream.paddings(samples).items():
            pad(samples, name, padding)
    samples = [sample | dict.fromkeys(filled) for sample in samples]
    collator = CONCATENATE if reader.stream.batch_axis else STACK
    batch = reader.stream.arrange(collator.collate(samples, pin_memory) | filled)
    return batch | {"repeat": torch.from_numpy(np.array([clip.repeat for clip in clips], bool))}
