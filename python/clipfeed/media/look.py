"""How pictures are to look, and which of their traits that corrects."""

from typing import Literal, NamedTuple

from clipfeed._native import libav
from clipfeed.media.traits import Trait

Untagged = Literal["bt601", "bt709"]


class Look(NamedTuple):
    as_coded: bool = False
    untagged: Untagged = "bt601"

    def native(self) -> libav.Look:
        return libav.Look(self.as_coded, self.untagged == "bt709")

    def corrects(self, is_mask: bool, is_floating: bool) -> Trait:
        """The traits that make a clip differ from FFmpeg's plain pixels of eight bits."""
        traits = Trait.UNLIKE_FFMPEG
        if is_floating:
            traits |= Trait.DEEP
        if self.untagged == "bt709":
            traits |= Trait.UNTAGGED
        if self.as_coded:
            return traits
        if is_mask:
            return traits | Trait.TRANSPARENT | Trait.OBJECT_IDS
        return traits | Trait.TRANSPARENT | Trait.HDR | Trait.WIDE_GAMUT | Trait.INTERLACED | Trait.PROFILE
