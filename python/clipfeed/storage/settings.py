"""Limits of remote storage. They come from the environment, so that every rank and worker inherits them."""

import math
import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Where indexes and downloads are kept."""
    chosen = os.environ.get("CLIPFEED_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("clipfeed", appauthor=False)


def cache_size() -> int:
    """The most bytes that downloads may take."""
    return int(_number("CLIPFEED_CACHE_SIZE", 20e9, least=0))


def timeout() -> float:
    """The seconds for which a server may be silent."""
    return _number("CLIPFEED_TIMEOUT", 30, least=0.001)


def retries() -> int:
    """How often a failed request is made again."""
    return int(_number("CLIPFEED_RETRIES", 5, least=0))


def retries_are_chosen() -> bool:
    return bool(os.environ.get("CLIPFEED_RETRIES"))


def _number(name: str, default: float, least: float) -> float:
    text = os.environ.get(name)
    try:
        value = float(text or default)
    except ValueError:
        value = math.nan
    if not least <= value < math.inf:
        raise ValueError(f"{name} must be a number of at least {least}, not {text!r}")
    return value
