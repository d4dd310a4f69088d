"""The unit of work of a build: files to open, and a signature that changes when they do."""

import hashlib
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.index.record import Record
from clipfeed.storage.retry import Refused

Examiner = Callable[..., list[Record]]


class Job(NamedTuple):
    """`examine(*arguments, verify)` gives the records. A manifest's row adds its `text` and `extra`."""

    key: str
    signature: int
    examine: Examiner
    arguments: tuple[Any, ...]
    text: str | None = None
    extra: str | None = None

    def run(self, verify: bool) -> list[Record]:
        try:
            records = self.examine(*self.arguments, verify)
        except StorageError as error:
            return [unavailable(error)]  # without a signature: granting access changes no stamp
        except ClipfeedError as error:
            records = [Record(reason=str(error))]
        return [record._replace(signature=self.signature) for record in records]


Found = Job | Record  # a record, where there is nothing to open


def make_job(key: str, examine: Examiner, *arguments: Any) -> Job:
    """The arguments name every file that `examine` reads, as an `Entry` with its size and stamp."""
    described = ascii((examine.__name__, arguments))
    if "stamp=''" in described:  # nothing tells whether the file has changed
        described += uuid.uuid4().hex
    digest = hashlib.blake2b(described.encode(), digest_size=8).digest()
    return Job(key, int.from_bytes(digest, "little", signed=True) or 1, examine, arguments)


def unavailable(error: StorageError, key: str = "") -> Record:
    """Reject a file that is missing or closed to us.

    Any other fault is raised. It may pass or strike one rank alone, so it must not shape the dataset.
    """
    cause = error.__cause__
    if isinstance(cause, FileNotFoundError | NotADirectoryError):
        return Record(key, reason=f"missing: {error}")
    lasting = isinstance(cause, PermissionError | IsADirectoryError | Refused)
    if lasting or str(error).endswith(_LASTING):
        return Record(key, reason=f"unreadable: {error}")
    raise error


_LASTING = ("is a folder", "is not a regular file", "File name too long", "levels of symbolic links")
