"""What goes to a worker, and what comes back."""

from typing import NamedTuple

from clipfeed.collate import Sample
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import WindowRandomness
from clipfeed.records.record import Record


class Tokens(NamedTuple):
    """Of a clip in a pack."""

    grid: tuple[int, ...]  #: in time, height and width
    length: int  #: of its sequence, with the extra tokens and rounded up
    cost: int


class ClipSpec(NamedTuple):
    """All that a `ClipReader` needs to read one window of a sample. It is small, and can be pickled."""

    records: tuple[Record, ...]  #: what each stream reads, the video's first
    shape: Bucket
    draws: WindowRandomness
    text: str
    columns: Sample
    of_window: tuple[str, ...]  #: the columns that the window is to fill
    repeat: bool
    tokens: Tokens | None


class Clip(NamedTuple):
    sample: Sample
    repeat: bool
    failures: dict[str, str]  #: the keys that were tried first, and what was wrong with them
    seed: int = 0  #: for the user's transform
    tokens: Tokens | None = None
