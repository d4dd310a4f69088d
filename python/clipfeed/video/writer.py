"""Writes decoded pictures into a clip's tensor."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from clipfeed._native import pixels
from clipfeed.video.framing import Framing, Span
from clipfeed.video.image import Image
from clipfeed.video.info import Display

DTYPES = (torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64)


class ClipWriter:
    """One clip: `out[i]`, which is `[3, H, W]` with any strides, receives frame `frames[i]`."""

    def __init__(self, display: Display, frames: Sequence[int], out: torch.Tensor, framing: Framing) -> None:
        self.slots: dict[int, list[int]] = defaultdict(list)
        for slot, frame in enumerate(frames):
            self.slots[frame].append(slot)
        self._display, self._out, self._framing = display, out, framing
        self._resizers: dict[tuple[int, int], pixels.Resizer] = {}
        # A clip on a GPU may still be given pictures in host memory; those go through one staged frame.
        self._host = out if out.device.type == "cpu" else torch.empty(1, *out.shape[1:], dtype=out.dtype)

    def write(self, frames: list[int], picture: Image | torch.Tensor) -> None:
        """Write it wherever this clip has one of `frames`. A tensor is `[H, W, 3]`, from 0 to 255."""
        for frame in frames:
            for slot in self.slots.get(frame, ()):
                if not isinstance(picture, Image):
                    self._write_with_torch(slot, picture)
                    continue
                width, height, planes, matrix, chroma_row_shift = picture
                resizer = self._resizers.get((width, height)) or self._new_resizer(width, height)
                resizer.resize(planes, matrix, chroma_row_shift, slot if self._host is self._out else 0)
                if self._host is not self._out:
                    self._out[slot] = self._host[0]

    def _spans(self, width: int, height: int) -> tuple[Span, Span]:
        return self._framing.spans(
            self._display._replace(width=width, height=height), *self._out.shape[:1:-1]
        )

    def _new_resizer(self, width: int, height: int) -> pixels.Resizer:
        """The kernel works on the stored picture, so the upright spans are turned back."""
        transposed, mirror_x, mirror_y = self._display.orientation
        across, down = self._spans(width, height)
        axes = [(across, mirror_x, self._framing.flip), (down, mirror_y, False)]
        horizontal, vertical = (
            pixels.Axis(source, scaled, scaled - size - offset if mirror else offset, size, mirror != flip)
            for source, ((scaled, offset, size), mirror, flip) in zip(
                (width, height), axes[::-1] if transposed else axes, strict=True
            )
        )
        target, dtype = _as_array(self._host), self._host.dtype
        levels = None if dtype == torch.uint8 else _as_array(_levels(dtype))
        resizer = pixels.Resizer(
            horizontal, vertical, target.swapaxes(2, 3) if transposed else target, levels
        )
        self._resizers[width, height] = resizer
        return resizer

    def _write_with_torch(self, slot: int, picture: torch.Tensor) -> None:
        transposed, mirror_x, mirror_y = self._display.orientation
        across, down = self._spans(picture.shape[1], picture.shape[0])
        upright = picture.permute((2, 1, 0) if transposed else (2, 0, 1)).flip(
            [2] * mirror_x + [1] * mirror_y
        )
        scaled = torch.nn.functional.interpolate(
            upright[None].float(), (down.scaled, across.scaled), mode="bilinear", antialias=True
        )
        cropped = scaled[0].narrow(1, down.offset, down.size).narrow(2, across.offset, across.size)
        levels = cropped.flip([2] * self._framing.flip).round().clamp(0, 255)
        self._out[slot] = levels if self._out.dtype == torch.uint8 else levels / 127.5 - 1


@cache
def _levels(dtype: torch.dtype) -> torch.Tensor:
    exact = torch.float64 if dtype == torch.float64 else torch.float32
    return (torch.arange(256, dtype=exact, device="cpu") / 127.5 - 1).to(dtype)


def _as_array(tensor: torch.Tensor) -> np.ndarray:
    return (
        tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor
    ).numpy()  # NumPy lacks bfloat16
