"""Decoding with decord, on the CPU or a GPU. It is only ever given a slice, which it reads from the start."""

import ctypes
from collections.abc import Generator
from contextlib import closing
from functools import cache
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from clipfeed._native import decord as native
from clipfeed._native import media
from clipfeed.system import export_cxx_runtime
from clipfeed.video.image import Image

_MOST_PACKETS = 5000  # decord2 gives up skipping after twice as many

DecordError = native.Error


@cache
def library() -> Any:
    # decord 0.6.0 exports an old std::random_device, which would crash libraries loaded after it.
    export_cxx_runtime()
    import decord

    decord.logging.set_level(decord.logging.QUIET)
    return decord


@cache
def _functions() -> native.Library:
    loaded = library()._ffi.base._LIB
    return native.Library(lambda name: ctypes.cast(getattr(loaded, name), ctypes.c_void_p).value or 0)


def open_slice(
    track: media.Track, reader: media.PacketReader, part: media.Slice, gpu: int | None
) -> native.Reader:
    return native.Reader(_functions(), media.write_slice(track, reader, part), gpu)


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
    gpu = device.index if device.type == "cuda" else None
    with closing(open_slice(track, reader, part, gpu)) as stream:
        for rank, frames in part.wanted.items():
            if gpu is None:
                width, height, rows, stride = stream.rows(rank)
                yield frames, Image(width, height, [(rows, stride)])
            else:
                yield frames, from_dlpack(stream.dlpack(rank))
        stream.finish()
