"""What the loader asks of every stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import torch

from clipfeed._native import clip
from clipfeed.arguments import whole_number
from clipfeed.collate import Batch, Sample
from clipfeed.index.record import Record
from clipfeed.index.view import IndexView
from clipfeed.options import option
from clipfeed.plan.options import Bucket, PlanOptions
from clipfeed.plan.windows import Timeline, Window, WindowRandomness
from clipfeed.storage.source import ByteSource
from clipfeed.streams.frame_cache import local_folder
from clipfeed.video.clip import PixelOptions

Tensors = dict[str, torch.Tensor]
Shapes = dict[str, tuple[tuple[int, ...], torch.dtype]]


@dataclass(kw_only=True)
class StreamOptions(PixelOptions, PlanOptions):
    frame_cache: str | None = option(
        None, "A local folder that keeps videos decoded, so that a clip is a copy.", local_folder
    )
    frame_cache_bytes: int = option(
        50 * 10**9, "The most that the frame cache may hold.", partial(whole_number, least=0, most=2**63)
    )


class OpenStream(NamedTuple):
    timeline: Timeline
    #: Reads each window into its slots, or into new tensors where they are missing or do not fit.
    read: Callable[[Sequence[Window], Sequence[Tensors]], list[Tensors]]


class StreamReader(ABC):
    """Says its shapes first, so that a batch is allocated once, and then fills its slots from any thread."""

    resizes: ClassVar[bool]  #: whether any sample can take any bucket's shape
    batch_axis: ClassVar[bool]  #: whether a sample's tensors start with an axis of length one

    def __init__(self, view: IndexView, options: StreamOptions) -> None:
        self.view, self.options = view, options
        self.decoders: set[str] = set()  #: those that have been used

    @abstractmethod
    def shapes(self, sample: int, bucket: Bucket) -> Shapes:
        """The tensors of one clip, without a batch axis."""

    @abstractmethod
    def open(self, record: Record, file: ByteSource | None = None) -> AbstractContextManager[OpenStream]:
        """`file` is the record's, if it is open already."""

    def job(self, record: Record, shape: Bucket, draws: Sequence[WindowRandomness]) -> clip.Job | None:
        """A native job for these windows, if it may be able to do what `open` and `read` do."""
        return None

    def mend(self, record: Record, shape: Bucket, file: ByteSource | None) -> bool:
        """After a job was declined: whether something has been done that lets it run."""
        return False

    def take_columns(self, wanted: Sequence[str], known: Collection[str]) -> list[str]:
        """Those of the loader's `columns` that it will read from the files. The index has the `known`."""
        return []

    def pad(self, samples: Sequence[Sample]) -> None:  # noqa: B027 (clips of one bucket have one shape)
        """Give the samples of a batch one shape, where they may differ."""

    def transformed(self, sample: Sample, text: str) -> Sample:
        """What a transform returned for a sample that had this `text`, ready to be collated."""
        return sample

    def arrange(self, batch: Batch) -> Batch:
        """The collated batch, as the trainer gets it."""
        return batch
