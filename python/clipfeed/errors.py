"""The exceptions that clipfeed raises for bad data. Bad arguments raise Python's own."""

import re
import sys
import warnings
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from clipfeed import secrets

P = ParamSpec("P")
T = TypeVar("T")


class ClipfeedError(Exception):
    """The base of every error about data. The message names the file and the cause."""

    def __str__(self) -> str:
        return printable(super().__str__())


class VideoError(ClipfeedError):
    """A video's bytes cannot give the frames asked for."""


class ChangedFileError(VideoError):
    """A file is no longer the one that was indexed."""

    @classmethod
    def of(cls, name: str) -> "ChangedFileError":
        return cls(f"{name}: it has changed since it was indexed; build the index again")


class StorageError(ClipfeedError, OSError):
    """Bytes could not be fetched. Unlike bad bytes, this may pass, or strike one machine alone."""


class UnreachableVideoError(VideoError, StorageError):
    """A video is unreadable because its storage failed."""


class ImpossibleClipError(VideoError, ValueError):
    """This video cannot give the clip with these arguments: it is too large, or the decoder unfit."""


class DeviceError(ClipfeedError, RuntimeError):
    """The device that was asked for cannot decode. No fault of the data, so never skipped."""


class LeftOutWarning(UserWarning):
    """Some samples will not train, and a list says which."""


def printable(text: str) -> str:
    """Names and columns come from files, and a terminal would obey the control codes in them."""
    text = secrets.in_text(secrets.hide, text)
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda code: f"\\x{ord(code[0]):02x}", text)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("clipfeed."):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), category, stacklevel=level)


def attempt(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | ClipfeedError:
    """The result, or the error if that is the fault of one sample's bytes.

    Faults of storage and devices are raised. They may pass or strike one rank alone, so skipping would train
    on whatever is still in reach.
    """
    try:
        return call(*args, **kwargs)
    except (StorageError, DeviceError):
        raise
    except ClipfeedError as error:
        return error
