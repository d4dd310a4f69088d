from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def checksum(parts: Sequence[NDArray[np.uint8]], seed: int) -> int: ...
def read(entries: Sequence[tuple[str, int, int, int, Sequence[tuple[NDArray[np.uint8], int]]]]) -> list[bool]:
    """Whether each was read and is intact. An entry is a path, an offset, a seed, a checksum and slots.

    A slot is contiguous memory, and how many of its bytes come from the file. The rest become zeros.
    """
