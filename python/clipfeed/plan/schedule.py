"""One rank's way through the epochs.

Note [Looks]: after a pass that was left early the next epoch begins, or a loop of a fixed number of steps
would get the same batches for ever. But a look at one batch uses nothing up, and neither does a look from
inside a running loop. Only looks that follow each other count as training.
"""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from clipfeed._native import plan
from clipfeed.arguments import whole_number
from clipfeed.errors import warn
from clipfeed.plan.mixing import Mixture
from clipfeed.plan.options import Bucket
from clipfeed.plan.position import Position
from clipfeed.plan.recipes import seen_before

T = TypeVar("T")
_STAND_INS = 16


class ClipRequest(NamedTuple):
    """One place in a batch: a window of a sample."""

    epoch: int
    bucket: Bucket
    sample: int
    window: int  #: counted through all of the epoch's visits to the sample
    repeat: bool
    stand_ins: list[int]  #: the samples to try, in order, if this one is bad
    spares: list[int]  #: the samples and stand-ins of the whole batch, to try after those
    dataset: int = 0  #: whose samples all these are
    caption: str | None = None  #: in place of the one that would be drawn

    def candidates(self, fits: Callable[[int], bool]) -> Iterator[int]:
        """The sample, then its stand-ins. Those that cannot take the bucket's shape come last.

        Every slot of a batch tries the same samples before those, and then those in the same order, so that
        all end with one shape.
        """
        yield self.sample
        others = dict.fromkeys([self.sample, *self.stand_ins, *self.spares])
        del others[self.sample]
        yield from filter(fits, others)
        yield from itertools.filterfalse(fits, dict.fromkeys(self.spares))


class VideoRead(NamedTuple):
    """The windows of one sample that one pass of a decoder gives to the batches of a group."""

    places: list[tuple[int, int]]  #: a batch's position in the group, and a slot of it
    requests: list[ClipRequest]


def video_reads(group: Sequence[Sequence[ClipRequest]], tiled: bool) -> list[VideoRead]:
    """In the order in which they are needed. A slot of tiles goes on from one video to the next."""
    found, latest = [], dict[int, VideoRead]()
    # Short pieces of a video are joined across slots. Long ones stay apart, so that workers can share them.
    longest = max(len(group), len(group[0])) if tiled else 0
    for slot, requests in enumerate(zip(*group, strict=True)):
        for sample, run in itertools.groupby(enumerate(requests), lambda item: item[1].sample):
            piece = dict(run)
            if sample not in latest or len(latest[sample].places) + len(piece) > longest:
                latest[sample] = VideoRead([], [])
                found.append(latest[sample])
            latest[sample].places.extend((batch, slot) for batch in piece)
            latest[sample].requests.extend(piece.values())
    return sorted(found, key=lambda read: min(read.places))


class Steps(Protocol):
    """Batches to read, in their order."""

    @property
    def epoch(self) -> int: ...
    @property
    def steps(self) -> range: ...
    @property
    def most_windows(self) -> int:
        """Of one video in a group."""

    def batch(self, step: int) -> list[ClipRequest]: ...

    def group(self, step: int) -> list[int]:
        """This step and the later ones that go on with the same videos, which lie close by."""


@dataclass
class EpochRun:
    """One iteration over what is left of an epoch."""

    origin: Position
    ranks: int
    rank: int
    mixture: Mixture
    plan: plan.Epoch
    steps: range
    handed_out: int = 0
    ended: bool = False
    closed: bool = False  #: whether its loop is over, perhaps early
    counts_ahead: bool = False  #: whether its caller takes batches that the trainer may never ask for
    follows: Literal["running", "look", None] = None  #: the pass before it, if that was one of these
    left_after: int = 0  #: if it began a new epoch because the pass before was left early, that one's batches

    @property
    def epoch(self) -> int:
        return self.origin.epoch

    @property
    def most_windows(self) -> int:
        return self.mixture.most_windows

    @property
    def is_finished(self) -> bool:
        """One that stops after len() batches has finished its epoch too."""
        return self.handed_out == len(self.steps)

    @property
    def is_spent(self) -> bool:
        """Whether the next pass is to bring new batches. See Note [Looks]."""
        if self.is_finished or not self.handed_out:
            return self.is_finished
        if not self.closed:
            return self.follows == "running"
        return self.follows is not None or (self.handed_out > 1 and not self.counts_ahead)

    @property
    def position(self) -> Position:
        reached = self.origin.after(self.handed_out, self.ranks)
        return reached.next_epoch() if self.ended else reached

    def group(self, step: int) -> list[int]:
        return self.plan.group(step)

    def batch(self, step: int) -> list[ClipRequest]:
        clips, mixture = self.plan.batch(step, self.rank), self.mixture
        stand_ins = [self.plan.stand_ins(step, self.rank, slot, _STAND_INS) for slot in range(len(clips))]
        spares = [*(clip[1] for clip in clips), *itertools.chain(*stand_ins)]
        return [
            ClipRequest(
                self.origin.epoch, mixture.buckets[bucket], sample, window, repeat,
                own, own if mixture.options.pack else spares, mixture.dataset_of[bucket],
            )
            for (bucket, sample, window, repeat), own in zip(clips, stand_ins, strict=True)
        ]  # fmt: skip


class Schedule:
    """The position follows the pass that last handed out a batch, so passes may be nested."""

    def __init__(self, mixture: Mixture, share: Callable[[], tuple[int, int]]) -> None:
        """`share()` gives this rank and the number of ranks."""
        self.mixture, self._share = mixture, share
        self._run: EpochRun | None = None  # the one that is followed
        self._chosen: Position | None = Position()  # for the next pass, until one hands out a batch from it
        self._restored = False  # whether that came from a state
        self._over: Position | None = None  # the end of the epoch before, if that is what was restored
        self._held: EpochRun | None = None  # one whose epoch was chosen again, and is not to be left
        self._is_counted_once = False
        self._planned: dict[tuple[Position, int], plan.Epoch] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as in a spawned rank, goes on from this position and makes its own plan."""
        return vars(self) | {"_chosen": self.position, "_run": None, "_held": None, "_planned": {}}

    @property
    def position(self) -> Position:
        if self._run and not (self._run.ended and self._chosen):
            return self._run.position
        return self._chosen or Position()

    @property
    def upcoming(self) -> Position:
        """Where a new pass would start."""
        if self._chosen or not (run := self._run):
            return self._chosen or Position()
        if run.is_spent and run is not self._held:
            return run.origin.after(run.handed_out, run.ranks).next_epoch()
        return run.origin

    def position_after(self, consumed: int) -> Position:
        """After so many batches of the latest pass, which may have ended since."""
        consumed = whole_number("consumed", consumed, least=0, most=self._run.handed_out if self._run else 0)
        return self._run.origin.after(consumed, self._run.ranks) if self._run else self.position

    def keep_one_length(self) -> None:
        """For a framework that counts an epoch's steps once, and may resume a run whose epochs differed."""
        self._is_counted_once = True
        if self._chosen and not self._chosen.later_even:
            self._chosen, self._over = self._chosen.evened(), self._over and self._over.evened()

    def restore(self, position: Position) -> None:
        position = position.evened() if self._is_counted_once else position
        if (left := self.steps_left(position)) < 0:
            raise ValueError("the state counts more steps than its epoch has")
        # Scripts would count an empty loop as an epoch.
        self._over = position if position.has_begun and not left else None
        self._chosen = position.next_epoch() if self._over else replace(position)
        self._run, self._restored = None, True

    def position_after_training(self, trained: int) -> Position:
        """Where a wrapper that reads ahead stands, if so many batches of its pass have trained."""
        return self.position_after(min(trained, self._run.handed_out)) if self._run else self.position

    def seek(self, epoch: int, steps: int) -> None:
        """To where a trainer's own counts say that it is."""
        start = Position(epoch, steps_before=epoch * self.whole_epoch().steps)
        self.restore(start.after(steps, self._share()[1]))
        self._restored = False

    def stay_in_epoch(self) -> None:
        """Have the next pass go on where one was left early, in place of starting the next epoch."""
        run = self._run
        if run and run.closed and run.is_spent and not (run.is_finished or self._chosen):
            self.restore(run.position)

    def set_epoch(self, epoch: int) -> None:
        epoch, chosen = whole_number("epoch", epoch, least=0), self._chosen
        if epoch == self.position.epoch == self.upcoming.epoch:
            self._held = self._run if self._run and not self._run.is_spent else None
            return
        if chosen and self._over and epoch == self._over.epoch:  # the script counts epochs itself
            self._chosen, self._run = replace(self._over), None
            return
        # As by a wrapper that counts from 0 again, or a script that takes the saved epoch to be over.
        if chosen and self._restored and epoch != chosen.epoch:  # noqa: SIM102
            if epoch < chosen.epoch or (chosen.has_begun and self.steps_left(chosen)):
                warn(
                    f"set_epoch({epoch}) discards the position restored in epoch {chosen.epoch}; "
                    "count epochs from loader.epoch"
                )
        if not chosen or epoch != chosen.epoch:
            self._chosen, self._restored, self._over = self.upcoming.at_epoch(epoch), False, None
        self._run = None

    def whole_epoch(self) -> plan.Epoch:
        """That of the running pass, or else of the next."""
        left = self._run and self._run.closed and not self._run.is_finished
        position = self.upcoming if left else self.position
        return self._plan(position.at_epoch(position.epoch))

    def run_after(self, run: EpochRun) -> EpochRun:
        """The next epoch's pass, to read ahead."""
        return self.run_from(run.origin.at_epoch(run.epoch + 1))

    def run_from(self, start: Position) -> EpochRun:
        """A pass that moves no position until it is begun."""
        rank, ranks = self._share()
        finished, step = start.on(ranks)
        epoch = self._plan(replace(start, segments=finished))
        return EpochRun(start, ranks, rank, self.mixture, epoch, range(step, epoch.steps))

    def begin(self) -> EpochRun:
        run, earlier = self.run_from(self.upcoming), self._run
        if not run.plan.steps and not run.origin.has_begun:
            raise ValueError("last_batch='drop' leaves no step: there is not one full batch for every rank")
        if earlier and not self._chosen and not earlier.is_finished and earlier is not self._held:
            if not earlier.handed_out:
                run.follows = earlier.follows
            elif not earlier.closed:
                run.follows = "running"
            elif earlier.handed_out == 1 or earlier.counts_ahead:
                run.follows = "look"
            if earlier.is_spent and earlier.closed:
                run.left_after = earlier.handed_out
        self._run = run
        return run

    def hand_out(self, run: EpochRun, batches: Iterable[T]) -> Generator[T, None, None]:
        """Counts the batches that the caller receives, and ends the epoch after the last."""
        try:
            for batch in batches:
                run.handed_out += 1
                self._follow(run)
                yield batch
            run.ended = True
            self._follow(run)
        finally:
            run.closed = True

    def _follow(self, run: EpochRun) -> None:
        self._run, self._held = run, None
        if run.origin is self._chosen:
            self._chosen = self._over = None

    def steps_left(self, position: Position) -> int:
        finished, step = position.on(self._share()[1])
        return self._plan(replace(position, segments=finished)).steps - step

    def _plan(self, start: Position) -> plan.Epoch:
        """Of what is left after all its segments."""
        key = (start, ranks := self._share()[1])
        if key not in self._planned:  # the one before stays, as an epoch is read ahead while another ends
            self._planned = dict([*self._planned.items()][-1:])
            seen = seen_before(start, self.mixture)
            self._planned[key] = self.mixture.plan(start.epoch, ranks, start.segments, seen, start.even)
        return self._planned[key]
