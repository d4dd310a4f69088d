"""What the decoders for a GPU offer."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import ClassVar

import torch

from clipfeed._native import FormatError, media
from clipfeed.media.containers.base import SlicedVideo

#: Frame numbers, and a picture for each as RGB bytes `[frames, 3, H, W]`.
Pictures = Generator[tuple[list[int], torch.Tensor], None, None]


class Declined(Exception):
    """The decoder would get this slice wrong. The message says why."""


class InDoubt(Exception):
    """The decoder gave every picture, but may have concealed damage."""


class Failed(FormatError):
    """The decoder failed, but cannot tell whether the slice is damaged."""


class Decoder(ABC):
    """Decodes slices of one open video, on the GPU of that number."""

    name: ClassVar[str]

    def __init__(self, video: SlicedVideo, gpu: int) -> None:
        self.video, self.gpu = video, gpu

    @abstractmethod
    def accept(self, part: media.Slice) -> None:
        """Raise `Declined` unless it takes this slice."""

    @abstractmethod
    def decode(self, part: media.Slice) -> Pictures:
        """Trust the pictures only once this has ended."""
