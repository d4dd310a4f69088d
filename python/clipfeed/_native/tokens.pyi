from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MAX_VOCAB_SIZE: int
NO_LORA: int

class ExactSampler:
    def __init__(self, state: Sequence[int], vocab_size: int, eos: Sequence[int]) -> None: ...
    def sample(self, offsets: NDArray[np.int64]) -> NDArray[np.int32]: ...
    def state(self) -> list[int]: ...

class UniformSampler:
    def __init__(
        self,
        vocab_size: int,
        excluded: NDArray[np.int32],
        key: int,
        prefix_key: int,
        prefix_length: int,
        threads: int,
    ) -> None: ...
    def sample(self, offsets: NDArray[np.int64]) -> NDArray[np.int32]: ...

def fill_lists(
    lists: list[list[int]], ids: NDArray[np.int32], offsets: NDArray[np.int64], vocab_size: int
) -> None: ...
def format_ids(ids: object) -> str | None: ...
def format_lines(
    ids: NDArray[np.int32],
    offsets: NDArray[np.int64],
    first_task_id: int,
    output_lengths: NDArray[np.int64],
    lora_ids: NDArray[np.int64],
    lora_folder: bytes,
) -> memoryview: ...
