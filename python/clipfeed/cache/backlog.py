"""The missing clips as steps, for the loader's read-ahead or for an executor."""

import copy
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from clipfeed.cache.identity import Numbers
from clipfeed.cache.inputs import Watch
from clipfeed.cache.inventory import Inventory
from clipfeed.cache.steps import ClipEncoder, Encoded, Group
from clipfeed.cache.workload import Clips
from clipfeed.collate import Batch
from clipfeed.distributed.group import RankGroup
from clipfeed.executors.workers import Workers
from clipfeed.loader.device import slot_bytes
from clipfeed.loader.executor import check_same_file
from clipfeed.loader.faults import LoaderStats
from clipfeed.loader.feed import DecodingFeed
from clipfeed.loader.pipeline import Pipeline
from clipfeed.loader.read_ahead import ReadAhead
from clipfeed.loader.spec import ClipSpec
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.plan.schedule import ClipRequest, video_reads

_MOST_WINDOWS = 16  # for one pass of a decoder
_STAND_INS = 8
_CLIPS_PER_WORKER = 16  # neighbouring files tend to be slow together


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

    def encode_here(self, encoder: ClipEncoder, threads: int) -> Generator[Encoded, None, None]:
        sources, stats = self._sources(encoder.watch), LoaderStats()
        feed = partial(
            DecodingFeed, sources, self._pipeline.workers, stats, clips_per_worker=_CLIPS_PER_WORKER
        )
        ahead = ReadAhead(feed, threads, stats)
        try:
            for step, (batch, failures) in zip(self.steps, ahead.batches(self), strict=True):
                yield encoder.encode(*self._good_part(step, batch, failures))
        finally:
            ahead.stop()

    def encode_there(
        self, encoder: ClipEncoder, workers: Workers, at_once: int
    ) -> Generator[Encoded, None, None]:
        """Only the entries come back, which are far smaller than the pixels."""
        sources, sent = self._sources(encoder.watch), deque[tuple[SpecMaker, Group]]()

        def groups() -> Iterator[Group]:
            step = 0
            while step < len(self._steps):
                source = sources[self._clips.datasets[self._steps[step].slots[0]]]
                sent.append((source, self._group(encoder, source, self.group(step))))
                yield sent[-1][1]
                step = self._steps[step].end

        given = {"encoder": encoder.encoder.given, "transform": encoder.transform}
        for encoded, errors in workers.map(Group.encode, groups(), at_once, given):
            source, group = sent.popleft()
            for slot, error in errors.items():
                spec = next(video[slot] for video in group.videos if slot in video)
                check_same_file(source, [spec], group.shapes, error)
                if source.options.on_error == "raise":
                    raise error
            yield from encoded

    def _sources(self, watch: Watch) -> list[SpecMaker]:
        pairs = zip(self._pipeline.sources, self._workload.identities, strict=True)
        return [_for_filling(source, identity.keeps_times, watch) for source, identity in pairs]

    def _group(self, encoder: ClipEncoder, source: SpecMaker, steps: list[int]) -> Group:
        requests, slots = list(map(self.batch, steps)), [self._steps[step].slots.tolist() for step in steps]
        videos = [
            dict(zip((slots[i][at] for i, at in places), source.specs(own), strict=True))
            for places, own in video_reads(requests, source.tiled)
        ]
        return Group(encoder, source.pickled_reader, source.own_shapes(requests[0][0]), slots, videos)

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

    def _good_part(
        self, step: int, batch: Batch, failures: dict[str, str]
    ) -> tuple[Batch, dict[int, ClipSpec], dict[int, str]]:
        """The loader has put stand-ins in the places of bad clips, which are taken out here."""
        requests, slots, bad = self.batch(step), self._steps[step].slots.tolist(), batch["repeat"].tolist()
        source = self._pipeline.sources[requests[0].dataset]
        specs = [source.specs([request])[0] for request in requests]
        good = [i for i in range(len(slots)) if not bad[i]]
        if any(bad):
            batch = {
                name: x[good] if torch.is_tensor(x) else [x[i] for i in good] for name, x in batch.items()
            }
        reasons = {slots[i]: failures[specs[i].records[0].key] for i in range(len(slots)) if bad[i]}
        return batch, {slots[i]: specs[i] for i in good}, reasons


def _for_filling(source: SpecMaker, keeps_times: bool, watch: Watch) -> SpecMaker:
    stream, options, columns = copy.copy(source.stream), source.options, source.columns
    if keeps_times:
        stream.needs_times, columns = True, columns._replace(others=[*columns.others, "times"])
    if options.transform:
        options = replace(options, transform=watch.transform(options.transform))
    return SpecMaker(source.view, stream, options, columns, is_filling=True)


def _spread(samples: Numbers) -> list[int]:
    return list(map(int, samples[:: max(1, len(samples) // _STAND_INS)]))
