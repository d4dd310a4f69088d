"""Which part of a picture becomes the clip, and at what size."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from clipfeed._native import pixels
from clipfeed.media.info import Display, Orientation

Fit = Literal["crop", "stretch"]
Interpolation = Literal["bilinear", "bicubic", "lanczos", "area"]
#: The left, top, right and bottom of a part of an upright picture, from 0 to 1.
Region = tuple[float, float, float, float]
WHOLE: Region = (0, 0, 1, 1)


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
    #: A clip of one channel is a mask, and takes the nearest pixel whatever this says.
    interpolation: Interpolation | Literal["nearest"] = "bilinear"
    #: The crop's area, as a share of the largest that fits.
    zoom: float = 1.0
    #: Frame it as a picture of this display aspect. With its video's, a partner shows the same region.
    aspect: float | None = None
    #: The crop's aspect, over the clip's.
    ratio: float = 1.0
    #: The part of the picture that stands for the whole.
    region: Region = WHOLE

    def native(self) -> pixels.Framing:
        interpolation = pixels.Interpolation[self.interpolation]
        return pixels.Framing(
            self.fit == "crop",
            self.flip,
            self.anchor,
            interpolation,
            self.zoom,
            self.aspect,
            self.ratio,
            self.region,
        )

    def spans(self, display: Display, width: int, height: int) -> tuple[Span, Span]:
        """The horizontal and vertical spans of the upright picture's region."""
        across, down = self.native().spans(pixels.Display(*display[:4]), width, height)
        return Span(*across), Span(*down)

    def box(self, width: int, height: int, aspect: float, size: tuple[int, int]) -> list[float]:
        """The left, top, width and height of what a clip of this `size` shows of an upright picture."""
        across, down = self.spans(Display(1, 1, aspect, Orientation(), 0), *size)
        left, top, right, bottom = self.region
        x, y = width * (right - left) / across.scaled, height * (bottom - top) / down.scaled
        return [
            width * left + across.offset * x,
            height * top + down.offset * y,
            across.size * x,
            down.size * y,
        ]
