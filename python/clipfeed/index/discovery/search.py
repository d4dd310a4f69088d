"""What every kind of source is given."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from clipfeed.index.arrays import BATCH_ROWS
from clipfeed.index.jobs import Chunk, Found
from clipfeed.index.options import SourceOptions
from clipfeed.index.spool import Spool


class Search(NamedTuple):
    options: SourceOptions
    new_spool: Callable[[], Spool]
    share: slice  #: of the samples, where ranks divide them
    expect: Callable[[int], None]  #: is told how many more items are coming

    def chunks(self, found: Sequence[Found]) -> Iterator[Chunk]:
        self.expect(len(mine := found[self.share]))
        return (Chunk(list(mine[start : start + BATCH_ROWS])) for start in range(0, len(mine), BATCH_ROWS))
