"""Writes decoded pictures into a clip's tensor."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from clipfeed._native import pixels
from clipfeed.video.framing import Framing
from clipfeed.video.image import Image
from clipfeed.video.info import Display

DTYPES = (torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64)
Normalize = tuple[tuple[float, ...], tuple[float, ...]]


class ClipWriter:
    """One clip: `out[i]`, which is `[3, H, W]` or a mask's `[1, H, W]` with any strides, gets `frames[i]`."""

    def __init__(
        self,
        display: Display,
        frames: Sequence[int],
        out: torch.Tensor,
        framing: Framing,
        levels: np.ndarray | None = None,
    ) -> None:
        """`levels` is from `PixelOptions.levels`; by default nothing is normalized."""
        levels = levels_of(out.dtype, None, out.shape[1] == 1) if levels is None else levels
        self.slots: dict[int, list[int]] = defaultdict(list)
        for slot, frame in enumerate(frames):
            self.slots[frame].append(slot)
        self._display, self._out, self._framing = display, out, framing
        self.is_mask = out.shape[1] == 1 or framing.interpolation == "nearest"
        # A clip on a GPU may still be given pictures in host memory; those go through one staged frame.
        self._staged = None if out.is_cpu else torch.empty(1, *out.shape[1:], dtype=out.dtype, device="cpu")
        host, held = (out, frames) if self._staged is None else (self._staged, [0])
        self.native = pixels.Writer(
            pixels.Display(*display[:4]), framing.native(), held, as_array(host), levels
        )

    def write(self, frames: list[int], picture: Image | torch.Tensor) -> None:
        """Write it wherever the clip shows one of `frames`. A tensor is `[H, W, 3]`, from 0 to 255."""
        if isinstance(picture, Image) and self._staged is None:
            return self.native.write(frames, *picture)
        for slot in (slot for frame in frames for slot in self.slots.get(frame, ())):
            if not isinstance(picture, Image):
                self._write_with_torch(slot, picture)
            elif self._staged is not None:
                self.native.write([0], *picture)
                self._out[slot] = self._staged[0]

    def _write_with_torch(self, slot: int, picture: torch.Tensor) -> None:
        transposed, mirror_x, mirror_y = self._display.orientation
        stored = self._display._replace(width=picture.shape[1], height=picture.shape[0])
        across, down = self._framing.spans(stored, *self._out.shape[:1:-1])
        upright = picture.permute((2, 1, 0) if transposed else (2, 0, 1)).flip(
            [2] * mirror_x + [1] * mirror_y
        )
        scaled = torch.nn.functional.interpolate(
            upright[None].float(), (down.scaled, across.scaled), mode="bilinear", antialias=True
        )
        cropped = scaled[0].narrow(1, down.offset, down.size).narrow(2, across.offset, across.size)
        levels = cropped.flip([2] * self._framing.flip).round().clamp(0, 255)
        self._out[slot] = levels if self._out.dtype == torch.uint8 else levels / 127.5 - 1


def mean_and_std(name: str, value: Any) -> Normalize:
    """Each is one number or three. The command line gives them as one list."""
    try:
        mean, std = (value[:3], value[3:]) if len(value) == 6 else value
        parts = [np.broadcast_to(np.asarray(part).squeeze(), 3) for part in (mean, std)]
        if np.isfinite(parts).all() and parts[1].min() > 0:
            return tuple(map(float, parts[0])), tuple(map(float, parts[1]))
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} must be (mean, std), each one number or three, with std above 0, not {value!r}")


@lru_cache(64)
def levels_of(
    dtype: torch.dtype, normalize: Normalize | None = None, mask: bool = False
) -> np.ndarray | None:
    """What the kernel stores for each channel's levels, `[channels, 256]`, unless it is the level itself."""
    if dtype == torch.uint8:
        return None
    exact = torch.float64 if dtype == torch.float64 else torch.float32
    levels = torch.arange(256, dtype=exact, device="cpu")[None]
    if mask:
        values = levels / 255
    elif normalize:
        mean, std = levels.new_tensor(normalize)[..., None]
        values = (levels / 255 - mean) / std
    else:
        values = (levels / 127.5 - 1).repeat(3, 1)
    if not values.to(dtype).isfinite().all():
        raise ValueError(f"normalize={normalize} gives values that {dtype} cannot hold")
    return as_array(values.to(dtype))


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """NumPy lacks bfloat16, but the kernel only copies the bits."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
