"""Checks of arguments that several entry points share."""

import math
import operator
from typing import Any, SupportsIndex, get_args

from clipfeed._native import FormatError, media


def check_choice(name: str, value: object, choices: Any) -> None:
    """`choices` is a `Literal` type."""
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, get_args(choices)))}, not {value!r}")


def whole_number(name: str, value: SupportsIndex, least: int = 1, most: int = 2**31 - 1) -> int:
    number = int(value) if isinstance(value, float) and value.is_integer() else value  # as in 4e9
    if not hasattr(number, "__index__") or not least <= operator.index(number) <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return operator.index(number)


def switch(name: str, value: object) -> bool:
    if isinstance(value, str | bytes) and value:  # "false" would be true
        raise ValueError(f"{name} must be True or False, not the string {value!r}")
    return bool(value)


def real_number(name: str, value: float, *, zero: bool = False) -> float:
    if not (hasattr(value, "__float__") and math.isfinite(value) and (value > 0 or (zero and value == 0))):
        raise ValueError(f"{name} must be {'zero or ' if zero else ''}a positive number, not {value!r}")
    return float(value)


def frame_size(width: int, height: int) -> tuple[int, int]:
    width, height = operator.index(width), operator.index(height)
    if min(width, height) < 1:
        raise ValueError(f"width and height must be positive, not {width}x{height}")
    try:
        media.check_frame_size(min(width, 2**31), min(height, 2**31))
    except FormatError as error:
        raise ValueError(f"the clip is too large: {error}") from None
    return width, height
