"""Which decoder gets each slice on a GPU, and when the CPU takes the clip instead."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar

import torch

from clipfeed._native import clip, media
from clipfeed.errors import DeviceError, warn
from clipfeed.media.containers.base import SlicedVideo, Video
from clipfeed.media.containers.frames import FrameFolder
from clipfeed.media.containers.still import StillImage
from clipfeed.media.decoders import decord_library, self_check
from clipfeed.media.decoders.base import Declined, Decoder, Failed, InDoubt
from clipfeed.media.decoders.cpu import decode_on_cpu
from clipfeed.media.decoders.cuda import bound
from clipfeed.media.decoders.decord import Decord
from clipfeed.media.decoders.nvdec import Nvdec
from clipfeed.media.decoders.options import DecodeOptions
from clipfeed.media.traits import track_traits
from clipfeed.media.writer import ClipWriter, write_all

_tally: ContextVar[Callable[[int], None]] = ContextVar("tally", default=lambda _: None)
_warned = threading.Semaphore()


@contextmanager
def counting_cpu_clips(tally: Callable[[int], None]) -> Iterator[None]:
    """Tell `tally` of the clips in this block that are decoded on the CPU and copied to a GPU."""
    token = _tally.set(tally)
    try:
        yield
    finally:
        _tally.reset(token)


def decode_for_gpu(
    video: Video, frames: list[int], writers: Sequence[ClipWriter], options: DecodeOptions
) -> set[str]:
    """Fill clips that lie on a GPU, on the current stream. Returns the names of the decoders that did it."""
    device = bound(options.device)
    try:
        if options.strict:
            raise Declined("strict=True needs FFmpeg's own error detection")
        if not isinstance(video, SlicedVideo):
            raise Declined("it has no packet table to slice")
        if track_traits(video.track.coding) & options.look.corrects(
            writers[0].is_mask, writers[0].out.is_floating_point()
        ):
            raise Declined("only the CPU maps its colours, joins its fields or keeps its depth")
        with torch.cuda.device(device.index):
            parts = media.plan_slices(video.track, video.reader, frames)
            return {_decode(video, part, writers, options, device) for part in parts}
    except (Declined, InDoubt) as reason:
        why, refused = str(reason), False
    except Failed:
        why, refused = "the device lacks its format or size, or the memory for it", True

    # A device fails alike on damage and on a format that it lacks. The CPU tells which it was.
    hosts = [writer.on_host() for writer in writers]
    used = decode_on_cpu(video, frames, hosts, options.decoder, options.strict, options.look)
    trouble = f"{video.source.name} is not decoded on {device}, as {why}"
    if refused and options.decoder != "auto":
        raise DeviceError(f"{trouble}; with decoder='auto' the CPU decodes it")
    for writer, host in zip(writers, hosts, strict=True):
        writer.out.copy_(host.out)
    _tally.get()(len(writers))
    if not isinstance(video, StillImage | FrameFolder) and _warned.acquire(blocking=False):
        warn(f"{trouble}. The CPU decodes such videos, and a loader counts them in stats.decoded_on_cpu")
    return used


def _decode(
    video: SlicedVideo,
    part: media.Slice,
    writers: Sequence[ClipWriter],
    options: DecodeOptions,
    device: torch.device,
) -> str:
    def run(kind: type[Decoder]) -> str:
        decoder = kind(video, device.index)
        decoder.accept(part)
        self_check.check(kind, device)
        with closing(decoder.decode(part)) as pictures:
            write_all(writers, pictures)
        return kind.name

    if options.decoder == "auto" and clip.suits_decord(video.track, part) and decord_library.has_cuda():
        with suppress(Declined, Failed, InDoubt):
            return run(Decord)
    return run(Decord if options.decoder == "decord" else Nvdec)
