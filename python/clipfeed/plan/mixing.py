"""From the datasets' planners and shares to the plan of any epoch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clipfeed._native import plan
from clipfeed.plan.planner import Planner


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
        self.most_windows = max(max(planner.windows) for planner in planners)
        #: By dataset, the samples that fit a bucket, and the visits that each epoch makes to them in all.
        self.usable = [int(np.count_nonzero(planner.assign(0) >= 0)) for planner in planners]
        self.visits = self._count_visits()

    def plan(self, epoch: int, ranks: int, finished: Sequence[tuple[int, int]] = ()) -> plan.Epoch:
        """What is left of the epoch after the `finished` segments of (ranks, steps)."""
        datasets = []
        for planner, visits in zip(self.planners, self.visits, strict=True):
            buckets = list(zip(planner.batch_sizes, planner.costs, planner.windows, strict=True))
            assigned = planner.assign(epoch)
            datasets.append((assigned, buckets, visits, planner.tiles(assigned), planner.order))
        options = self.options
        return plan.Epoch(
            datasets,
            seed=options.seed,
            epoch=epoch,
            shuffle=options.shuffle,
            sync_buckets=options.sync_buckets,
            last_batch=plan.LastBatch[options.last_batch],
            finished=finished,
            ranks=ranks,
        )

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
