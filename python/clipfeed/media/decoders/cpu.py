"""Decoding on the CPU. Native code takes every video with a packet table, and PyAV the rest."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from typing import TYPE_CHECKING, Literal, cast

import av

from clipfeed._native import FormatError, clip
from clipfeed._native.libav import NoMemory, write_picture
from clipfeed.errors import ImpossibleClipError
from clipfeed.media import libav
from clipfeed.media.containers.base import SlicedVideo, Video, video_errors
from clipfeed.media.containers.demuxed import SequentialVideo
from clipfeed.media.containers.demuxer import Demuxer
from clipfeed.media.containers.frames import FrameFolder
from clipfeed.media.containers.images import Animation
from clipfeed.media.containers.still import StillImage
from clipfeed.media.decoders import decord_library
from clipfeed.media.look import Look
from clipfeed.media.picture import picture_of

if TYPE_CHECKING:  # it imports torch, which indexing does without
    from clipfeed.media.writer import ClipWriter

DecoderName = Literal["auto", "decord", "pyav"]


def decode_on_cpu(
    video: Video,
    frames: list[int],
    writers: Sequence["ClipWriter"],
    decoder: DecoderName,
    strict: bool,
    look: Look,
) -> set[str]:
    """Hand the writers these rising frames. Returns the names of the decoders that made them."""
    natives = [writer.native for writer in writers]
    if isinstance(video, SlicedVideo):
        decoders = native_decoders(decoder, strict, look, clip.suits_decord(video.track))
        return _accept(decoders.decode(video.track, video.reader, video.source, frames, natives), video)
    if decoder == "decord" and isinstance(video, SequentialVideo):
        raise _not_for_decord(video, "it has no packet table to slice")
    is_mask = all(writer.is_mask for writer in writers)
    corrected = look.corrects(is_mask, any(writer.out.is_floating_point() for writer in writers))
    for number, frame in zip(frames, _unsliced(video, frames, strict, corrected), strict=True):
        if writers:
            write_picture(
                libav.library(), picture_of(frame, corrected, is_mask), look.native(), [number], natives
            )
    return {"pyav"}


def verify(video: Video) -> None:
    """Decode every frame strictly."""
    with video_errors(video.source.name):
        if video.info.truncated:
            raise FormatError("it is truncated")
        decode_on_cpu(video, list(range(video.info.num_frames)), [], "pyav", True, Look())


@cache
def native_decoders(decoder: DecoderName, strict: bool, look: Look, may_suit_decord: bool) -> clip.Decoders:
    """decord is loaded only where it may be needed."""
    by_default = decoder == "auto" and may_suit_decord and not strict and decord_library.reports_damage()
    decord = decord_library.functions() if by_default or decoder == "decord" else None
    return clip.Decoders(libav.library(), decord, decoder == "decord", strict, look.native())


def names_of(verdict: clip.Verdict) -> set[str]:
    return {name for name, used in (("decord", verdict.by_decord), ("pyav", verdict.by_libav)) if used}


def _accept(verdict: clip.Verdict, video: Video) -> set[str]:
    if verdict.kind == clip.Kind.decoded:
        return names_of(verdict)
    if verdict.kind == clip.Kind.not_decord:
        raise _not_for_decord(video, verdict.reason)
    if verdict.kind == clip.Kind.no_memory:
        raise NoMemory(verdict.reason)
    raise FormatError(verdict.reason)


def _not_for_decord(video: Video, reason: str) -> ImpossibleClipError:
    return ImpossibleClipError(
        f"{video.source.name}: decord cannot read it exactly, as {reason}; use decoder='auto'"
    )


def _unsliced(video: Video, frames: list[int], strict: bool, corrected: int) -> Iterator[av.VideoFrame]:
    if isinstance(video, StillImage):
        return iter([video.frame(corrected)])
    if isinstance(video, FrameFolder | Animation):
        return (still.frame(corrected) for still in video.stills(frames))
    return _from_start(cast(SequentialVideo, video), frames, strict)


def _from_start(video: SequentialVideo, frames: list[int], strict: bool) -> Iterator[av.VideoFrame]:
    wanted = set(frames)
    with closing(Demuxer(video.source)) as demuxer:
        decoder = libav.configure(demuxer.decoder, strict)
        pictures = libav.decode_recording(decoder, demuxer.packets(), video.scan.truncated)
        for number, (picture, damaged) in enumerate(libav.with_damage(pictures)):
            if number in wanted:
                if damaged:
                    raise FormatError(
                        "it is damaged: a picture is broken, or depends on one that is broken or missing"
                    )
                yield picture
            if number == frames[-1]:
                return
    Video.check(video, 0, frames[-1])
    raise FormatError(f"it is damaged: the decoder gave no picture for frame {frames[-1]}")
