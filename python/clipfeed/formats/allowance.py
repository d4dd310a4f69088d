"""A bound on the bytes that all threads of a process unpack at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from clipfeed.storage.memo import remembered

_MOST = 1 << 30


class _Allowance(threading.Condition):
    taken = 0


@remembered(1)
def _allowance() -> _Allowance:
    return _Allowance()


@contextmanager
def unpacking(nbytes: int) -> Iterator[None]:
    """Wait until these bytes fit within the limit, or no other thread holds any. Never nest it."""
    allowance = _allowance()
    with allowance:
        allowance.wait_for(lambda: not (nbytes and allowance.taken) or allowance.taken + nbytes <= _MOST)
        allowance.taken += nbytes
    try:
        yield
    finally:
        with allowance:
            allowance.taken -= nbytes
            allowance.notify_all()
