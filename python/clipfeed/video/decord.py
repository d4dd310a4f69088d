"""Decoding with decord, on the CPU or a GPU. It is only ever given a slice, which it reads from the start."""

import ctypes
from collections.abc import Generator
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from clipfeed._native import media
from clipfeed.system import export_cxx_runtime
from clipfeed.video.image import Image

_MOST_PACKETS = 5000  # decord2 gives up skipping after twice as many


class DecordError(Exception):
    """decord failed, or lost a picture."""


@cache
def library() -> Any:
    # decord 0.6.0 exports an old std::random_device, which would crash libraries loaded after it.
    export_cxx_runtime()
    import decord

    decord.logging.set_level(decord.logging.QUIET)
    return decord


def has_cuda() -> bool:
    return "device_api.gpu" in library()._ffi.function.list_global_func_names()


def obstacle(track: media.Track, part: media.Slice) -> str | None:
    """Why decord would get this slice wrong, if it would."""
    coding = track.coding
    reasons = {
        f"its codec is {coding.codec}": coding.codec not in ("h264", "hevc"),
        "its NAL units have short lengths": coding.nal_length_size not in (0, 4),
        "its timestamps are not the display order": part.counted,
        "it has RADL pictures": part.has_radl,
        f"the clip lies over {_MOST_PACKETS} packets behind a keyframe": len(part.packets) > _MOST_PACKETS,
        "its format changes mid-stream": part.changes_sequence,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def decode_slice(
    track: media.Track, reader: media.PacketReader, part: media.Slice, device: torch.device
) -> Generator[tuple[list[int], Image | torch.Tensor], None, None]:
    """Each wanted picture with its frame numbers, valid until the next. Trust them only once this ends."""
    decord = library()
    file = media.write_slice(track, reader, part)
    wanted = {file.first_rank + rank: frames for rank, frames in part.wanted.items()}
    context = decord.gpu(device.index) if device.type == "cuda" else decord.cpu()
    stream, position = None, 0
    try:
        # decord fills in for a lost picture by repeating one at the end. A tolerance that rounds to zero
        # makes that an error, so reading the last picture proves that no earlier one slipped.
        stream = decord.VideoReader(file, context, num_threads=1, fault_tol="0.000000000001")
        for rank in sorted({*wanted, file.pictures - 1}):
            if rank > position:
                stream.seek_accurate(rank)  # with one keyframe it only skips; decord2's skip_frames miscounts
            picture, position = stream.next(), rank + 1
            if rank in wanted:
                yield wanted[rank], _wrap(picture, device)
        with suppress(StopIteration):
            stream.next()
            raise DecordError("a picture too many")
    except (decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError, StopIteration) as error:
        raise DecordError(str(error).strip().rpartition(": ")[2]) from None
    finally:
        del stream  # a reader keeps decoding while it lives, and hangs a forked child


def _wrap(picture: Any, device: torch.device) -> Image | torch.Tensor:
    # It is a tensor already if the program has set decord's bridge to torch.
    bridged = isinstance(picture, torch.Tensor)
    if device.type == "cuda":
        tensor: torch.Tensor = picture if bridged else from_dlpack(picture.to_dlpack())
        return tensor
    array = picture if bridged else picture.handle.contents  # a tenth of the cost of DLPack
    # Where a padded row is a multiple of the width, decord reports the padding as more channels.
    height, width, channels = array.shape[:3]
    rows = (ctypes.c_uint8 * (height * width * channels)).from_address(
        array.data_ptr() if bridged else array.data
    )
    return Image(width, height, [(rows, width * channels)])
