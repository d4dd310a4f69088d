"""The unit of work of a build: files to open, and a signature that changes when they do."""

from collections.abc import Callable
from typing import NamedTuple

from clipfeed.errors import StorageError, on_bad_sample
from clipfeed.index.record import Record
from clipfeed.storage.faults import is_lasting


class Job(NamedTuple):
    """`examine(verify)` reads the files and gives the records. A manifest's row adds `text` and `extra`."""

    key: str
    signature: int
    examine: Callable[[bool], list[Record]]
    location: str
    embeddings: str = ""
    text: str | None = None
    extra: str | None = None

    def run(self, verify: bool) -> list[Record]:
        records: list[Record] = []
        try:
            with on_bad_sample(lambda error: records.append(Record(reason=str(error)))):
                records += self.examine(verify)
        except StorageError as error:
            return [unavailable(error)]  # without a signature: granting access changes no stamp
        return [record._replace(signature=self.signature) for record in records]


Found = Job | Record  # a record, where there is nothing to open


def unavailable(error: StorageError) -> Record:
    """Reject a file that is missing or closed to us.

    Any other fault is raised. It may pass or strike one rank alone, so it must not shape the dataset.
    """
    if not is_lasting(error.__cause__):
        raise error
    missing = isinstance(error.__cause__, FileNotFoundError | NotADirectoryError)
    return Record(reason=f"{'missing' if missing else 'unreadable'}: {error}")
