"""Writes decoded pictures into a clip's tensor."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from clipfeed import buffers
from clipfeed._native import pixels
from clipfeed.media.device_pixels import DeviceResizer, on_device
from clipfeed.media.framing import Framing
from clipfeed.media.info import Display
from clipfeed.properties import cached_property

DTYPES = (torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64)
Normalize = tuple[tuple[float, ...], tuple[float, ...]]


class Levels(NamedTuple):
    """What the kernel stores for each channel's levels."""

    table: np.ndarray  #: `[channels, 256]`
    #: The same for deeper pictures, as `gain * level + bias` of levels from 0 to 1.
    gain: list[float]
    bias: list[float]


class ClipWriter:
    """One clip: `out[i]`, which is `[3, H, W]` or a mask's `[1, H, W]` with any strides, gets `frames[i]`."""

    def __init__(
        self,
        display: Display,
        frames: Sequence[int],
        out: torch.Tensor,
        framing: Framing,
        levels: Levels | None = None,
    ) -> None:
        """`levels` is from `PixelOptions.levels`; by default nothing is normalized."""
        self.slots: dict[int, list[int]] = defaultdict(list)
        for slot, frame in enumerate(frames):
            self.slots[frame].append(slot)
        self.out, self._display, self._frames = out, display, frames
        self._framing = replace(framing, interpolation="nearest") if out.shape[1] == 1 else framing
        self._levels = levels_of(out.dtype, None, out.shape[1] == 1) if levels is None else levels
        self.is_mask = self._framing.interpolation == "nearest"

    @cached_property
    def native(self) -> pixels.Writer:
        """For a clip in host memory."""
        display, framing = pixels.Display(*self._display[:4]), self._framing.native()
        return pixels.Writer(display, framing, self._frames, as_array(self.out), self._levels)

    def on_host(self) -> "ClipWriter":
        """A writer of the same clip into new host memory."""
        out = buffers.empty(self.out.shape, self.out.dtype)
        return ClipWriter(self._display, self._frames, out, self._framing, self._levels)

    def write(self, frames: list[int], picture: torch.Tensor) -> None:
        """For a clip on a GPU. The tensor has a picture for each of the frames."""
        places = [(at, slot) for at, frame in enumerate(frames) for slot in self.slots.get(frame, ())]
        for first in range(0, len(places), len(frames)):  # repeats may be many
            shown, slots = on_device(np.array(places[first : first + len(frames)]).T, self.out.device)
            self.out[slots] = self._resizer(picture[shown])

    @cached_property
    def _resizer(self) -> DeviceResizer:
        return DeviceResizer(
            self._display, self._framing, self.out, self._levels.table if self._levels else None
        )


def write_all(writers: Sequence[ClipWriter], pictures: Iterable[tuple[list[int], torch.Tensor]]) -> None:
    for frames, picture in pictures:
        for writer in writers:
            writer.write(frames, picture)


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
def levels_of(dtype: torch.dtype, normalize: Normalize | None = None, mask: bool = False) -> Levels | None:
    """None where it is the level itself."""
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
    gain, bias = np.full(3, 1.0 if mask else 2.0), np.full(3, 0.0 if mask else -1.0)
    if normalize and not mask:
        gain, bias = 1 / np.array(normalize[1]), -np.divide(*normalize)
    return Levels(as_array(values.to(dtype)), gain.tolist(), bias.tolist())


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """NumPy lacks bfloat16, but the kernel only copies the bits."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
