"""Chooses a decoder for each slice, and feeds its pictures to the clips that want them."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

import torch

from clipfeed._native import FormatError, media
from clipfeed.errors import DeviceError, ImpossibleClipError
from clipfeed.video import cuda, decord
from clipfeed.video.canvas import Canvas
from clipfeed.video.containers.base import SlicedVideo, Video, video_errors
from clipfeed.video.containers.mp4 import Mp4Video
from clipfeed.video.containers.still import StillImage
from clipfeed.video.image import Image, image_of

Decoder = Literal["auto", "decord", "pyav"]
_Pictures = Generator[tuple[list[int], Image | torch.Tensor], None, None]

# decord holds several copies of a slice, while PyAV streams it.
_MAX_BYTES_FOR_DECORD = 32 << 20


@dataclass(frozen=True)
class Decoding:
    decoder: Decoder = "auto"
    device: torch.device = cuda.CPU
    strict: bool = False

    def __post_init__(self) -> None:
        if self.strict and self.decoder == "decord":
            raise ValueError("strict=True needs PyAV: decord cannot turn on FFmpeg's error detection")
        if self.decoder == "decord" and self.device.type == "cuda" and not decord.has_cuda():
            raise DeviceError(
                "this decord was built without CUDA, as its PyPI wheels are; use decoder='auto'"
            )


def paint(video: Video, canvases: Sequence[Canvas], decoding: Decoding) -> set[str]:
    """Fill the canvases in one pass of the decoder. Returns the names of the decoders that did it."""
    frames = sorted({frame for canvas in canvases for frame in canvas.slots})
    if not frames:
        return set()

    def draw(pictures: _Pictures) -> None:
        with closing(pictures):
            for shown, picture in pictures:
                for canvas in canvases:
                    canvas.draw(shown, picture)

    def draw_with_pyav(wanted: list[int], strict: bool) -> None:
        pictures = video.decode(wanted, strict, cuda.pyav_hardware(decoding.device))
        draw((shown, image_of(picture)) for shown, picture in pictures)

    with video_errors(video.source.name):
        video.check(frames[0], frames[-1])
        if not _try_decord(video, decoding):
            draw_with_pyav(frames, decoding.strict)
            return {"pyav"}
        assert isinstance(video, SlicedVideo)
        used = set()
        for part in media.plan_slices(video.track, video.reader, frames):
            suspect = False
            if _suits_decord(video, part, decoding):
                try:
                    draw(_from_decord(video, part, decoding.device))
                    used.add("decord")
                    continue
                except decord.DecordError as error:
                    if decoding.decoder == "decord":
                        raise FormatError(f"it is damaged: decord reports {str(error)!r}") from None
                    suspect = True  # a strict decode either names the damage or shows that there is none
            draw_with_pyav([frame for shown in part.wanted.values() for frame in shown], suspect)
            used.add("pyav")
        return used


def _try_decord(video: Video, decoding: Decoding) -> bool:
    if isinstance(video, StillImage):
        return False  # opening it has decoded it
    if decoding.decoder == "decord" and not isinstance(video, SlicedVideo):
        raise _unfit(video, "it has no packet table to slice")
    if decoding.decoder != "auto":
        return decoding.decoder == "decord"
    if decoding.strict or not isinstance(video, Mp4Video):
        return False
    coding = video.track.coding
    # FFmpeg releases convert other pixel formats differently, and decord's is old.
    usual = (
        coding.codec == "h264"
        and (coding.bit_depth, coding.chroma_format) == (8, 1)
        and not coding.interlaced
    )
    return usual and (decoding.device.type == "cpu" or decord.has_cuda())


def _suits_decord(video: SlicedVideo, part: media.Slice, decoding: Decoding) -> bool:
    obstacle = decord.obstacle(video.track, part)
    if decoding.decoder == "auto":
        return not obstacle and part.size <= _MAX_BYTES_FOR_DECORD
    if obstacle:
        raise _unfit(video, obstacle)
    return True


def _unfit(video: Video, reason: str) -> ImpossibleClipError:
    return ImpossibleClipError(
        f"{video.source.name}: decord cannot read it exactly, as {reason}; use decoder='auto'"
    )


def _from_decord(video: SlicedVideo, part: media.Slice, device: torch.device) -> _Pictures:
    pictures = decord.decode_slice(video.track, video.reader, part, device)
    return pictures if device.type == "cpu" else cuda.corrected(pictures, video.track.coding.colour)
