"""Windows that another trainer's rules have chosen, one for each sample of a view."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Resampling(Protocol):
    """Its `repr` goes into states and into a cache's keys."""

    def __call__(self, num_frames: int, fps: float) -> NDArray[np.int64]:
        """The frames of a video that remain."""


class ChosenWindows(NamedTuple):
    first: NDArray[np.int32]  #: counted among the frames that remain
    length: NDArray[np.int32]
    width: NDArray[np.int32]
    height: NDArray[np.int32]
    resampling: Resampling | None = None

    def take(self, samples: NDArray[np.int32]) -> "ChosenWindows":
        first, length, width, height = (values[samples] for values in self[:4])
        return ChosenWindows(first, length, width, height, self.resampling)

    def frames(self, sample: int, length: int, num_frames: int, fps: float) -> list[int]:
        """A sample that stands in for another has that one's `length`, and may repeat its last frame."""
        remaining = self.resampling(num_frames, fps) if self.resampling and fps else np.arange(num_frames)
        return list(remaining.take(self.first[sample] + np.arange(length), mode="clip").tolist())
