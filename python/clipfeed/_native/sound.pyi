from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from clipfeed._native.media import SoundIndex
from clipfeed.storage.source import ByteSource

class Library:
    def __init__(self, address_of: Callable[[str], int]) -> None: ...
    def read(
        self,
        formats: str,
        source: ByteSource,
        index: SoundIndex,
        windows: Sequence[tuple[float, NDArray[np.float32]]],
        rate: int,
    ) -> None: ...

def read_mp4(source: ByteSource) -> tuple[SoundIndex, float, float] | None: ...
