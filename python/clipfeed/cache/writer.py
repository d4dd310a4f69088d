"""Entries on their way into packs."""

from collections.abc import Callable
from contextlib import suppress
from types import TracebackType

from clipfeed.cache.drafts import Draft
from clipfeed.cache.entries import CacheEntry
from clipfeed.cache.folder import Folder
from clipfeed.errors import StorageError


class Writer:
    """Whatever ends its block, the entries that were added are kept. It holds none of their tensors."""

    def __init__(
        self,
        folder: Folder,
        kind: str,
        encoder: str,
        expected: int,
        published: Callable[[], None] = lambda: None,
    ) -> None:
        """`expected` entries size the packs' headers. `published` is called when all so far are in packs."""
        self._folder, self._kind, self._encoder, self._published = folder, kind, encoder, published
        self._expected = expected
        self._draft: Draft | None = None

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, _: TracebackType | None) -> None:
        # A draft that cannot be sealed now, as on a full disk, is sealed when the cache is next opened.
        with suppress(*([StorageError] if error else [])):
            self._publish()

    def add(self, entry: CacheEntry) -> None:
        with self._folder.writing():
            while self._draft is None or not self._draft.add(entry):
                self._publish()
                self._draft = self._folder.new_draft(self._kind, self._encoder, entry, self._expected)
        self._expected -= 1

    def _publish(self) -> None:
        draft, self._draft = self._draft, None
        if draft is not None:
            self._folder.publish(draft)
            self._published()
