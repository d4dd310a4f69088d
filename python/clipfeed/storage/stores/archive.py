"""Members of an archive that fsspec opens, as in `zip://a.mp4::s3://bucket/clips.zip`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import fsspec

from clipfeed.storage.faults import is_missing
from clipfeed.storage.memo import remembered
from clipfeed.storage.stores.base import LISTING_TIMEOUTS, Store
from clipfeed.storage.stores.filesystems import chain_options, turn, within
from clipfeed.storage.urls import split_url


class _Archive:
    """Stays open, as fsspec would read its table of contents again for each request."""

    def __init__(self, protocol: str, location: str) -> None:
        self._system: Any = None
        self._lock = threading.Lock()
        url = f"{protocol}::{location}"
        self._open: Callable[[], Any] = partial(fsspec.core.url_to_fs, url, **chain_options(url))

    @contextmanager
    def in_use(self) -> Iterator[Any]:
        """One thread at a time: the members share a position in the archive's file."""
        with turn(self._lock, LISTING_TIMEOUTS):
            self._system = self._system or within(LISTING_TIMEOUTS, self._open)[0]
            try:
                yield self._system
            except BaseException as error:
                if not is_missing(error):
                    self._system = None  # a call that timed out may still move that position
                raise


class ArchiveStore(Store):
    @contextmanager
    def _using(self, url: str, fresh: bool = False) -> Iterator[tuple[Any, str]]:
        protocol, path, outer = split_url(url)
        with _archive(protocol, outer.removeprefix("::")).in_use() as system:
            yield system, system._strip_protocol(path)


@remembered(16)
def _archive(protocol: str, location: str) -> _Archive:
    return _Archive(protocol, location)
