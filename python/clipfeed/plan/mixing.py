"""From the datasets' planners and shares to the plan of any epoch.

Note [One length]: trainers count an epoch's steps once. But drawn buckets, fractional visits and packing give
each epoch its own number of batches. So the first epochs are planned on trial, and all epochs get the length
of the longest: a shorter one has some steps halved. The rare epoch that would be longer still takes the draws
of one of the trials. Where short batches are dropped, all get the length of the shortest.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clipfeed._native.plan import Epoch, LastBatch, Options, Seen
from clipfeed.plan.planner import Planner
from clipfeed.properties import cached_property

_NO_NUMBERS = np.empty(0, np.int32)
_MOST_TRIALS, _CLIPS_IN_TRIALS = 64, 1_000_000
# With a single trial, the margin is the root of the number of batches, times one of these.
_MARGIN_FOR_DRAWS, _MARGIN_FOR_PACKING = 1.5, 0.02


class Share(NamedTuple):
    repeats: float = 1.0
    weight: float | None = None


class Mixture:
    """Its buckets are those of the first dataset, then those of the second, and so on."""

    def __init__(self, planners: Sequence[Planner], shares: Sequence[Share] = ()) -> None:
        self.planners, self.shares = list(planners), list(shares or [Share()] * len(planners))
        self.options = planners[0].options  #: for those that no dataset can override
        self.buckets = [bucket for planner in planners for bucket in planner.buckets]
        self.dataset_of = [i for i, planner in enumerate(planners) for _ in planner.buckets]
        #: The most steps in which a slot goes on with one video.
        self.most_windows = 1 if self.options.pack else max(max(x.windows, default=1) for x in planners)
        #: By dataset, the samples that fit a bucket, and the visits that each epoch makes to them in all.
        self.usable = [int(np.count_nonzero(planner.assign(0) >= 0)) for planner in planners]
        self.visits = self._count_visits()
        if self.options.pack and len({planner.options.max_tokens for planner in planners}) > 1:
            raise ValueError("with pack=True the datasets share each batch, so none has its own max_tokens")
        self._lengths: dict[int, int] = {}  # by the number of ranks

    def plan(
        self,
        epoch: int,
        ranks: int | None,
        finished: Sequence[tuple[int, int]] = (),
        earlier: Seen | None = None,
        even: bool = False,
    ) -> Epoch:
        """What is left of the epoch after what `earlier` plans saw, and the `finished` (ranks, steps).

        If it is `even`, the whole epoch has the length that all have. See Note [One length].
        """
        if not even or earlier or not self._varies():
            return self._plan(epoch, epoch, 0, ranks, finished, earlier)
        first = finished[0][0] if finished else ranks
        assert first
        steps = self._length(first)
        whole = self._plan(epoch, epoch, steps, first, is_trial=bool(finished))
        draws = epoch if whole.steps == steps else epoch % self._trials
        if draws == epoch and not finished:
            return whole
        del whole
        return self._plan(epoch, draws, steps, ranks, finished)

    def _plan(
        self,
        epoch: int,
        draws: int,
        steps: int,
        ranks: int | None,
        finished: Sequence[tuple[int, int]] = (),
        earlier: Seen | None = None,
        is_trial: bool = False,
    ) -> Epoch:
        options, datasets = self.options, []
        for planner, visits in zip(self.planners, self.visits, strict=True):
            buckets = list(zip(planner.batch_sizes, planner.costs, planner.windows, strict=True))
            tiles = planner.tiles(assigned := planner.assign(draws))
            costs, tokens = planner.packed(assigned) if options.pack else (_NO_NUMBERS, _NO_NUMBERS)
            tiles = _NO_NUMBERS if tiles is None else tiles
            datasets.append((assigned, buckets, visits, tiles, planner.order, costs, tokens))
        native = Options(
            seed=options.seed,
            epoch=epoch,
            shuffle=options.shuffle,
            sync_buckets=options.sync_buckets,
            last_batch=LastBatch[options.last_batch],
            budget=(options.pack and options.max_tokens) or 0,
            draws=draws,
            steps=steps,
            is_trial=is_trial,
        )
        return Epoch(datasets, native, finished, ranks, earlier)

    def _varies(self) -> bool:
        return self.options.pack or self._draws_vary

    @cached_property
    def _draws_vary(self) -> bool:
        """Whether the epochs' clips differ in their buckets or in their number."""
        for planner, usable, visits in zip(self.planners, self.usable, self.visits, strict=True):
            if planner.weights:
                return True
            if visits % max(1, usable):
                assigned = planner.assign(0)
                is_mixed = assigned[assigned >= 0].min() < assigned.max()
                if is_mixed or planner.options.takes_all_windows or self.options.pack:
                    return True
        return False

    @cached_property
    def _trials(self) -> int:
        """A multiple of the turns that a cache's buckets take."""
        clips = sum(x.clips_per_visit() * n for x, n in zip(self.planners, self.visits, strict=True))
        turns = self.variants or 1
        return -(-int(np.clip(_CLIPS_IN_TRIALS // max(1, clips), 1, _MOST_TRIALS)) // turns) * turns

    def _length(self, ranks: int) -> int:
        if ranks not in self._lengths:
            counts = [self._plan(x, x, 0, ranks, is_trial=True).steps for x in range(self._trials)]
            factor = _MARGIN_FOR_DRAWS if self._draws_vary else _MARGIN_FOR_PACKING
            margin = round(factor * math.sqrt(max(counts) / ranks) / self._trials)
            if self.variants:
                # A cache has its loader's batches, so it takes its loader's length wherever that serves.
                drawing = [x.taking_turns([]) if x.weights else x for x in self.planners]
                counts, margin = [*counts, Mixture(drawing, self.shares)._length(ranks)], 0
            drops = self.options.last_batch == "drop"
            self._lengths[ranks] = max(1, min(counts) - margin) if drops else max(counts) + margin
        return self._lengths[ranks]

    @property
    def least_batch_size(self) -> int:
        return min(size for planner in self.planners for size in planner.batch_sizes)

    @property
    def variants(self) -> int:
        """The number of turns that a cache's drawn buckets take, or 0 if each epoch draws its own."""
        return max((len(planner.turns) for planner in self.planners if planner.weights), default=0)

    def most_visits(self, dataset: int) -> int:
        """To one sample in one epoch."""
        return -(-self.visits[dataset] // max(1, self.usable[dataset]))

    def _count_visits(self) -> list[int]:
        visits = [
            max(1, round(count * share.repeats))
            for count, share in zip(self.usable, self.shares, strict=True)
        ]
        if sum(visits) > 2**31:
            raise ValueError("repeats asks for more than the limit of 2^31 clips in an epoch")
        weights = [share.weight for share in self.shares if share.weight is not None]
        if not weights:
            return visits
        if len(weights) < len(self.shares):
            raise ValueError("give a weight to all datasets or to none")
        if not any(weights):
            raise ValueError("every dataset has a weight of 0")
        # Weights are shares of clips, and a visit may give several.
        each = np.array([planner.clips_per_visit() for planner in self.planners])
        clips = float(each @ visits)
        exact = (clips * np.array(weights) / sum(weights) / each).round(6)
        whole = np.maximum(np.floor(exact), np.array(weights) > 0)  # none that has a weight goes without
        for i in np.argsort(whole - exact, kind="stable"):
            whole[i] += whole[i] < exact[i] and each @ whole + each[i] / 2 <= clips
        while each @ whole - each[i := int((whole * each).argmax())] / 2 > clips and whole[i] > 1:
            whole[i] -= 1
        return [int(count) for count in whole]
