"""One call of `encode_clips`: decoding what is missing, storing the results, and judging what fails."""

import errno
import os
from collections.abc import Callable, Collection
from contextlib import closing

import numpy as np

from clipfeed.cache.backlog import Backlog, Decoded
from clipfeed.cache.entries import CacheEntry, key_list
from clipfeed.cache.filling import storing
from clipfeed.cache.identity import Numbers
from clipfeed.cache.inputs import Watch
from clipfeed.cache.inventory import Inventory
from clipfeed.cache.notes import note
from clipfeed.cache.outputs import Tensors, clip_entries
from clipfeed.cache.writer import Writer
from clipfeed.collate import Batch
from clipfeed.distributed.group import RankGroup
from clipfeed.errors import ChangedFileError, warn
from clipfeed.loader.faults import FAILURES_ALWAYS_ALLOWED, too_many_failures
from clipfeed.loader.pipeline import Pipeline

_DECODER_BYTES_PER_PIXEL = 64  # generously


class Encoding:
    def __init__(
        self,
        pipeline: Pipeline,
        fn: Callable[[Batch], Tensors],
        encoder: str,
        taken: Collection[str],
        watch: Watch,
    ) -> None:
        self._pipeline, self._fn, self._encoder, self._taken, self._watch = (
            pipeline,
            fn,
            encoder,
            taken,
            watch,
        )
        self.count = 0
        self._failures: dict[str, str] = {}  # by sample
        self._verdicts: list[str] = []
        self._changed: dict[int, str] = {}  # by file

    def run(self, inventory: Inventory, group: RankGroup) -> None:
        """A clip that fails is tried again with no other decoder running, as it may have lacked memory."""
        failed = self._encode(inventory, inventory.missing["clips"], group, self._pipeline.num_workers)
        doubted = self._unchanged(
            inventory, group.share(inventory.doubted, inventory.doubted).tolist(), report=False
        )
        failed = self._encode(
            inventory, np.array([*self._unchanged(inventory, [*failed]), *doubted], int), RankGroup(), 0
        )
        slots = self._unchanged(inventory, [*failed])
        with Writer(inventory.contents.folder, "verdicts", "", len(slots)) as writer:
            for slot, key in zip(slots, key_list(inventory.verdict_keys(np.array(slots, int))), strict=True):
                _check_memory(inventory, slot, failed[slot])
                writer.add(note(key, failed[slot]))
                self._verdicts.append(failed[slot])

    def report(self) -> None:
        if self._changed:
            raise ChangedFileError(
                f"{len(self._changed):,} file(s) have changed since they were indexed, so their clips are "
                "still missing. Make the loader again, and go on. "
                f"The first: {next(iter(self._changed.values()))}"
            )
        if self._verdicts:
            warn(
                f"{len(self._verdicts):,} clip(s) could not be decoded, and will be replaced: "
                + self._verdicts[0]
            )

    def _encode(self, inventory: Inventory, slots: Numbers, group: RankGroup, workers: int) -> dict[int, str]:
        """Returns the slots that failed."""
        if not len(slots):
            return {}
        backlog, failed = Backlog(self._pipeline, inventory, slots, group), dict[int, str]()
        with (
            closing(backlog.decode(self._watch, workers)) as batches,
            storing(
                inventory.contents.folder, "clips", self._encoder, group, backlog.clips, len(slots)
            ) as store,
        ):
            for decoded in batches:
                failed |= decoded.failures
                self._count_failures(inventory, decoded.failures, group)
                if decoded.slots:
                    store(self._entries(inventory, decoded))
        return failed

    def _entries(self, inventory: Inventory, decoded: Decoded) -> list[CacheEntry]:
        batch, stored, slots, labels, texts, _ = decoded
        output = self._fn(self._watch.batch(batch))
        keys = key_list(inventory.keys(np.array(slots), names := self._watch.names, texts))
        entries = clip_entries(output, stored, keys, labels, self._taken)
        inventory.salts.note_reads(names)
        unchanged = set(self._unchanged(inventory, slots))
        self.count += len(unchanged)
        return [entry for slot, entry in zip(slots, entries, strict=True) if slot in unchanged]

    def _unchanged(self, inventory: Inventory, slots: list[int], report: bool = True) -> list[int]:
        """Those whose files are still the ones that their keys stand for."""
        files, needed = (
            inventory.salts.files,
            [set(inventory.salts.files_of(inventory.rows[[x]]).tolist()) for x in slots],
        )
        every = set[int]().union(*needed)
        changed = every - files.unchanged(every)
        for file in changed if report else ():
            self._changed[file] = files.faults.get(file) or files.blob(file).name
        return [slot for slot, own in zip(slots, needed, strict=True) if not own & changed]

    def _count_failures(self, inventory: Inventory, failures: dict[int, str], group: RankGroup) -> None:
        """Against all the samples, since a fill goes in their order and bad ones lie together."""
        before = len(self._failures)
        for slot, reason in failures.items():
            dataset, sample = inventory.sample(slot)
            if slot not in inventory.doubted:
                self._failures[f"{dataset} {sample}"] = reason
        if len(self._failures) == before:
            return
        samples = sum(self._pipeline.mixture.usable) // (1 if group.agrees else group.size)
        allowed = FAILURES_ALWAYS_ALLOWED + self._pipeline.options.max_failure_rate * samples
        if group.add("failures", len(self._failures) - before) > allowed:
            raise too_many_failures(
                f"more of {samples:,} samples are bad than max_failure_rate allows", self._failures
            )


def _check_memory(inventory: Inventory, slot: int, reason: str) -> None:
    """Raises `MemoryError`, which some decoders report as damage."""
    if os.strerror(errno.ENOMEM) in reason:
        raise MemoryError(f"{reason}. If there is enough memory, leave the file out")
    dataset, sample = inventory.sample(slot)
    record = inventory.workload.parts[dataset].view.record(sample)
    np.empty(_DECODER_BYTES_PER_PIXEL * record.width * record.height, np.uint8)
