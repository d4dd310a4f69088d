import enum
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

TOO_SHORT: int
TOO_SMALL: int
TIME_SLACK: float
RANGE_SLACK: float

class TooFewFrames(Exception): ...

class Start(enum.Enum):
    random = 0
    head = 1
    center = 2
    keyframe = 3
    tile = 4
    every = 5
    spread = 6

class WindowRule:
    def __init__(
        self,
        length: int,
        fps: float,
        start: Start,
        strata: int,
        stratum: int,
        chance: float,
        stride: int,
        even: bool,
        extent: tuple[float, float, bool, float],
        hop: int = 1,
        pads: bool = False,
    ) -> None: ...
    def real_frames(self, times: NDArray[np.float64]) -> int: ...
    def choose(self, times: NDArray[np.float64], keyframes: Sequence[int]) -> list[int]: ...

def hash_file_keys(
    letters: NDArray[np.uint8], lengths: NDArray[np.int64], seed: int
) -> NDArray[np.uint64]: ...
def assign_buckets(
    width: NDArray[np.int32],
    height: NDArray[np.int32],
    frames: NDArray[np.int32],
    aspect: NDArray[np.float64],
    sizes: Sequence[tuple[int, int]],
    lengths: Sequence[int],
    weights: Sequence[float],
    upscale: bool,
    seed: int,
    epoch: int,
) -> NDArray[np.int32]: ...

class LastBatch(enum.Enum):
    keep = 0
    pad = 1
    drop = 2

class Order(enum.Enum):
    visits = 0
    tiles = 1
    singly = 2

class Options:
    def __init__(
        self,
        seed: int,
        epoch: int,
        shuffle: bool,
        sync_buckets: bool,
        last_batch: LastBatch,
        budget: int,
        draws: int,
        steps: int,
        is_trial: bool,
    ) -> None: ...

class Seen: ...

_Numbers: TypeAlias = NDArray[np.int32]

class Epoch:
    def __init__(
        self,
        datasets: Sequence[
            tuple[_Numbers, Sequence[tuple[int, float, int]], int, _Numbers, Order, _Numbers, _Numbers]
        ],
        options: Options,
        finished: Sequence[tuple[int, int]],
        ranks: int | None,
        earlier: Seen | None,
    ) -> None: ...
    def seen(self) -> Seen: ...
    @property
    def steps(self) -> int: ...
    @property
    def clips(self) -> int: ...
    def batch(self, step: int, rank: int) -> list[tuple[int, int, int, bool]]:
        """Each clip's bucket, sample and window, and whether it is a repeat."""
    def loads(self) -> NDArray[np.float64]: ...
    def clips_by_bucket(self) -> list[int]: ...
    def group(self, step: int) -> list[int]: ...
    def stand_ins(self, step: int, rank: int, slot: int, count: int) -> list[int]: ...
    def full_steps(self) -> list[int]: ...
    def overview(self, only_listed: bool = False) -> NDArray[np.uint32]: ...
