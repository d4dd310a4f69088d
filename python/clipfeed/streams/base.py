"""What the loader asks of every stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import ClassVar, NamedTuple

import torch

from clipfeed.collate import Batch
from clipfeed.errors import StorageError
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

    def arrange(self, batch: Batch) -> Batch:
        """The collated batch, as the trainer gets it."""
        return batch


@contextmanager
def open_media(record: Record) -> Iterator[ByteSource]:
    """The bytes of a sample's video, image or latent."""
    with open_source(record.location) as file:
        if not record.member:
            yield file
        elif file.size == record.file_size:
            yield Part(file, record.offset, record.size, f"{file.name}/{record.member}")
        else:  # the stored offset might lead to another sample
            raise StorageError(
                f"{file.name}: the shard has changed since it was indexed; build the index again"
            )
