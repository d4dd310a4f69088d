"""Which part of a picture becomes the clip, and at what size."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from clipfeed._native import pixels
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

    def native(self) -> pixels.Framing:
        return pixels.Framing(self.fit == "crop", self.flip, self.anchor)

    def spans(self, display: Display, width: int, height: int) -> tuple[Span, Span]:
        """The horizontal and vertical spans of the upright picture."""
        across, down = self.native().spans(pixels.Display(*display[:4]), width, height)
        return Span(*across), Span(*down)
