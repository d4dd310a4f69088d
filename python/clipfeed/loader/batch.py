"""A batch's memory, which the workers fill slot by slot, and its collation."""

import threading
from collections.abc import Sequence

import numpy as np
import torch

from clipfeed.collate import CONCATENATE, STACK, Batch, pad
from clipfeed.loader.device import PassDevice
from clipfeed.loader.spec import Clip
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.media.writer import as_array
from clipfeed.plan.schedule import ClipRequest
from clipfeed.streams.base import Arrays, Shapes, Tensors


class PendingBatch:
    """It is allocated in the trainer's thread, where each call of torch may cost a wait for the GIL."""

    def __init__(
        self, source: SpecMaker, requests: list[ClipRequest], shapes: Shapes, device: PassDevice
    ) -> None:
        self.requests, self._source, options = requests, source, source.options
        # The mode is this thread's alone, and the workers must write.
        with torch.inference_mode(False), device.working():
            self._tensors = {
                name: options.empty((len(requests), *shape), dtype, options.pin_memory)
                for name, (shape, dtype) in shapes.items()
            }
        self.device = device
        self.finished: object = None  #: on a GPU, the event that follows the result
        self.failures: dict[str, str] = {}
        self.result: Batch = {}
        self._clips: dict[int, Clip] = {}
        self._slots: dict[int, Tensors] = {}
        self._arrays: Arrays = {}
        self._lock = threading.Lock()

    def arrays(self, slot: int) -> Arrays:
        """A clip's slots, for native jobs."""
        self._arrays = self._arrays or {name: as_array(x) for name, x in self._tensors.items()}
        return {name: array[slot] for name, array in self._arrays.items()}

    def slots(self, slot: int, written: bool = False) -> Tensors:
        """If a job has `written` them and no transform will look, the whole tensors stand for their slots."""
        if written and not self._source.options.transform:
            self._slots[slot] = self._tensors
        else:
            place = slice(slot, slot + 1) if self._source.stream.batch_axis else slot
            self._slots[slot] = {name: tensor[place] for name, tensor in self._tensors.items()}
        return self._slots[slot]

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
            for name, tensor in self._tensors.items()
            if not self._source.options.transform
            and all(clip.sample.get(name) is self._slots[slot][name] for slot, clip in enumerate(clips))
        }
        self._tensors, self._slots, self._arrays = {}, {}, {}
        self.result = assemble(self._source, clips, filled, self._source.options.pin_memory)
        self.finished = self.device.finished()


def assemble(source: SpecMaker, clips: Sequence[Clip], filled: Tensors, pin_memory: bool) -> Batch:
    """The clips lie in the `filled` tensors already. Their other values are joined."""
    samples = [dict(clip.sample) for clip in clips]
    for stream in source.reader.streams:
        for name, padding in stream.paddings(samples).items():
            pad(samples, name, padding)
    samples = [sample | dict.fromkeys(filled) for sample in samples]
    collator = CONCATENATE if source.stream.batch_axis else STACK
    batch = source.stream.arrange(collator.collate(samples, pin_memory) | filled)
    return batch | {"repeat": torch.from_numpy(np.array([clip.repeat for clip in clips], bool))}
