"""How far training has come."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

#: (ranks, steps) for each stretch on one number of ranks. Replicas count as one.
Segments = tuple[tuple[int, int], ...]


class Stage(NamedTuple):
    """A part of an epoch that followed another plan."""

    recipe: str  #: from which `recipes.rebuilt` makes that plan
    checksum: int  #: of the plan
    segments: Segments
    even: bool


@dataclass(frozen=True)
class Position:
    epoch: int = 0
    segments: Segments = ()  #: the epoch so far under the present plan
    earlier: tuple[Stage, ...] = ()
    even: bool = True  #: whether the epoch began with the length that all have
    steps_before: int = field(default=0, compare=False)  #: in the run's earlier epochs
    later_even: bool = True  #: whether the run's later epochs are to have that length

    @property
    def has_begun(self) -> bool:
        return bool(self.segments or self.earlier)

    @property
    def steps(self) -> int:
        """Of the whole run."""
        every = [self.segments, *(stage.segments for stage in self.earlier)]
        return self.steps_before + sum(steps for segments in every for _, steps in segments)

    def on(self, ranks: int) -> tuple[Segments, int]:
        """The segments that are over, and the step at which so many ranks go on."""
        if self.segments and self.segments[-1][0] == ranks:
            return self.segments[:-1], self.segments[-1][1]
        return self.segments, 0

    def after(self, steps: int, ranks: int) -> "Position":
        finished, step = self.on(ranks)
        return replace(self, segments=(*finished, (ranks, step + steps))) if steps else self

    def at_epoch(self, epoch: int) -> "Position":
        return Position(epoch, even=self.later_even, steps_before=self.steps, later_even=self.later_even)

    def next_epoch(self) -> "Position":
        return self.at_epoch(self.epoch + 1)

    def evened(self) -> "Position":
        """With one length for every epoch that has not begun."""
        return replace(self, even=self.even or not self.has_begun, later_even=True)
