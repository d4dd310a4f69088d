"""The windows of one sample on their way: each stream's file, its native job, and what has been fetched."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from clipfeed._native import clip
from clipfeed.loader.spec import ClipSpec
from clipfeed.records.record import Record
from clipfeed.storage.source import ByteSource
from clipfeed.streams.base import StreamReader
from clipfeed.streams.fetching import RemoteMedia


class Attachment(NamedTuple):
    """A partner, or the sound. Its job follows the video's."""

    stream: StreamReader
    record: Record
    job: clip.Follower | None = None


class RemoteSample:
    """The video's file and then each attachment's, or None for one that is read in place."""

    def __init__(self, files: Sequence[RemoteMedia | None]) -> None:
        self.files = files

    @property
    def nbytes(self) -> int:
        return sum(media.nbytes for media in self.files if media)

    @property
    def seconds(self) -> float:
        return sum(media.seconds for media in self.files if media)


class Reading(NamedTuple):
    specs: Sequence[ClipSpec]
    attached: Sequence[Attachment]
    job: clip.Job | None = None
    remote: RemoteSample | None = None

    @property
    def record(self) -> Record:
        return self.specs[0].records[0]

    @property
    def jobs(self) -> list[clip.Follower | None]:
        return [self.job, *(each.job for each in self.attached)]

    @property
    def files(self) -> list[ByteSource | None]:
        """Those that are open already, in the order of `jobs`."""
        if not self.remote:
            return [None] * len(self.jobs)
        first, *rest = [x.file if x else None for x in self.remote.files]
        return [
            first,
            *(first if x.stream.shares_file else file for x, file in zip(self.attached, rest, strict=True)),
        ]

    def fetch(self) -> None:
        """The video comes first, since its job chooses the times."""
        assert self.job and self.remote
        if not self.remote.files[0]:
            self.job.fetch(None)
        for media, job in zip(self.remote.files, self.jobs, strict=True):
            if media and job:
                media.fetch(job)

    def fetch_ahead(self) -> None:
        """With jobs of its own, before the clips have a place. A failure comes up again in `fetch`."""
        with suppress(Exception):
            self.fetch()
