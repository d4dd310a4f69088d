"""One call of `encode_clips`: decoding what is missing, storing the results, and judging what fails."""

import errno
import os
from contextlib import closing

import numpy as np

from clipfeed.cache.backlog import Backlog
from clipfeed.cache.entries import CacheEntry, key_list
from clipfeed.cache.filling import storing
from clipfeed.cache.identity import Numbers
from clipfeed.cache.inventory import Inventory
from clipfeed.cache.notes import note
from clipfeed.cache.steps import ClipEncoder, Encoded
from clipfeed.cache.writer import Writer
from clipfeed.distributed.group import RankGroup
from clipfeed.errors import ChangedFileError, warn
from clipfeed.executors.workers import Workers
from clipfeed.loader.faults import FAILURES_ALWAYS_ALLOWED, too_many_failures
from clipfeed.loader.pipeline import Pipeline

_DECODER_BYTES_PER_PIXEL = 64  # generously


class Encoding:
    def __init__(self, pipeline: Pipeline, encoder: ClipEncoder, name: str, workers: Workers | None) -> None:
        self._pipeline, self._encoder, self._name, self._workers = pipeline, encoder, name, workers
        self.count = 0
        self._failures: dict[str, str] = {}  # by sample
        self._verdicts: list[str] = []
        self._changed: dict[int, str] = {}  # by file

    def run(self, inventory: Inventory, group: RankGroup) -> None:
        """A clip that fails is tried again with no other decoder running, as it may have lacked memory."""
        failed = self._encode(inventory, inventory.missing["clips"], group, alone=False)
        doubted = self._unchanged(
            inventory, group.share(inventory.doubted, inventory.doubted).tolist(), report=False
        )
        failed = self._encode(
            inventory,
            np.array([*self._unchanged(inventory, [*failed]), *doubted], int),
            RankGroup(),
            alone=True,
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

    def _encode(self, inventory: Inventory, slots: Numbers, group: RankGroup, alone: bool) -> dict[int, str]:
        """Returns the slots that failed."""
        if not len(slots):
            return {}
        backlog, failed = Backlog(self._pipeline, inventory, slots, group), dict[int, str]()
        if workers := self._workers:  # each decodes its next group while it encodes one
            steps = backlog.encode_there(self._encoder, workers, 1 if alone else 2 * workers.count)
        else:
            steps = backlog.encode_here(self._encoder, 0 if alone else self._pipeline.num_workers)
        with (
            closing(steps),
            storing(
                inventory.contents.folder, "clips", self._name, group, backlog.clips, len(slots)
            ) as store,
        ):
            for encoded in steps:
                failed |= encoded.failures
                self._count_failures(inventory, encoded.failures, group)
                if encoded.slots:
                    store(self._entries(inventory, encoded))
        return failed

    def _entries(self, inventory: Inventory, encoded: Encoded) -> list[CacheEntry]:
        slots, watch = encoded.slots, self._encoder.watch
        watch.tell(encoded.read)
        keys = key_list(inventory.keys(np.array(slots), names := watch.names, encoded.texts))
        entries = [entry._replace(key=key) for entry, key in zip(encoded.entries, keys, strict=True)]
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
