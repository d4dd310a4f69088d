"""Which part of a picture becomes the clip, and at what size."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from clipfeed.video.info import Display

Fit = Literal["crop", "stretch"]


class Span(NamedTuple):
    """Along one axis: scale the picture to `scaled` pixels, then keep `size` of them from `offset`."""

    scaled: int
    offset: int
    size: int


@dataclass(frozen=True)
class Framing:
    fit: Fit = "crop"
    flip: bool = False
    #: Where the crop lies, from 0 (left, top) to just under 1.
    anchor: tuple[float, float] | None = None

    def spans(self, display: Display, width: int, height: int) -> tuple[Span, Span]:
        """The horizontal and vertical spans of the upright picture."""
        covered = (width, height)
        if self.fit == "crop":
            aspect = min(max(display.aspect, 2**-15), 2**15)  # a header can claim any
            covered = (max(width, round(height * aspect)), max(height, round(width / aspect)))
        spare_x, spare_y = covered[0] - width, covered[1] - height
        if self.anchor is None:
            x, y = spare_x // 2, spare_y // 2
        else:
            x, y = int(self.anchor[0] * (spare_x + 1)), int(self.anchor[1] * (spare_y + 1))
        return Span(covered[0], x, width), Span(covered[1], y, height)
