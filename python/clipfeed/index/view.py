"""The rows of an index that train, as the planner and the stream readers see them. No I/O."""

import zlib
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed.index.index import Index, Row
from clipfeed.index.record import Record


class IndexView:
    """A sample is a position in the view. Only this class knows which row of the index that is."""

    def __init__(self, index: Index) -> None:
        self.index, self.fingerprint = index, index.fingerprint
        #: The fingerprint that an earlier release gave the same data, if it was wrong about some files.
        self.former: dict[str, Any] = index._table.about.get("former", {})
        #: Latents have a shape of their own; videos and images take their bucket's.
        self.kind = "latent" if len(index) and self.record(0).layout else "video"

    def __len__(self) -> int:
        return len(self.index)

    def record(self, sample: int) -> Record:
        return self.index._table[self.index._resolve(sample)]

    def row(self, sample: int) -> Row:
        return self.index[sample]

    def shapes(self) -> dict[str, NDArray[Any]]:
        """One value per sample."""
        kinds = dict.fromkeys(("num_frames", "width", "height"), np.int32) | dict.fromkeys(
            ("fps", "duration", "aspect"), float
        )
        return {name: self.index._table.values(name, kind) for name, kind in kinds.items()}

    def digests(self) -> dict[str, int]:
        """Enough to say why the fingerprint has changed. It leaves out the captions, which are large."""

        def digest(*names: str) -> int:
            return reduce(
                lambda crc, x: zlib.crc32(x, crc),
                (x for name in names for x in self.index._table.raw(name)),
                0,
            )

        return {
            "samples": len(self),
            "keys": digest("key"),
            "files": digest("num_frames", "width", "height", "fps", "aspect", "size", "layout"),
        }
