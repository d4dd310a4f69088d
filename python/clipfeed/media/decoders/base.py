"""What every decoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import TYPE_CHECKING, ClassVar

from clipfeed._native import FormatError
from clipfeed.media.containers.base import Slice, Video
from clipfeed.media.image import Image

if TYPE_CHECKING:
    import torch

#: Each wanted picture with the frame numbers that show it. A picture is valid until the next.
#: A GPU gives several at once, one for each of the frames, as RGB bytes `[frames, 3, H, W]`.
Pictures = Generator[tuple[list[int], "Image | torch.Tensor"], None, None]


class Declined(Exception):
    """The decoder would get this slice wrong. The message says why."""


class InDoubt(Exception):
    """The decoder gave every picture, but may have concealed damage."""


class Failed(FormatError):
    """The decoder failed, but cannot tell whether the slice is damaged."""


class Decoder(ABC):
    """Decodes slices of one open video, on the CPU or the GPU of that number."""

    name: ClassVar[str]

    def __init__(
        self, video: Video, gpu: int | None = None, strict: bool = False, mask: bool = False
    ) -> None:
        self.video, self.gpu, self.strict, self.mask = video, gpu, strict, mask

    def accept(self, part: Slice) -> None:  # noqa: B027 (one takes everything)
        """Raise `Declined` unless it takes this slice."""

    @abstractmethod
    def decode(self, part: Slice) -> Pictures:
        """Trust the pictures only once this has ended."""
