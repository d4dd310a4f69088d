from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clipfeed._native.libav import Library
from clipfeed._native.media import SoundIndex
from clipfeed.storage.source import ByteSource

def read(
    library: Library,
    formats: str,
    source: ByteSource,
    index: SoundIndex,
    windows: Sequence[tuple[float, NDArray[np.float32]]],
    rate: int,
) -> None: ...
def read_mp4(source: ByteSource) -> tuple[SoundIndex, float, float] | None: ...
