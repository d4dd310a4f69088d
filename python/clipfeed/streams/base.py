"""What the loader asks of every stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from clipfeed._native import clip
from clipfeed._native.plan import nearest_frames
from clipfeed.arguments import whole_number
from clipfeed.collate import Batch, Sample
from clipfeed.index.partners import Partners
from clipfeed.index.view import IndexView
from clipfeed.media.clip import PixelOptions
from clipfeed.options import option
from clipfeed.plan.options import Bucket, PlanOptions
from clipfeed.plan.windows import Timeline, Window, WindowRandomness
from clipfeed.records.probing import Probe
from clipfeed.records.record import Record
from clipfeed.storage.source import ByteSource
from clipfeed.streams.fetching import RemoteMedia, Shown
from clipfeed.streams.frame_cache import local_folder
from clipfeed.streams.kinds import Audio, check_audio, parse_audio

Tensors = dict[str, torch.Tensor]
Arrays = dict[str, np.ndarray]
Shapes = dict[str, tuple[tuple[int, ...], torch.dtype]]


@dataclass(kw_only=True)
class StreamOptions(PixelOptions, PlanOptions):
    audio: Audio | None = option(
        None,
        "An `Audio`, to add each clip's sound.",
        check_audio,
        parse=parse_audio,
        form="RATE[xCHANNELS][=SOURCE]",
    )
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
    """Says its shapes first, so that a batch is allocated once, and then fills its slots from any thread.

    It keeps no view, so that it can be sent to a process that has no index.
    """

    resizes: ClassVar[bool]  #: whether any sample can take any bucket's shape
    batch_axis: ClassVar[bool]  #: whether a sample's tensors start with an axis of length one
    name = "video"  #: in the batch
    shares_file = False  #: whether it reads the video's own

    def __init__(self, view: IndexView, options: StreamOptions) -> None:
        self.options = options
        self.needs_times = bool(view.ranges or view.streams)  #: whether anything uses the frames' times
        self.decoders: set[str] = set()  #: those that have been used

    @classmethod
    def default_start(cls, options: StreamOptions) -> Literal["random", "head"]:
        return "random"

    def record(self, view: IndexView, sample: int) -> Record:
        """That of the file which it reads for a sample."""
        return view.record(sample)

    @abstractmethod
    def shapes(self, view: IndexView, sample: int, bucket: Bucket) -> Shapes:
        """The tensors of one clip, without a batch axis."""

    def loose_bytes(self, view: IndexView, sample: int, bucket: Bucket) -> int:
        """Of a clip's tensors that have no slot."""
        return 0

    @abstractmethod
    def open(self, record: Record, file: ByteSource | None = None) -> AbstractContextManager[OpenStream]:
        """`file` is the record's, if it is open already."""

    def job(self, record: Record, shape: Bucket, draws: Sequence[WindowRandomness]) -> clip.Job | None:
        """A native job for these windows, if it may be able to do what `open` and `read` do."""
        return None

    def follower(
        self, record: Record, shape: Bucket, draws: Sequence[WindowRandomness]
    ) -> clip.Follower | None:
        """The same for a stream that is attached to a video, whose job chooses the times."""
        return self.job(record, shape, draws)

    def remote(self, record: Record, shape: Bucket, windows: int, shown: Shown) -> RemoteMedia | None:
        """What fetches for its job, unless the file is read in place."""
        return None

    def frames_at(self, timeline: Timeline, times: NDArray[np.float64]) -> list[int]:
        """Its frames that go with these times of the video."""
        return nearest_frames(timeline.times, times)

    def aim(self, job: clip.Follower, slots: Sequence[Arrays]) -> None:  # noqa: B027 (a job may keep its result)
        """Tell the job where each window goes."""

    def collect(self, job: clip.Follower, record: Record, slots: Sequence[Tensors]) -> list[Tensors]:
        """What `read` would have returned, once the job has succeeded."""
        return list(slots)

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


class AttachedReader(StreamReader):
    """A stream that is cut to its video's windows. `kinds.py` lists them."""

    resizes, batch_axis = True, False
    is_moving: ClassVar[bool] = False  #: whether its files may be videos, which bound the windows

    def __init__(self, view: IndexView, options: StreamOptions, name: str) -> None:
        self.name = name
        super().__init__(view, options)

    @classmethod
    @abstractmethod
    def probe(cls, name: str) -> Probe:
        """How the index examines the files of the stream of this name."""

    @classmethod
    def fit(cls, view: IndexView, name: str, partners: Partners) -> IndexView:
        """The view with only what the partners can go with. Each of its samples has one."""
        return view

    def record(self, view: IndexView, sample: int) -> Record:
        partners = view.streams[self.name].partners
        return partners.record(view.position(sample)) if partners else view.record(sample)
