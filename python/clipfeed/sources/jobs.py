"""The unit of work of a build: files to open, and a signature that changes when they do."""

import threading
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

from clipfeed.errors import ClipfeedError, StorageError, attempt
from clipfeed.formats.blob import Blob
from clipfeed.records.record import Rejection, Result
from clipfeed.storage.access import has_lost_access
from clipfeed.storage.faults import is_lasting, is_missing

P = ParamSpec("P")
T = TypeVar("T")
_SHARED_RESULTS = 8


class ProbeJob(NamedTuple):
    """Its results get their key, their locations and their signature from it."""

    key: str
    signature: int
    examine: Callable[[str, bool], list[Result]]  #: of the location, and whether to verify every byte
    location: str
    embeddings: str = ""
    text: str | None = None  #: in place of the one that the files give
    is_portable: bool = (
        True  #: or else it shares what it reads with its neighbours, and stays in this process
    )

    def run(self, verify: bool) -> list[Result]:
        try:
            results = attempt(self.examine, self.location, verify)
        except StorageError as error:
            return [unavailable(error, self.location, self.embeddings)]
        return [Rejection("unusable", str(results))] if isinstance(results, ClipfeedError) else results


Found = ProbeJob | Result  #: a result, where there is nothing to open


def unavailable(error: StorageError, location: str, *others: str) -> Rejection:
    """Reject a sample because its file, or one of the `others`, is missing or closed to us.

    Any other fault is raised. It may pass or strike one rank alone, so it must not shape the dataset.
    """
    if not is_lasting(error.__cause__):
        raise error
    if is_missing(error.__cause__):
        return Rejection("missing", f"missing: {error}", Blob(location), may_pass=True)
    if any(map(has_lost_access, (location, *others))):
        raise StorageError(
            f"{error}; access that was granted is now refused, as when a token expires. "
            "Renew it and build again: the files indexed so far are kept"
        )
    return Rejection("unreadable", f"unreadable: {error}", Blob(location), may_pass=True)


def once(function: Callable[P, T]) -> Callable[P, T]:
    """For what neighbouring jobs share. Threads with the same arguments wait for one result or rejection."""

    @lru_cache(_SHARED_RESULTS)
    def turn(*arguments: Any) -> tuple[threading.Lock, Callable[[], Any]]:
        return threading.Lock(), cache(partial(attempt, cast("Callable[..., T]", function), *arguments))

    def shared(*arguments: Any) -> Any:
        lock, result = turn(*arguments)
        with lock:
            outcome = result()
        if isinstance(outcome, ClipfeedError):
            raise outcome.with_traceback(None)
        return outcome

    return cast("Callable[P, T]", shared)
