from collections.abc import Callable
from typing import Any

from clipfeed._native.media import SliceFile

class Error(Exception):
    """decord failed, or lost a picture."""

class Doubt(Error):
    """decord gave every picture, but may have concealed damage."""

def listen_to(avutil: Callable[[str], int]) -> None: ...

class Library:
    def __init__(self, address_of: Callable[[str], int]) -> None: ...

class Reader:
    def __init__(self, library: Library, file: SliceFile, gpu: int | None) -> None: ...
    def dlpack(self, display_index: int) -> Any: ...
    def finish(self) -> None: ...
    def close(self) -> None: ...
