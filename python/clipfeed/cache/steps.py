"""One step of a fill: from decoded clips to entries. It needs no index, so a worker can run it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch

from clipfeed.cache.encoder import Encoder
from clipfeed.cache.entries import CacheEntry, key_list
from clipfeed.cache.inputs import Names, Watch
from clipfeed.cache.keys import caption_keys
from clipfeed.cache.outputs import caption_entries, clip_entries
from clipfeed.collate import Batch
from clipfeed.errors import ClipfeedError
from clipfeed.executors.cores import map_on_cores
from clipfeed.loader.batch import stack
from clipfeed.loader.executor import ClipTask, read_task, reader_of
from clipfeed.loader.options import Transform
from clipfeed.loader.spec import Clip, ClipSpec
from clipfeed.streams.base import Shapes


class Encoded(NamedTuple):
    entries: list[CacheEntry]  #: without keys, which depend on what has been `read`
    read: Names
    slots: list[int]  #: of the inventory, for each entry
    texts: list[str]
    failures: dict[int, str]  #: by slot


class ClipEncoder(NamedTuple):
    encoder: Encoder
    watch: Watch
    taken: Collection[str]  #: the names that a batch has already
    transform: Transform | None
    columns: Sequence[str]  #: the loader's

    def encode(self, batch: Batch, specs: dict[int, ClipSpec], failures: dict[int, str]) -> Encoded:
        """The batch has no bad clips. Those that it has are in `specs`, by slot."""
        if not specs:
            return Encoded([], (), [], [], failures)
        if self.transform:
            _refuse_edits(batch, list(specs.values()))
        of_window = next(iter(specs.values())).of_window
        stored = {
            x: batch[x] for x in ("frame_indices", "times", *of_window) if torch.is_tensor(batch.get(x))
        }
        if "times" not in self.columns and not self.transform:
            del batch["times"]
        labels = [spec.records[0].key for spec in specs.values()]
        with self.encoder.turn() as fn:
            output = fn(self.watch.batch(batch))
            entries = clip_entries(output, stored, [b""] * len(specs), labels, self.taken)
        return Encoded(entries, self.watch.names, list(specs), [x.text for x in specs.values()], failures)


class Group(NamedTuple):
    """Steps that show the same videos, with all that a worker needs to decode and encode them."""

    encoder: ClipEncoder
    reader: bytes
    shapes: Shapes
    steps: list[list[int]]  #: the slots of each
    videos: list[dict[int, ClipSpec]]  #: by slot, the windows of each pass of a decoder

    def encode(self) -> tuple[list[Encoded], dict[int, ClipfeedError]]:
        """With the errors of the bad clips, by slot."""
        specs = {slot: spec for video in self.videos for slot, spec in video.items()}
        clips, errors = dict[int, Clip](), dict[int, ClipfeedError]()
        for outcomes in map_on_cores(self._read, self.videos):
            clips |= {slot: x for slot, x in outcomes.items() if isinstance(x, Clip)}
            errors |= {slot: x for slot, x in outcomes.items() if not isinstance(x, Clip)}
        encoded = []
        for slots in self.steps:
            good = {slot: specs[slot] for slot in slots if slot in clips}
            batch = stack(reader_of(self.reader), [clips.pop(x) for x in good], {}, False) if good else {}
            failures = {slot: str(errors[slot]) for slot in slots if slot in errors}
            encoded.append(self.encoder.encode(batch, good, failures))
        return encoded, errors

    def _read(self, specs: dict[int, ClipSpec]) -> dict[int, Clip | ClipfeedError]:
        """If they fail together, each is tried by itself, as in a loader."""
        watch, transform = self.encoder.watch, self.encoder.transform
        task = ClipTask(
            self.reader, list(specs.values()), self.shapes, transform and watch.transform(transform)
        )
        outcome = read_task(task).outcome
        if not isinstance(outcome, ClipfeedError):
            return dict(zip(specs, outcome, strict=True))
        if len(specs) == 1:
            return dict.fromkeys(specs, outcome)
        return {slot: self._read({slot: spec})[slot] for slot, spec in specs.items()}


def encode_texts(encoder: Encoder, taken: Collection[str], texts: list[str]) -> list[CacheEntry]:
    with encoder.turn() as fn:
        return caption_entries(fn(list(texts)), key_list(caption_keys(texts)), texts, taken)


def _refuse_edits(batch: Batch, specs: Sequence[ClipSpec]) -> None:
    """A cache's batches take their captions, keys and columns from the index."""
    for i, spec in enumerate(specs):
        key = spec.records[0].key
        for name, value in ({"text": spec.text, "key": key} | spec.columns).items():
            if name not in batch or name in ("times", *spec.of_window):
                continue
            if torch.is_tensor(batch[name]) or batch[name][i] != value:
                raise ClipfeedError(
                    f"the transform edits `{name}` of {key}, but a cache's batches take it from the "
                    "index. Edit the data, or make a tensor of another name and have the encoder return it"
                )
