"""What runs on the cluster."""

import importlib.metadata
import socket
import threading
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from clipfeed.executors.cores import Cores


class Actor:
    """Ray gives each call a thread. Only as many compute at once as the actor has reserved cores."""

    def __init__(self, cores: int) -> None:
        self._cores = Cores(cores)

    def greet(self) -> tuple[str, str]:
        return version(), socket.gethostname()

    def run(self, call: Callable[[], Any]) -> Any:
        return self._cores.run(call)

    def stay(self) -> None:
        """It never returns, so its failure tells at once of the death of an actor that is idle."""
        threading.Event().wait()


@cache
def version() -> str:
    """With a checksum of the code, since many commits have one number."""
    crc = 0
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        crc = zlib.crc32(path.read_text("utf-8").encode(), crc)
    return f"{importlib.metadata.version('clipfeed')} (code {crc:08x})"
