"""Which decoder gets each slice on a GPU, and when the CPU takes the clip instead."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar

import torch

from clipfeed.errors import DeviceError, warn
from clipfeed.media.containers.base import Slice, Video
from clipfeed.media.containers.frames import FrameFolder
from clipfeed.media.containers.still import StillImage
from clipfeed.media.decoders import self_check
from clipfeed.media.decoders.base import Declined, Decoder, Failed, InDoubt
from clipfeed.media.decoders.choice import DecodeOptions, suits_decord
from clipfeed.media.decoders.cuda import bound
from clipfeed.media.decoders.decord import Decord
from clipfeed.media.decoders.nvdec import Nvdec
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
    video: Video,
    frames: list[int],
    writers: Sequence[ClipWriter],
    options: DecodeOptions,
    on_cpu: Callable[[Video, Sequence[ClipWriter], DecodeOptions], set[str]],
) -> set[str]:
    """Fill clips that lie on a GPU, on the current stream. Returns the names of the decoders that did it."""
    device = bound(options.device)
    try:
        if options.strict:
            raise Declined("strict=True needs FFmpeg's own error detection")
        with torch.cuda.device(device.index):
            parts = video.slices(frames, strict=False)
            return {_decode(video, part, writers, options, device) for part in parts}
    except (Declined, InDoubt) as reason:
        why, refused = str(reason), False
    except Failed:
        why, refused = "the device lacks its format or size, or the memory for it", True

    # A device fails alike on damage and on a format that it lacks. The CPU tells which it was.
    hosts = [writer.on_host() for writer in writers]
    used = on_cpu(video, hosts, DecodeOptions(decoder=options.decoder, strict=options.strict))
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
    video: Video, part: Slice, writers: Sequence[ClipWriter], options: DecodeOptions, device: torch.device
) -> str:
    def run(kind: type[Decoder]) -> str:
        decoder = kind(video, device.index)
        decoder.accept(part)
        self_check.check(kind, device)
        with closing(decoder.decode(part)) as pictures:
            write_all(writers, pictures)
        return kind.name

    if options.decoder == "auto" and suits_decord(video, part, options):
        with suppress(Declined, Failed, InDoubt):
            return run(Decord)
    return run(Decord if options.decoder == "decord" else Nvdec)
