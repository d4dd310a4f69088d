"""What a loader has handed out, and what it had to replace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from clipfeed.collate import Batch
from clipfeed.errors import ClipfeedError, warn

FAILURES_ALWAYS_ALLOWED = 16  # or a few bad files at the start of a pass would be too high a share


@dataclass
class LoaderStats:
    """`loader.stats`: counts for this rank, since the loader was made.

    Attributes:
        batches: Those handed out.
        samples: Their clips.
        repeats: The fillers among those, which `batch["repeat"]` marks.
        failures: Each bad sample's key, and the cause.
        decoders: The names of those that were used.
        decoded_on_cpu: Clips that were meant for a GPU's decoder, and were copied there instead.
        waiting_seconds: How long the trainer has waited for batches.
        fetching_seconds: Opening files and reading their packets. This and the next two are summed over the
            threads, so they may exceed the time that has passed.
        decoding_seconds: Decoding and resizing.
        transforming_seconds: In the `transform`.
    """

    batches: int = 0
    samples: int = 0
    repeats: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    decoders: set[str] = field(default_factory=set)
    decoded_on_cpu: int = 0
    waiting_seconds: float = 0.0
    fetching_seconds: float = 0.0
    decoding_seconds: float = 0.0
    transforming_seconds: float = 0.0


class FailureBudget:
    """Keeps the stats for one pass, and stops it when too many samples are bad."""

    def __init__(self, stats: LoaderStats, max_failure_rate: float, workers: int = 1) -> None:
        """Worker processes each have a budget, for their share of the pass."""
        self._stats, self._max_failure_rate = stats, max_failure_rate
        self._allowed = max(4, FAILURES_ALWAYS_ALLOWED // workers)
        self._samples = 0
        self._failures: dict[str, str] = {}

    def counted(self, batch: Batch, failures: dict[str, str]) -> Batch:
        self.count(batch["repeat"].numpy().tolist(), failures)
        return batch

    def count(self, repeat: Sequence[bool], failures: dict[str, str]) -> None:
        """Of one batch."""
        stats = self._stats
        if failures and not stats.failures:
            first = next(iter(failures.values()))
            warn(f"a sample was replaced; loader.stats.failures lists all such: {first}")
        stats.failures |= failures
        self._failures |= failures
        self._samples += len(repeat)
        if len(self._failures) > self._allowed + self._max_failure_rate * self._samples:
            raise too_many_failures(f"too many bad samples among the last {self._samples}", self._failures)
        stats.batches += 1
        stats.samples += len(repeat)
        stats.repeats += sum(repeat)


def too_many_failures(what: str, failures: Mapping[str, str]) -> ClipfeedError:
    causes = "".join(f"\n  {reason}" for reason in list(failures.values())[:10])
    more = "\n  ..." if len(failures) > 10 else ""
    return ClipfeedError(f"{what}; {len(failures)} failed:{causes}{more}")
