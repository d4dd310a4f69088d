"""Colour profiles, as phones and editors embed them in photos."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from clipfeed.media.traits import Trait

_MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
_SAME_LEVELS = 2  # by which the many profiles of sRGB differ from each other


def mode_of(profile: bytes) -> str:
    """Pillow's name for what it describes."""
    return _MODES.get(profile[16:20], "")


@lru_cache(64)
def trait_of(profile: bytes) -> Trait:
    """One that cannot be used is ignored, as browsers do."""
    mode = mode_of(profile)
    try:
        levels = np.arange(0, 256, 15, dtype=np.uint8)
        cube = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(1, -1, 3)
        trial = Image.fromarray(cube).convert(mode)
        change = np.asarray(to_srgb(trial, profile), int) - np.asarray(trial.convert("RGB"))
    except (ImageCms.PyCMSError, OSError, ValueError):
        return Trait.SRGB_PROFILE
    return Trait.PROFILE if abs(change).max() > _SAME_LEVELS else Trait.SRGB_PROFILE


def to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    return _transform(profile).apply(image.convert(mode_of(profile)))


@lru_cache(64)
def _transform(profile: bytes) -> ImageCms.ImageCmsTransform:
    flags = ImageCms.Flags.NOCACHE  # threads share it
    return ImageCms.buildTransform(
        io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode_of(profile), "RGB", flags=flags
    )
