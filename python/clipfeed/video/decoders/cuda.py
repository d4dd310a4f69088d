"""What decoding on a GPU needs besides the CPU's path."""

import re

import torch

from clipfeed._native import media
from clipfeed.errors import DeviceError

CPU = torch.device("cpu")

# The red and blue shares of luma, by ITU-T H.273 matrix. The rest are BT.601.
_LUMA_SHARES = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
_BT601 = (0.299, 0.114)


def resolve_device(device: str | int | torch.device) -> torch.device:
    """The device with its index, once it is known to be usable."""
    if device in ("cpu", CPU):
        return CPU
    if not isinstance(device, int) and not re.fullmatch(r"(cpu|cuda)(:\d+)?", str(device)):
        raise ValueError(f"device must be 'cpu' or a CUDA device, not {str(device)!r}")
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cpu":
        return CPU
    if torch.cuda._is_in_bad_fork():
        raise DeviceError(
            "CUDA cannot be used in a forked worker: "
            "give the DataLoader multiprocessing_context='spawn' or num_workers=0"
        )
    if not torch.cuda.is_available():
        raise DeviceError(
            "device='cuda' needs an NVIDIA GPU, its driver and a CUDA build of torch, but torch finds no GPU"
        )
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


def correct_colour(rgb: torch.Tensor, colour: media.Colour) -> torch.Tensor:
    """Redo, with the video's own matrix and range, what decord converted as limited-range BT.601."""
    shares = _LUMA_SHARES.get(colour.matrix, _BT601)
    if shares == _BT601 and not colour.full_range:
        return rgb
    actual, assumed = _to_rgb(*shares, colour.full_range), _to_rgb(*_BT601, False)
    matrix = (actual @ assumed.inverse()).float().to(rgb.device)
    # A sum of products, since a matrix product would follow the trainer's autocast and TF32 settings.
    return ((rgb[..., None, :] * matrix).sum(-1) + (16 if colour.full_range else 0)).clamp(0, 255)


def _to_rgb(red: float, blue: float, full_range: bool) -> torch.Tensor:
    green = 1 - red - blue
    rows = [
        [1, 0, 2 * (1 - red)],
        [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
        [1, 2 * (1 - blue), 0],
    ]
    gains = [1, 1, 1] if full_range else [255 / 219, 255 / 224, 255 / 224]
    return torch.tensor(rows, dtype=torch.float64) * torch.tensor(gains, dtype=torch.float64)
