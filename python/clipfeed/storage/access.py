"""Tells a forbidden file from expired credentials, by repeating a request that succeeded earlier."""

from collections.abc import Callable

from clipfeed.errors import StorageError
from clipfeed.storage.faults import is_lasting, is_missing
from clipfeed.storage.memo import remembered
from clipfeed.storage.retry import retrying
from clipfeed.storage.urls import host, is_url, redact


def note_access(url: str, request: Callable[[str], object]) -> None:
    """Remember that `request(url)` has just succeeded."""
    _latest(host(url))[:] = [(url, request)]


def has_lost_access(location: str) -> bool:
    """Whether the host that refused this location now also refuses the last request that it allowed."""
    if not is_url(location) or not (latest := _latest(host(location))):
        return False
    url, request = latest[0]
    try:
        retrying(redact(url), lambda: request(url))
    except StorageError as error:
        if not is_lasting(error.__cause__):
            raise
        return not is_missing(error.__cause__)
    return False


@remembered(1024)
def _latest(_host: str) -> list[tuple[str, Callable[[str], object]]]:
    return []
