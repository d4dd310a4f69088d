"""Accounts for the samples that a bucketeer cannot use."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from clipfeed.errors import warn


@dataclass(frozen=True)
class BucketStats:
    """Counts of samples since the bucketeer was made."""

    accepted: int
    waiting: int
    dropped: dict[str, int]


class Drops:
    """Counts dropped samples by reason, and warns the first time that each reason occurs."""

    def __init__(self, owner: str, wanted: str) -> None:
        self.counts: Counter[str] = Counter()
        self._owner = owner
        self._wanted = wanted
        self._this_pass: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def record(self, samples: Iterable[object], inner_batch: object) -> None:
        new_reasons = []
        for sample in samples:
            reason, example = self._explain(sample, inner_batch)
            self._examples[reason] = example
            if reason not in self.counts:
                new_reasons.append((reason, example))
            self.counts[reason] += 1
            self._this_pass[reason] += 1
        for reason, example in new_reasons:
            warn(f"{self._owner} dropped {example}. Later drops are counted in stats.dropped[{reason!r}].")

    def start_pass(self) -> None:
        self._this_pass.clear()

    def describe_pass(self) -> str:
        """What was dropped since start_pass; empty if nothing was."""
        return "; ".join(
            f"{count} dropped as {reason}, such as {self._examples[reason]}"
            for reason, count in self._this_pass.items()
        )

    def _explain(self, sample: Any, inner_batch: object) -> tuple[str, str]:
        advice = (
            "the DataLoader must yield lists of dicts, so give it collate_fn=list, not the default collate"
        )
        if isinstance(inner_batch, Mapping):
            return "not_a_dict", f"the key {sample!r} of a batch that is already collated: {advice}"
        if not isinstance(sample, Mapping):
            seen = f"a sample of type {type(sample).__name__}"
            return "not_a_dict", seen if sample is None else f"{seen}: {advice}"
        if "video" not in sample:
            return "no_video", f"a sample without 'video' (its keys are {list(sample)})"
        video = sample["video"]
        if (shape := getattr(video, "shape", None)) is None:
            return "no_video", f"a sample whose 'video' is of type {type(video).__name__}, not a tensor"
        return "no_bucket", f"a video of shape {shape}, which fits no bucket ({self._wanted})"
