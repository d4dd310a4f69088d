"""What a build shows on standard error."""

import sys
import threading
import time
from typing import Any

from tqdm import tqdm

DELAY_SECONDS = 2.0  # seconds


class Progress:
    """With `shown=None`, it appears only on a terminal, and once the build has proved slow."""

    def __init__(self, shown: bool | None) -> None:
        self._shown = bool(sys.stderr and sys.stderr.isatty()) if shown is None else shown
        self._from = time.monotonic() + (DELAY_SECONDS if shown is None else 0)
        self._timer: threading.Timer | None = None
        self._bar: Any = None
        self._total = self._done = 0

    def say(self, message: str) -> None:
        """Name the step that begins."""
        self.close()
        if self._shown and (wait := self._from - time.monotonic()) > 0:
            self._timer = threading.Timer(wait, print, [message], {"file": sys.stderr})
            self._timer.start()
        elif self._shown:
            print(message, file=sys.stderr)

    def expect(self, count: int) -> None:
        self._total += count
        if self._bar is not None:
            self._bar.total = self._total

    def advance(self, count: int) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.update(count)

    def begin(self, title: str) -> None:
        """Show the count from now on."""
        if self._bar is None and self._shown:
            self.close()
            delay = max(0, self._from - time.monotonic())
            self._bar = tqdm(desc=title, total=self._total, initial=self._done, unit="file", delay=delay)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._bar is not None:
            self._bar.close()
            self._bar, self._total, self._done = None, 0, 0
