"""Decoding with decord, on the CPU or a GPU. It is only ever given a slice, which it reads from the start."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import torch

from clipfeed._native import media


class DecordError(Exception):
    """decord failed, or lost a picture."""


@cache
def library() -> Any:
    if sys.platform == "linux":
        # decord 0.6.0 exports an old std::random_device, which would crash libraries loaded after it.
        with suppress(OSError):
            ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)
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
        "its format changes mid-stream": part.changes_sequence,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def decode_slice(
    track: media.Track, reader: media.PacketReader, part: media.Slice, device: torch.device
) -> Iterator[tuple[list[int], torch.Tensor]]:
    """Each wanted picture as RGB `[H, W, 3]`, with its frame numbers. Trust them only once this ends."""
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
                stream.skip_frames(rank - position)
            picture, position = stream.next(), rank + 1
            if rank in wanted:
                yield wanted[rank], _as_tensor(picture)
    except (decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError, StopIteration) as error:
        raise DecordError(str(error).strip().rpartition(": ")[2]) from None
    finally:
        del stream  # a reader keeps decoding while it lives, and hangs a forked child


def _as_tensor(picture: Any) -> torch.Tensor:
    # It is a tensor already if the program has set decord's bridge to torch.
    rgb: torch.Tensor = (
        picture if isinstance(picture, torch.Tensor) else torch.from_dlpack(picture.to_dlpack())
    )
    # Where a padded row is a multiple of the width, decord reports the padding as more channels.
    return rgb if rgb.shape[2] == 3 else rgb.flatten(1)[:, : 3 * rgb.shape[1]].unflatten(1, (-1, 3))
