"""Loads decord, and listens to its FFmpeg where no other code can be listening."""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import av

from clipfeed._native import decord as native
from clipfeed.system import addresses_in, export_cxx_runtime


@cache
def library() -> Any:
    # decord 0.6.0 exports an old std::random_device, which would crash libraries loaded after it.
    export_cxx_runtime()
    import decord

    return decord


@cache
def functions() -> native.Library:
    if avutil := _private_avutil():
        native.listen_to(addresses_in(avutil))
    return native.Library(addresses_in(library()._ffi.base._LIB))


@cache
def has_cuda() -> bool:
    return "device_api.gpu" in library()._ffi.function.list_global_func_names()


def reports_damage() -> bool:
    return _private_avutil() is not None


@cache
def _private_avutil() -> ctypes.CDLL | None:
    """The copy in decord's wheel. A shared one is left alone, as a log callback can only be replaced."""
    package = Path(library().__file__).parent
    for folder in (package, package / ".dylibs", *package.parent.glob("decord*.libs")):
        for path in folder.glob("*avutil*"):
            with suppress(OSError):  # left behind by the other package, and so not loaded
                avutil = ctypes.CDLL(str(path), getattr(os, "RTLD_NOLOAD", 0))
                return None if _serves_pyav(avutil) else avutil
    return None


def _serves_pyav(avutil: ctypes.CDLL) -> bool:
    """On Linux decord exports its FFmpeg, and a PyAV of that release binds to it if it is loaded later."""
    modules = list(sys.modules)
    same_release = avutil.avutil_version() >> 16 == av.library_versions["libavutil"][0]
    return sys.platform == "linux" and same_release and modules.index("decord") < modules.index("av")
