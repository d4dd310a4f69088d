"""What the loader asks of every stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import ClassVar, NamedTuple

import torch

from clipfeed.collate import Batch, Sample
from clipfeed.errors import ChangedFileError
from clipfeed.index.probing import digest
from clipfeed.index.record import Record
from clipfeed.index.view import IndexView
from clipfeed.plan.options import Bucket, PlanOptions
from clipfeed.plan.windows import Timeline, Window
from clipfeed.storage.source import ByteSource, Part, open_source
from clipfeed.video.clip import PixelOptions

Tensors = dict[str, torch.Tensor]
Shapes = dict[str, tuple[tuple[int, ...], torch.dtype]]


class OpenStream(NamedTuple):
    timeline: Timeline
    #: Reads each window into its slots, or into new tensors where they are missing or do not fit.
    read: Callable[[Sequence[Window], Sequence[Tensors]], list[Tensors]]


class StreamReader(ABC):
    """Says its shapes first, so that a batch is allocated once, and then fills its slots from any thread."""

    resizes: ClassVar[bool]  #: whether any sample can take any bucket's shape
    batch_axis: ClassVar[bool]  #: whether a sample's tensors start with an axis of length one

    def __init__(self, view: IndexView, plan: PlanOptions, pixels: PixelOptions) -> None:
        self.view, self.plan, self.pixels = view, plan, pixels
        self.decoders: set[str] = set()  #: those that have been used

    @abstractmethod
    def shapes(self, sample: int, bucket: Bucket) -> Shapes:
        """The tensors of one clip, without a batch axis."""

    @abstractmethod
    def open(self, record: Record) -> AbstractContextManager[OpenStream]: ...

    def transformed(self, sample: Sample, text: str) -> Sample:
        """What a transform returned for a sample that had this `text`, ready to be collated."""
        return sample

    def arrange(self, batch: Batch) -> Batch:
        """The collated batch, as the trainer gets it."""
        return batch


@contextmanager
def open_media(record: Record) -> Iterator[ByteSource]:
    """The bytes of a sample's video, image or latent, if they still are those that were indexed."""
    with open_source(record.location) as file:
        source = (
            Part(file, record.offset, record.size, f"{file.name}/{record.member}") if record.member else file
        )
        header = record.header_offset, record.header_size
        if file.size != record.file_size or (record.header_size and digest(source, *header) != record.digest):
            raise changed(source)
        yield source


def changed(source: ByteSource) -> ChangedFileError:
    return ChangedFileError(f"{source.name}: it has changed since it was indexed; build the index again")
