"""The user's encoding function, which may have to be made in each process that runs it."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from clipfeed.executors.cores import off_core
from clipfeed.executors.workers import is_worker

_of_worker: dict[str, "Encoder"] = {}  # only the latest, since a model fills its GPU


class Encoder:
    """A class is instantiated for its first batch, so that no model is loaded unless it has work."""

    def __init__(self, given: Callable[..., Any], name: str = "") -> None:
        self.given, self._name = given, name or uuid.uuid4().hex
        self._made: Callable[[Any], Any] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.given, self._name)

    @contextmanager
    def turn(self) -> Iterator[Callable[[Any], Any]]:
        """One thread at a time has the function, and its outputs, whose memory it may use again."""
        own = self
        if is_worker():
            own = _of_worker.setdefault(self._name, self)
            for name in _of_worker.keys() - {self._name}:
                _of_worker.pop(name, None)
        with off_core(), own._lock, torch.no_grad():
            if own._made is None:
                is_class = isinstance(getattr(own.given, "func", own.given), type)  # perhaps in a `partial`
                own._made = own.given() if is_class else own.given
            yield own._made
