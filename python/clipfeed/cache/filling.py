"""Writes the last batches while the encoder works on the next, and shows how far the ranks have come."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from tqdm import tqdm

from clipfeed.cache.entries import CacheEntry, size_of
from clipfeed.cache.folder import Folder
from clipfeed.cache.writer import Writer
from clipfeed.distributed.group import RankGroup

_WAITING_BYTES = 128 << 20  # so that the encoder goes on while a full pack is flushed to the disk
_WAITING_BATCHES = 64


@contextmanager
def storing(
    folder: Folder, kind: str, encoder: str, group: RankGroup, share: int, total: int
) -> Iterator[Callable[[Sequence[CacheEntry]], None]]:
    """Gives the function that stores a batch. This rank has a `share` of the `total` entries."""
    waiting: deque[tuple[Future[None], int]] = deque()
    turn = f"{kind} of {total}"

    def write(entries: Sequence[CacheEntry], earlier: Future[None] | None) -> None:
        if earlier:
            earlier.result()  # nothing may follow an entry that was cut short
        for entry in entries:
            writer.add(entry)

    def store(entries: Sequence[CacheEntry]) -> None:
        nbytes = sum(size_of(entry.form) for entry in entries)
        waiting.append((thread.submit(write, entries, waiting[-1][0] if waiting else None), nbytes))
        while waiting and (waiting[0][0].done() or is_full()):
            waiting.popleft()[0].result()
        count, nbytes = group.add(f"{turn} entries", len(entries)), group.add(f"{turn} bytes", nbytes)
        bar.set_postfix_str(tqdm.format_sizeof(nbytes, "B"), refresh=False)
        bar.update(count - bar.n)

    def is_full() -> bool:
        held = sum(nbytes for _, nbytes in waiting)
        return len(waiting) > _WAITING_BATCHES or (len(waiting) > 1 and held > _WAITING_BYTES)

    hidden = not share or (group.agrees and group.rank > 0)
    with (
        tqdm(desc="Encoding", total=total, unit=f" {kind}", disable=hidden or None) as bar,
        Writer(folder, kind, encoder, share) as writer,
        ThreadPoolExecutor(1, "clipfeed-writer") as thread,
    ):
        yield store
        for written, _ in waiting:
            written.result()
