"""Which GPU is meant, and what its decoders share."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

import torch

from clipfeed._native import media
from clipfeed.errors import DeviceError
from clipfeed.media.decoders.base import Declined
from clipfeed.media.info import Display

T = TypeVar("T")
CPU = torch.device("cpu")

_GROUP_PIXELS = 1 << 23  # four pictures at 1080p, which take about 150 MB while they are resized
_GROUP_PICTURES = 64


def usable_device(name: str, device: str | int | torch.device) -> torch.device:
    """Plain "cuda" stays without an index, as a trainer may choose its GPU after it makes its loader."""
    if not isinstance(device, int) and not re.fullmatch(r"(cpu|cuda)(:\d+)?", str(device)):
        raise ValueError(f"{name} must be 'cpu' or a CUDA device, not {str(device)!r}")
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cpu":
        return CPU
    _refuse_fork()
    if not torch.cuda.is_available():
        raise DeviceError(
            "device='cuda' needs an NVIDIA GPU, its driver and a CUDA build of torch, but torch finds no GPU"
        )
    if (device.index or 0) >= torch.cuda.device_count():
        raise DeviceError(f"there is no {device}: torch finds {torch.cuda.device_count()} GPUs")
    return device


def bound(device: torch.device) -> torch.device:
    """A GPU with its index, which by default is the calling thread's current one."""
    if device == CPU:
        return CPU
    _refuse_fork()
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


def _refuse_fork() -> None:
    if torch.cuda._is_in_bad_fork():
        raise DeviceError(
            "CUDA cannot be used in a forked worker: "
            "give the DataLoader multiprocessing_context='spawn' or num_workers=0"
        )


def only_plain_yuv(coding: media.Coding) -> None:
    """Decline what the device would convert otherwise than the CPU."""
    grey_av1 = coding.codec == "av1" and int.from_bytes(coding.extradata[2:3], "big") & 0x10
    if coding.chroma_format != 1 or grey_av1:
        raise Declined("its colours are not 4:2:0")
    if coding.interlaced:
        raise Declined("it is interlaced")
    if coding.width % 2 or coding.height % 2:
        raise Declined("its width or height is odd")


def in_groups(
    pictures: Iterable[tuple[list[int], T]], display: Display
) -> Iterator[tuple[list[int], list[T]]]:
    """Frame numbers and a picture for each, as many as one launch should take."""
    count = min(_GROUP_PICTURES, max(1, _GROUP_PIXELS // (display.width * display.height)))
    each = ((frame, picture) for frames, picture in pictures for frame in frames)
    while group := list(itertools.islice(each, count)):
        yield [frame for frame, _ in group], [picture for _, picture in group]
