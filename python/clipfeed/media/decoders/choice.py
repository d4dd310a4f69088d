"""Which decoder gets each slice, and what happens when it fails."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import torch

from clipfeed._native import clip, media
from clipfeed.errors import DeviceError, ImpossibleClipError
from clipfeed.media.containers.base import Slice, SlicedVideo, Video
from clipfeed.media.containers.frames import FrameFolder
from clipfeed.media.containers.still import StillImage
from clipfeed.media.decoders.base import Declined, Decoder, Failed, InDoubt, Pictures
from clipfeed.media.decoders.cuda import CPU, usable_device
from clipfeed.media.decoders.decord import Decord
from clipfeed.media.decoders.decord_library import functions, has_cuda, reports_damage
from clipfeed.media.decoders.libavcodec import Libavcodec, native_library
from clipfeed.options import Options, option
from clipfeed.system import around_fork

DecoderName = Literal["auto", "decord", "pyav"]


@dataclass(kw_only=True)
class DecodeOptions(Options):
    title = "Decoding"

    decoder: DecoderName = option("auto", "By default decord for H.264 in MP4 and MOV, and else PyAV.")
    device: torch.device = option(
        CPU, "`cuda` decodes on the current GPU, and keeps the clips there.", usable_device
    )
    strict: bool = option(False, "Turn on FFmpeg's error detection.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.strict and self.decoder == "decord":
            raise ValueError("strict=True needs PyAV: decord cannot turn on FFmpeg's error detection")
        if self.decoder == "decord" and self.device != CPU and not has_cuda():
            raise DeviceError("this decord was built without CUDA, like its wheels; use decoder='auto'")


def decode(
    video: Video,
    frames: list[int],
    options: DecodeOptions,
    take: Callable[[Pictures], None],
    mask: bool = False,
) -> set[str]:
    """Hand `take` the pictures of these rising frames. Returns the names of the decoders that made them."""
    fallback, used = Libavcodec(video, strict=options.strict, mask=mask), set()

    def run(decoder: Decoder, part: Slice) -> None:
        with closing(decoder.decode(part)) as pictures:
            take(pictures)
        used.add(decoder.name)

    for part in video.slices(frames, options.strict):
        try:
            run(_choose(video, part, options) or fallback, part)
        except (Failed, InDoubt) as trouble:
            if options.decoder != "decord":
                run(fallback, part)
            elif isinstance(trouble, Failed):
                raise
            else:  # decord's pictures stand, unless PyAV refuses the slice
                for _ in fallback.frames(part):
                    pass
    return used


def _choose(video: Video, part: Slice, options: DecodeOptions) -> Decoder | None:
    """decord, where it is asked for or is the default."""
    asked = options.decoder == "decord" and not isinstance(video, StillImage | FrameFolder)
    if not asked and not (options.decoder == "auto" and suits_decord(video, part, options)):
        return None
    decoder = Decord(video)
    try:
        decoder.accept(part)
    except Declined as reason:
        if not asked:
            return None
        raise ImpossibleClipError(
            f"{video.source.name}: decord cannot read it exactly, as {reason}; use decoder='auto'"
        ) from None
    return decoder


def suits_decord(video: Video, part: Slice, options: DecodeOptions) -> bool:
    if options.strict or not isinstance(video, SlicedVideo) or not isinstance(part, media.Slice):
        return False
    return clip.suits_decord(video.track, part) and (reports_damage if options.device == CPU else has_cuda)()


def native_decoders(options: DecodeOptions, maybe_h264_in_mp4: bool) -> clip.Decoders | None:
    """The same choice for native code, which takes the usual case. See Note [The usual case]."""
    if options.device != CPU:
        return None
    by_default = options.decoder == "auto" and maybe_h264_in_mp4 and not options.strict
    return _native_decoders(options.decoder == "decord", by_default, options.strict)


def names_of(used: int) -> set[str]:
    return {name for flag, name in ((1, Decord.name), (2, Libavcodec.name)) if used & flag}


@cache
def _native_decoders(only_decord: bool, by_default: bool, strict: bool) -> clip.Decoders | None:
    _watch_forks()
    try:
        decord = functions() if only_decord or (by_default and reports_damage()) else None
    except (ImportError, OSError):  # files that need no decord still read
        return None
    return clip.Decoders(decord, native_library(), only_decord, strict)


@cache
def _watch_forks() -> None:
    around_fork(clip.before_fork, partial(clip.after_fork, False), partial(clip.after_fork, True))
