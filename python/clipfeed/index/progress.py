"""What a build shows on standard error."""

import sys
import threading
import time
from typing import Any

from tqdm import tqdm

PATIENCE = 2.0  # seconds


class Progress:
    """With `shown=None`, it appears only on a terminal, and once the build has proved slow."""

    def __init__(self, shown: bool | None) -> None:
        self._shown = bool(sys.stderr and sys.stderr.isatty()) if shown is None else shown
        self._from = time.monotonic() + (PATIENCE if shown is None else 0)
        self._timer: threading.Timer | None = None

    def say(self, message: str) -> None:
        """Name the step that begins."""
        self.close()
        if self._shown and (wait := self._from - time.monotonic()) > 0:
            self._timer = threading.Timer(wait, print, [message], {"file": sys.stderr})
            self._timer.start()
        elif self._shown:
            print(message, file=sys.stderr)

    def bar(self, title: str, total: int, done: int) -> Any:
        self.close()
        delay = max(0, self._from - time.monotonic())
        return tqdm(desc=title, total=total, initial=done, unit="file", disable=not self._shown, delay=delay)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
