"""A batch's memory, which the workers fill slot by slot, and its collation."""

import threading
from collections.abc import Sequence

import torch

from clipfeed.collate import CONCATENATE, STACK, Batch
from clipfeed.loader.clips import Clip, ClipReader
from clipfeed.plan.schedule import ClipRequest
from clipfeed.streams.base import Shapes, Tensors


class PendingBatch:
    def __init__(self, reader: ClipReader, requests: list[ClipRequest], shapes: Shapes) -> None:
        self.requests, self._reader = requests, reader
        options, places = reader.options, range(len(requests))
        with torch.inference_mode(False):  # the mode is this thread's alone, and the workers must write
            self._tensors = {
                name: options.empty((len(requests), *shape), dtype, options.pin_memory)
                for name, (shape, dtype) in shapes.items()
            }
            self.slots = [
                {
                    name: x[i : i + 1] if reader.stream.batch_axis else x[i]
                    for name, x in self._tensors.items()
                }
                for i in places
            ]
        self.nbytes = sum(tensor.nbytes for tensor in self._tensors.values())
        self.waiting = set(places)
        self.failures: dict[str, str] = {}
        self.result: Batch | BaseException = {}
        self.done = threading.Event()
        self._clips: dict[int, Clip] = {}
        self._lock = threading.Lock()

    def fill(self, slot: int, clip: Clip) -> None:
        with self._lock:
            self._clips[slot] = clip
            self.waiting.remove(slot)
            if self.waiting:
                return
        clips = [self._clips.pop(slot) for slot in range(len(self.requests))]
        self.failures = {key: reason for clip in clips for key, reason in clip.failures.items()}
        filled = {
            name: tensor
            for name, tensor in self._tensors.items()
            if not self._reader.options.transform
            and all(
                clip.sample.get(name) is slots[name] for clip, slots in zip(clips, self.slots, strict=True)
            )
        }
        self._tensors, self.slots = {}, []
        self.finish(assemble(self._reader, clips, filled, self._reader.options.pin_memory))

    def finish(self, result: Batch | BaseException) -> None:
        if not self.done.is_set():
            self.result = result
            self.done.set()


def assemble(reader: ClipReader, clips: Sequence[Clip], filled: Tensors, pin_memory: bool) -> Batch:
    """The clips lie in the `filled` tensors already. Their other values are joined."""
    samples = [clip.sample | dict.fromkeys(filled) for clip in clips]
    collator = CONCATENATE if reader.stream.batch_axis else STACK
    batch = reader.stream.arrange(collator.collate(samples, pin_memory) | filled)
    return batch | {"repeat": torch.tensor([clip.repeat for clip in clips], device="cpu")}
