"""The pixel kernel's arithmetic in torch, for many pictures at once on a GPU.

It uses no matrix product or convolution, as those follow the trainer's autocast and TF32 settings.
"""

import numpy as np
import torch
import torch.nn.functional as F

from clipfeed._native import pixels
from clipfeed.media.framing import Framing
from clipfeed.media.info import Display


def on_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Without waiting for the device: the driver takes its own copy of unpinned memory."""
    return torch.from_numpy(np.ascontiguousarray(array)).to(device, non_blocking=True)


def to_rgb(luma: torch.Tensor, chroma: torch.Tensor, matrix: pixels.YuvMatrix) -> torch.Tensor:
    """From NV12 or P010, `[N, H, W]` and `[N, H / 2, W / 2, 2]`, to bytes `[N, 3, H, W]`."""
    black, gain, red_v, green_u, green_v, blue_u = matrix.factors
    count, height, width = luma.shape
    y = ((_eighths(luma) - black) * gain >> 16).short()
    u, v = (_eighths(chroma) - 8 * 128).unbind(-1)
    terms = torch.stack([v * red_v >> 16, (u * green_u >> 16) + (v * green_v >> 16), u * blue_u >> 16], 1)
    rgb = y.view(count, 1, height // 2, 2, width // 2, 2) + terms.short()[:, :, :, None, :, None]
    return rgb.clamp_(0, 255).byte().reshape(count, 3, height, width)


def _eighths(plane: torch.Tensor) -> torch.Tensor:
    """In eighths of a byte's level. Deeper samples come in the high bits of a 16-bit integer."""
    return plane.int() << 3 if plane.dtype == torch.uint8 else (plane.int() & 0xFFFF) >> 5


class DeviceResizer:
    """Frames and normalizes pictures of the display's size, with the kernel's own weights."""

    def __init__(
        self, display: Display, framing: Framing, out: torch.Tensor, levels: np.ndarray | None
    ) -> None:
        _, self._channels, height, width = out.shape
        taps = framing.native().taps(pixels.Display(*display[:4]), width, height)
        self._across, self._down = (_Filter(*axis, out.device) for axis in taps)
        self._transposed = display.orientation.transposed
        self._levels = None if levels is None else on_device(levels, out.device).view(out.dtype)

    def __call__(self, rgb: torch.Tensor) -> torch.Tensor:
        region = (rgb.mT if self._transposed else rgb)[..., self._down.needed, self._across.needed]
        levels = self._down.along(2, self._across.along(3, region)).int()
        if self._channels == 1:  # as `grey` in csrc/pixels/resizer.h
            red, green, blue = levels[:, :, None].unbind(1)
            levels = (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16
        if self._levels is None:
            return levels.byte()
        return self._levels[torch.arange(self._channels, device=rgb.device)[:, None, None], levels]


class _Filter:
    def __init__(self, sources: np.ndarray, shares: np.ndarray, device: torch.device) -> None:
        self.needed = slice(int(sources.min()), int(sources.max()) + 1)
        self._sources, self._shares = (
            on_device(sources - self.needed.start, device),
            on_device(shares, device),
        )

    def along(self, axis: int, pictures: torch.Tensor) -> torch.Tensor:
        """An embedding bag is a weighted sum of some rows, so one launch applies any filter."""
        rows = pictures.movedim(axis, 0).to(torch.float32, memory_format=torch.contiguous_format)
        sums = F.embedding_bag(self._sources, rows.flatten(1), per_sample_weights=self._shares, mode="sum")
        return sums.add_(0.5).floor_().clamp_(0, 255).view(-1, *rows.shape[1:]).movedim(0, axis)
