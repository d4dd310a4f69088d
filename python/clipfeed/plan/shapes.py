"""Ready-made bucket sizes and lengths."""

import math
from collections.abc import Iterable

from clipfeed.arguments import real_number, whole_number


def bucket_sizes(
    area: int, multiple: int = 32, aspects: Iterable[float] = (1, 4 / 3, 3 / 4, 16 / 9, 9 / 16)
) -> list[tuple[int, int]]:
    """For each aspect, the (width, height) of about `area` pixels whose sides divide by `multiple`."""
    area, multiple = whole_number("area", area), whole_number("multiple", multiple)

    def side(stretch: float) -> int:
        return max(1, round(math.sqrt(area * stretch) / multiple)) * multiple

    return list(
        dict.fromkeys((side(real_number("an aspect", aspect)), side(1 / aspect)) for aspect in aspects)
    )


def bucket_lengths(longest: int, stride: int = 4, offset: int = 1) -> list[int]:
    """The lengths `stride * k + offset` up to `longest`, which a causal VAE of that stride encodes whole."""
    longest, stride = whole_number("longest", longest), whole_number("stride", stride)
    return list(range(whole_number("offset", offset, least=0) or stride, longest + 1, stride))
