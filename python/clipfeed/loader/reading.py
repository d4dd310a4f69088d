"""The windows of one sample on their way: each stream's file, its native job, and what has been fetched."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from clipfeed._native import clip
from clipfeed.loader.spec import ClipSpec
from clipfeed.records.record import Record
from clipfeed.streams.fetching import RemoteMedia


class RemoteSample:
    """The file of each stream, or None for one that is read in place."""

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
    job: clip.Job | None  #: the video's, which runs the others
    jobs: Sequence[clip.StreamJob | None]  #: of each stream
    remote: RemoteSample | None = None

    @property
    def records(self) -> tuple[Record, ...]:
        return self.specs[0].records

    @property
    def has_succeeded(self) -> bool:
        """Whether the jobs have done it all."""
        return all(job and job.succeeded for job in self.jobs)

    def fetch(self) -> None:
        """The video comes first, since its job chooses the times."""
        assert self.job and self.remote
        if not self.remote.files[0]:
            self.job.fetch(None)
        for media, job in zip(self.remote.files, self.jobs, strict=True):
            if media:
                media.fetch(job)

    def fetch_ahead(self) -> None:
        """With jobs of its own, before the clips have a place. A failure comes up again in `fetch`."""
        with suppress(Exception):
            self.fetch()
