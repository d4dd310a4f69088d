"""The missing clips as steps for the loader's read-ahead."""

import copy
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from clipfeed.cache.identity import Numbers
from clipfeed.cache.inputs import Watch
from clipfeed.cache.inventory import Inventory
from clipfeed.cache.workload import Clips
from clipfeed.collate import Batch
from clipfeed.distributed.group import RankGroup
from clipfeed.errors import ClipfeedError
from clipfeed.loader.device import slot_bytes
from clipfeed.loader.faults import LoaderStats
from clipfeed.loader.feed import DecodingFeed
from clipfeed.loader.pipeline import Pipeline
from clipfeed.loader.read_ahead import ReadAhead
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.plan.schedule import ClipRequest

_MOST_WINDOWS = 16  # for one pass of a decoder
_STAND_INS = 8
_CLIPS_PER_WORKER = 16  # neighbouring files tend to be slow together


class Decoded(NamedTuple):
    batch: Batch  #: as the loader gives it, without the bad clips
    stored: dict[str, torch.Tensor]  #: what only decoding tells of the windows
    slots: list[int]  #: of the inventory
    labels: list[str]
    texts: list[str]
    failures: dict[int, str]  #: by slot


class _Step(NamedTuple):
    slots: Numbers
    end: int  #: of its group
    stand_ins: list[int]


class Backlog:
    """One rank's share of some slots of the inventory, the most expensive buckets first."""

    def __init__(self, pipeline: Pipeline, inventory: Inventory, slots: Numbers, group: RankGroup) -> None:
        self._pipeline, self._inventory, self._workload, self._steps = (
            pipeline,
            inventory,
            inventory.workload,
            list[_Step](),
        )
        self.epoch, self.most_windows = 0, 1
        self._clips = clips = Clips(*(column[inventory.rows] for column in inventory.workload.clips))
        planners = pipeline.mixture.planners
        buckets = (
            np.cumsum([0, *(len(x.buckets) for x in planners)])[clips.datasets[slots]] + clips.buckets[slots]
        )
        costs = [cost for planner in planners for cost in planner.costs]
        for turn, bucket in enumerate(sorted(np.unique(buckets), key=lambda x: -costs[x])):
            own = slots[buckets == bucket]
            own = own[clips.samples[own].argsort(kind="stable")]
            for alike in self._by_sound(group.share(own, clips.samples[own], turn)):
                self._add(alike)
        self.steps, self.clips = range(len(self._steps)), sum(len(step.slots) for step in self._steps)

    def group(self, step: int) -> list[int]:
        return list(range(step, self._steps[step].end))

    def batch(self, step: int) -> list[ClipRequest]:
        slots, _, stand_ins = self._steps[step]
        columns = (column[slots].tolist() for column in self._clips[:-1])
        planners, texts = self._pipeline.mixture.planners, map(self._inventory.caption, slots)
        return [
            ClipRequest(
                variant,
                planners[dataset].buckets[bucket],
                sample,
                window,
                False,
                stand_ins,
                [],
                dataset,
                text,
            )
            for dataset, variant, sample, window, bucket, text in zip(*columns, texts, strict=True)
        ]

    def decode(self, watch: Watch, workers: int) -> Generator[Decoded, None, None]:
        sources = [
            _for_filling(source, identity.keeps_times, watch)
            for source, identity in zip(self._pipeline.sources, self._workload.identities, strict=True)
        ]
        stats = LoaderStats()
        ahead = ReadAhead(
            partial(
                DecodingFeed,
                sources,
                self._pipeline.options.executor,
                stats,
                clips_per_worker=_CLIPS_PER_WORKER,
            ),
            workers,
            stats,
        )
        try:
            yield from map(self._good_part, self.steps, ahead.batches(self))
        finally:
            ahead.stop()

    def _by_sound(self, rows: Numbers) -> list[Numbers]:
        """Apart by the length of their sound, since padding would make an entry depend on its batch."""
        if not len(rows) or not self._pipeline.options.audio:
            return [rows] if len(rows) else []
        clips = self._clips
        _, planner, source = self._workload.parts[clips.datasets[rows[0]]]
        bucket = planner.buckets[clips.buckets[rows[0]]]
        lengths = np.array([source.loose_bytes(sample, bucket) for sample in clips.samples[rows].tolist()])
        return [rows[lengths == length] for length in np.unique(lengths)]

    def _add(self, rows: Numbers) -> None:
        """Of one bucket. A slot goes on with a video through a group, as far as three such fit in memory."""
        clips = self._clips
        dataset, bucket, samples = clips.datasets[rows[0]], clips.buckets[rows[0]], clips.samples[rows]
        _, planner, source = self._workload.parts[dataset]
        size, shapes = planner.batch_sizes[bucket], source.shapes(samples[0], planner.buckets[bucket])
        each = slot_bytes(source.options, size, shapes)
        windows = round(len(rows) / len(np.unique(samples)))
        windows = max(1, min(windows, _MOST_WINDOWS, source.options.prefetch_bytes // 3 // each))
        self.most_windows = max(self.most_windows, windows)
        assigned = self._workload.assigned[dataset][clips.variants[rows[0]]]
        stand_ins = [*_spread(np.flatnonzero(assigned == bucket)), *_spread(np.flatnonzero(assigned >= 0))]
        while len(rows):
            count = max(1, min(windows, len(rows) // size))
            taken, rows = rows[: size * count], rows[size * count :]
            end = len(self._steps) + count
            self._steps += [_Step(taken[first::count], end, stand_ins) for first in range(count)]

    def _good_part(self, step: int, read: tuple[Batch, dict[str, str]]) -> Decoded:
        """The loader has put stand-ins in the places of bad clips, which are taken out here."""
        (batch, failures), requests, rows = read, self.batch(step), self._steps[step].slots.tolist()
        view, _, source = self._workload.parts[requests[0].dataset]
        records, bad = [view.record(request.sample) for request in requests], batch["repeat"].tolist()
        good = [slot for slot in range(len(rows)) if not bad[slot]]
        if any(bad):
            batch = {
                name: x[good] if torch.is_tensor(x) else [x[i] for i in good] for name, x in batch.items()
            }
        texts = [source.caption(requests[slot], records[slot]) for slot in good]
        if source.options.transform:
            _refuse_edits(batch, source, [requests[slot].sample for slot in good], texts)
        stored_names = ("frame_indices", "times", *source.columns.of_window)
        stored = {name: x for name in stored_names if torch.is_tensor(x := batch.get(name))}
        if "times" not in source.options.columns and not source.options.transform:
            del batch["times"]
        reasons = {rows[slot]: failures[records[slot].key] for slot in range(len(rows)) if bad[slot]}
        return Decoded(
            batch,
            stored,
            [rows[slot] for slot in good],
            [records[slot].key for slot in good],
            texts,
            reasons,
        )


def _for_filling(source: SpecMaker, keeps_times: bool, watch: Watch) -> SpecMaker:
    stream, options, columns = copy.copy(source.stream), source.options, source.columns
    if keeps_times:
        stream.needs_times, columns = True, columns._replace(others=[*columns.others, "times"])
    if options.transform:
        options = replace(options, transform=watch.transform(options.transform))
    return SpecMaker(source.view, stream, options, columns, is_filling=True)


def _refuse_edits(batch: Batch, source: SpecMaker, samples: list[int], texts: list[str]) -> None:
    """A cache's batches take their captions, keys and columns from the index."""
    for i, (sample, text) in enumerate(zip(samples, texts, strict=True)):
        record = source.view.record(sample)
        given = {"text": text, "key": record.key} | source.columns.of(sample, record)
        for name, value in given.items():
            if (
                name in batch
                and name not in ("times", *source.columns.of_window)
                and (torch.is_tensor(batch[name]) or batch[name][i] != value)
            ):
                raise ClipfeedError(
                    f"the transform edits `{name}` of {record.key}, but a cache's batches take it from the "
                    "index. Edit the data, or make a tensor of another name and have the encoder return it"
                )


def _spread(samples: Numbers) -> list[int]:
    return list(map(int, samples[:: max(1, len(samples) // _STAND_INS)]))
