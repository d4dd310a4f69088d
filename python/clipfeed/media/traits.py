"""What sets a file's pictures apart from plain ones. The index keeps it, in the column `traits`."""

from enum import IntFlag

import av

from clipfeed._native import media, pixels


class Trait(IntFlag):
    EXAMINED = 1  #: an earlier release's index tells none of the others
    HDR = 2
    WIDE_GAMUT = 4
    UNTAGGED = 8  #: HD video that names no matrix
    INTERLACED = 16
    TRANSPARENT = 32
    DEEP = 64  #: of more than eight bits
    PROFILE = 128  #: a colour profile other than sRGB
    SRGB_PROFILE = 256
    OBJECT_IDS = 512  #: a palette of colours
    UNLIKE_FFMPEG = 1024  #: a lossy still that another library decodes
    VARIABLE_RATE = 2048
    GAPS = 4096  #: in the numbers of a folder's frames


def _colour_traits(matrix: int, transfer: int, primaries: int, width: int, height: int) -> Trait:
    """The first three are code points of ITU-T H.273."""
    found = {
        Trait.HDR: pixels.is_hdr(transfer),
        Trait.WIDE_GAMUT: pixels.is_wide(primaries),
        Trait.UNTAGGED: pixels.is_untagged_hd(matrix, width, height),
    }
    return Trait(sum(trait for trait, is_there in found.items() if is_there))


def track_traits(coding: media.Coding) -> Trait:
    """As far as its header tells."""
    colour = coding.colour
    traits = _colour_traits(colour.matrix, colour.transfer, colour.primaries, coding.width, coding.height)
    if coding.interlaced:
        traits |= Trait.INTERLACED
    if coding.bit_depth > 8 or (
        coding.codec == "av1" and int.from_bytes(coding.extradata[2:3], "big") & 0x40
    ):
        traits |= Trait.DEEP
    return traits


def frame_traits(frame: av.VideoFrame) -> Trait:
    """A format with alpha counts as transparent, since a later frame may be."""
    format = frame.format
    traits = _colour_traits(
        frame.colorspace, frame.color_trc, frame.color_primaries, frame.width, frame.height
    )
    if not format.name.startswith("yuv"):
        traits &= ~Trait.UNTAGGED
    if frame.interlaced_frame:
        traits |= Trait.INTERLACED
    if any(component.bits > 8 for component in format.components):
        traits |= Trait.DEEP
    if format.has_palette or any(component.is_alpha for component in format.components):
        traits |= Trait.TRANSPARENT
    return traits
