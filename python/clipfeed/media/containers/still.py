"""A still image, as a video of one frame."""

import io
import itertools
from contextlib import suppress
from typing import Any, cast

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from clipfeed.media import libav, profiles
from clipfeed.media.containers.base import Video
from clipfeed.media.containers.demuxer import Demuxer
from clipfeed.media.info import Display, VideoInfo
from clipfeed.media.picture import is_opaque
from clipfeed.media.traits import Trait
from clipfeed.storage.source import ByteSource


class StillImage(Video):
    """Opening it has decoded it."""

    def __init__(
        self,
        source: ByteSource,
        packet: bytes,
        frame: av.VideoFrame,
        display: Display,
        image: Image.Image | None = None,
    ) -> None:
        """`frame` is its plain pixels. `image` is Pillow's view of it, which need not have been loaded."""
        self.source, self.packet, self._frame, self._image = source, packet, frame, image
        traits = display.traits & ~Trait.INTERLACED
        if traits & Trait.TRANSPARENT and is_opaque(frame):
            traits &= ~Trait.TRANSPARENT
        self._profile = _profile_of(image, traits) if image else b""
        if self._profile:
            traits |= profiles.trait_of(self._profile)
        if image and image.mode == "P" and _holds_ids(image):
            traits |= Trait.OBJECT_IDS
        self.display = display._replace(traits=traits)

    @property
    def info(self) -> VideoInfo:
        return self.display.describe(np.zeros(1), 0.0, [0], truncated=False)

    def frame(self, corrected: int) -> av.VideoFrame:
        """With those of the `corrected` traits seen to that only a still has."""
        traits, image = self.display.traits & corrected, self._image
        if image and traits & Trait.OBJECT_IDS:
            return av.VideoFrame.from_ndarray(np.asarray(image), "gray")
        if not image or not traits & Trait.PROFILE:
            return self._frame
        format = "rgba" if self.display.traits & Trait.TRANSPARENT else "rgb24"
        plain = Image.fromarray(self._frame.to_ndarray(format=format, threads=1))
        shown = profiles.to_srgb(image if image.mode == "CMYK" else plain, self._profile)
        if format == "rgba":
            shown.putalpha(plain.getchannel("A"))
        return av.VideoFrame.from_ndarray(np.asarray(shown), format)


def _profile_of(image: Image.Image, traits: int) -> bytes:
    """Unless it describes other channels than the picture has. Deep grey is a measurement, such as depth."""
    profile, is_grey = image.info.get("icc_profile") or b"", Image.getmodebase(image.mode) == "L"
    fitting = ["CMYK"] if image.mode == "CMYK" else ["L", "RGB"] if is_grey else ["RGB"]
    return profile if profiles.mode_of(profile) in fitting and not (is_grey and traits & Trait.DEEP) else b""


def _holds_ids(image: Image.Image) -> bool:
    """A palette of greys, or one of which only black and white are used, just saves space."""
    palette = np.array(image.getpalette() or (), np.uint8).reshape(-1, 3)
    used = palette[np.flatnonzero(image.histogram()[: len(palette)])]
    return bool(np.ptp(palette, axis=1).any() and (np.ptp(used, axis=1).any() or (used % 255).any()))


def open_still(source: ByteSource, demuxer: Demuxer) -> StillImage | None:
    """One that FFmpeg decodes. None for images one after another, as in a raw Motion JPEG stream."""
    packets = list(itertools.islice(demuxer.packets(), 2))
    if not packets:
        raise demuxer.undecodable()
    if len(packets) == 2 and _is_stream(demuxer, *packets):
        return None
    # Without strictness a cut JPEG would end in grey.
    frame = libav.decode_still(libav.configure(demuxer.decoder, strict=True), packets[0])
    if frame is None:
        raise demuxer.undecodable()
    packet, image = bytes(packets[0]), None
    if b"ICC_PROFILE" in packet:
        with suppress(SyntaxError, OSError):
            image = JpegImageFile(io.BytesIO(packet))
    return StillImage(source, packet, frame, demuxer.display(frame), image)


def _is_stream(demuxer: Demuxer, first: Any, second: Any) -> bool:
    """A photo may be followed by a preview or a gain map, which it announces or which differs in size."""
    head = bytes(first)
    if head[:3] != bytes(second)[:3] or b"Exif\0" in head or b"MPF\0" in head:
        return False
    decoder = libav.configure(
        cast(VideoCodecContext, av.CodecContext.create(demuxer.decoder.name, "r")), strict=False
    )
    try:
        return len({(each.width, each.height) for each in libav.decode(decoder, [first, second])}) == 1
    except av.FFmpegError:
        return True  # reading it names the damage
