"""The unit of work of a build: files to open, and a signature that changes when they do."""

from collections.abc import Callable
from typing import NamedTuple

from clipfeed.errors import StorageError, on_bad_sample
from clipfeed.index.arrays import Columns
from clipfeed.index.record import Record
from clipfeed.storage.access import has_lost_access
from clipfeed.storage.faults import is_lasting, is_missing

_SIGNATURE = Record._fields.index("signature")


class Job(NamedTuple):
    """`examine(verify)` reads the files and gives the records. `text` takes the place of theirs."""

    key: str
    signature: int
    examine: Callable[[bool], list[Record]]
    location: str
    embeddings: str = ""
    text: str | None = None

    def run(self, verify: bool) -> list[Record]:
        records: list[Record] = []
        try:
            with on_bad_sample(lambda error: records.append(Record(reason=str(error)))):
                records += self.examine(verify)
        except StorageError as error:
            # Without a signature: granting access changes no stamp.
            return [unavailable(error, self.location, self.embeddings)]
        signed = (self.signature,)  # `_replace` is several times slower
        return [Record._make(x[:_SIGNATURE] + signed + x[_SIGNATURE + 1 :]) for x in records]


Found = Job | Record  # a record, where there is nothing to open


class Chunk(NamedTuple):
    """What a build works on at a time."""

    items: list[Found]
    #: Where the items are a table's rows: their `text` and extra columns, under their stored names.
    listed: Columns | None = None
    #: Where that table's paths start; empty if this is no longer known.
    folder: str | None = None


def unavailable(error: StorageError, *locations: str) -> Record:
    """Reject a file, at one of the `locations`, that is missing or closed to us.

    Any other fault is raised. It may pass or strike one rank alone, so it must not shape the dataset.
    """
    if not is_lasting(error.__cause__):
        raise error
    if is_missing(error.__cause__):
        return Record(reason=f"missing: {error}")
    if any(map(has_lost_access, locations)):
        raise StorageError(
            f"{error}; access that was granted is now refused, as when a token expires. "
            "Renew it and build again: the files indexed so far are kept"
        )
    return Record(reason=f"unreadable: {error}")
