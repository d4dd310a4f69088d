"""What a source is given, and what it gives. Scanning opens manifests, but no media."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clipfeed.errors import warn
from clipfeed.records.arrow import BATCH_ROWS, Columns, array_of
from clipfeed.records.probing import Probe
from clipfeed.records.record import Record
from clipfeed.records.spool import Spool
from clipfeed.sources.jobs import Found, ProbeJob
from clipfeed.sources.options import SourceOptions
from clipfeed.sources.tree import Tree

_COLUMNS = ("key", "signature", "location", "embeddings", "text")
#: From a sample's key, its folder and its cell in the `sample_column` to its partner.
Finder = Callable[[str, str | None, Any], Found]


class SourceBatch(NamedTuple):
    """Some files of a source, a row for each. One file may turn out to hold many samples."""

    #: Each row's `key`, `signature`, `location`, `embeddings` and `text`, and a manifest's other columns.
    columns: Columns
    #: What gives each row the rest of its record. None where the columns are whole records already.
    found: Sequence[Found] | None
    #: Whether the rows are a manifest's, so that the files add no captions or columns.
    listed: bool = False
    #: Where that manifest's paths start; empty if this is no longer known.
    folder: str | None = None

    @classmethod
    def of(
        cls, found: Sequence[Found], listed: Columns | None = None, folder: str | None = None
    ) -> "SourceBatch":
        """`listed` are a manifest's `text` and other columns, under their stored names."""
        rows = map(as_job, found)
        values = dict(zip(ProbeJob._fields, zip(*rows, strict=True), strict=False))
        columns = {name: array_of(name, values.get(name, ())) for name in _COLUMNS}
        return cls(columns | (listed or {}), found, listed is not None, folder)


def as_job(found: Found) -> ProbeJob:
    """A result that is known has the signature 0."""
    if isinstance(found, ProbeJob):
        return found
    embeddings = found.embeddings if isinstance(found, Record) else ""
    return ProbeJob(found.key, 0, lambda *_: [found], found.blob.location, embeddings)


class Notice(NamedTuple):
    """A warning about a source, which is repeated for as long as its index is current."""

    message: str
    of_captions: bool


@dataclass
class Scan:
    """One look at the sources of an index."""

    options: SourceOptions
    tree: Tree
    new_spool: Callable[[], Spool | list[Any]]
    expect: Callable[[int], None]  #: is told how many more rows are coming
    share: slice = field(default_factory=lambda: slice(None))  #: of the rows, where ranks divide them
    needs_captions: bool = True  #: or else the user has chosen their columns
    notices: dict[str, Notice] = field(default_factory=dict)  #: by topic
    #: The streams that the sources offer by name, with their kinds. `Source.finder` finds their partners.
    features: dict[str, str] = field(default_factory=dict)
    say: Callable[[str], None] = warn

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker's copy only gathers its notices, for the build to give."""
        given = SourceOptions(**self.options.changed(SourceOptions))
        return _for_worker, (given, self.needs_captions)

    def batches(self, found: Sequence[Found], folder: str | None = None) -> Iterator[SourceBatch]:
        mine = found[self.share]
        self.expect(len(mine))
        starts = range(0, len(mine), BATCH_ROWS)
        return (SourceBatch.of(mine[start : start + BATCH_ROWS], folder=folder) for start in starts)

    def warn(self, message: str, of_captions: bool = False, topic: str = "") -> None:
        """A topic gets one warning."""
        notice = Notice(message, of_captions)
        is_first = self.notices.setdefault(topic or message, notice) is notice
        if is_first and (self.needs_captions or not of_captions):
            self.say(message)

    def doubt(self, message: str) -> None:
        self.warn(message, topic="names that differ in case")


def _for_worker(options: SourceOptions, needs_captions: bool) -> Scan:
    return Scan(options, Tree(), list, lambda _: None, needs_captions=needs_captions, say=lambda _: None)


class Source(ABC):
    """Neighbouring locations that one kind claims make one source."""

    # These are for a source that is given as an object, and not by its location.
    name = ""  #: by which its index is found
    digest = ""  #: of its rows, if others of its name have an index of their own
    depends_on = ""  #: what its rows follow from, besides the tree

    sample_column = ""  #: if it has features, the column by which its `finder` knows a sample

    def __init__(self, locations: Sequence[str] = ()) -> None:
        self.locations = locations

    @classmethod
    def claims(cls, location: str, scan: Scan) -> bool:
        return False

    @classmethod
    def finder(cls, feature: str, probe: Probe, scan: Scan) -> Finder:
        raise NotImplementedError

    @abstractmethod
    def scan(self, scan: Scan) -> Iterator[SourceBatch]:
        """It looks at storage through `scan.tree`, or else tells that to `give_up`."""
