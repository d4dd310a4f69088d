"""What the loader asks of every stream."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from clipfeed._native import clip
from clipfeed.arguments import whole_number
from clipfeed.collate import Batch, Padding, Sample
from clipfeed.errors import printable
from clipfeed.index.partners import Partners
from clipfeed.index.view import IndexView
from clipfeed.media.clip import PixelOptions
from clipfeed.options import option
from clipfeed.plan.options import Bucket, PlanOptions
from clipfeed.plan.windows import Timeline, Window, WindowRandomness
from clipfeed.records.probing import Probe
from clipfeed.records.record import Record
from clipfeed.storage.source import ByteSource
from clipfeed.storage.urls import is_url, local_path
from clipfeed.streams.fetching import RemoteMedia, Shown
from clipfeed.streams.kinds import Audio, check_audio, parse_audio

Tensors = dict[str, torch.Tensor]
Arrays = dict[str, np.ndarray]
Shapes = dict[str, tuple[tuple[int, ...], torch.dtype]]


def _folder(name: str, folder: str | os.PathLike[str]) -> str:
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
        raise ValueError(printable(f"{name} must be a folder, not {folder!r}"))
    path = local_path(os.fspath(folder))
    return os.fspath(folder) if path is None else str(Path(path).expanduser().absolute())


def _local_folder(name: str, folder: str | os.PathLike[str]) -> str:
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder) or is_url(os.fspath(folder)):
        raise ValueError(printable(f"{name} must be a local folder, not {folder!r}"))
    return _folder(name, folder)


@dataclass(kw_only=True)
class StreamOptions(PixelOptions, PlanOptions):
    title = "Speed and memory"

    audio: Audio | None = option(
        None,
        "An `Audio`, to add each clip's sound.",
        check_audio,
        parse=parse_audio,
        form="RATE[xCHANNELS][=SOURCE]",
        group="More in the batch",
    )
    frame_cache: str | None = option(
        None, "A local folder that keeps videos decoded, so that a clip is a copy.", _local_folder
    )
    frame_cache_bytes: int = option(
        50 * 10**9, "The most that the frame cache may hold.", partial(whole_number, least=0, most=2**63)
    )
    proxies: str | None = option(
        None,
        "A folder for small copies of the videos, which decode much faster, or a filled one's URL.",
        _folder,
    )
    proxy_bytes: int | None = option(
        None,
        "The most that the proxies may take; by default all the disk.",
        partial(whole_number, least=0, most=2**63),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frame_cache and self.proxies:
            raise ValueError("give frame_cache or proxies, not both: each is read in place of the videos")
        if (self.frame_cache or self.proxies) and self.device.type != "cpu":
            raise ValueError("frame_cache and proxies hold frames for the CPU to read; leave out device")


class OpenStream(NamedTuple):
    timeline: Timeline
    #: Reads each window into its slots, or into new tensors where they are missing or do not fit.
    read: Callable[[Sequence[Window], Sequence[Tensors]], list[Tensors]]


class StreamReader(ABC):
    """Says its shapes first, so that a batch is allocated once, and then fills its slots from any thread.

    It keeps no view, so that it can be sent to a process that has no index.
    """

    def __init__(self, view: IndexView, options: StreamOptions, name: str = "video") -> None:
        self.options = options
        self.name = name  #: in the batch
        self.decoders: set[str] = set()  #: those that have been used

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

    def remote(self, record: Record, shape: Bucket, windows: int, shown: Shown) -> RemoteMedia | None:
        """What fetches its bytes ahead, unless the file is read in place."""
        return None

    def lacks(self, record: Record) -> bool:
        """Whether the record stands for an optional partner that is not there."""
        return False

    def frames_at(self, record: Record, timeline: Timeline, window: Window) -> list[int]:
        """Its frames that go with a window of the video."""
        return list(window.frames.tolist())

    def revisions(self, view: IndexView) -> NDArray[np.int64] | None:
        """For each sample, 0 unless its tensors differ from what an earlier release gave for its files.

        It is part of a latent cache's keys, so that those entries, and no others, are encoded again.
        """
        return None

    def paddings(self, samples: Sequence[Sample]) -> dict[str, Padding]:
        """For its tensors that may differ in length among the samples of a batch."""
        return {}


class MainReader(StreamReader):
    """A sample's video or latent, from whose timeline the windows are drawn."""

    resizes: ClassVar[bool]  #: whether any sample can take any bucket's shape
    batch_axis: ClassVar[bool]  #: whether a sample's tensors start with an axis of length one
    fetches = False  #: whether reading waits for a server, even where the sample is local
    needs_times = False  #: whether a column asks for the frames' times

    @classmethod
    @abstractmethod
    def default_start(cls, options: StreamOptions) -> Literal["random", "head", "center"]: ...

    def shape_of(self, view: IndexView, sample: int, bucket: Bucket) -> Bucket:
        """What a sample gives in a batch of this bucket. It may be a stand-in from another."""
        return bucket

    def take_columns(self, wanted: Sequence[str], known: Collection[str]) -> list[str]:
        """Those of the loader's `columns` that it will read from the files. The index has the `known`."""
        return []

    def transformed(self, sample: Sample, text: str) -> Sample:
        """What a transform returned for a sample that had this `text`, ready to be collated."""
        return sample

    def arrange(self, batch: Batch) -> Batch:
        """The collated batch, as the trainer gets it."""
        return batch


class AttachedReader(StreamReader):
    """A stream that is cut to its video's windows. `kinds.py` lists them."""

    is_moving: ClassVar[bool] = False  #: whether its files may be videos, which bound the windows
    shares_file = False  #: whether it reads the video's own

    @classmethod
    @abstractmethod
    def probe(cls, name: str) -> Probe:
        """How the index examines the files of the stream of this name."""

    @classmethod
    def fit(cls, view: IndexView, name: str, partners: Partners) -> IndexView:
        """The view with only what the partners can go with. Each of its samples has one, or may do without.

        It may give the stream a `form`, which is then part of states and of caches' keys.
        """
        return view

    def record(self, view: IndexView, sample: int) -> Record:
        partners = view.streams[self.name].partners
        return partners.record(view.position(sample)) if partners else view.record(sample)

    def completed(self, record: Record, windows: Sequence[Window], slots: list[Tensors]) -> list[Tensors]:
        """The clips' tensors, with those of its own that no file holds."""
        return slots


class NativeReader(StreamReader):
    """One whose `open` and `read` a native job can mostly do in its place, without the GIL."""

    @abstractmethod
    def job(self, record: Record, shape: Bucket, draws: Sequence[WindowRandomness]) -> clip.StreamJob | None:
        """An attached stream's job gets its times from the video's."""

    @abstractmethod
    def collect(self, job: clip.StreamJob, record: Record, slots: Sequence[Tensors]) -> list[Tensors]:
        """What `read` would have returned, once the job has succeeded."""

    def write_to(self, job: clip.StreamJob, slots: Sequence[Arrays]) -> None:
        """Tell the job where each window goes, unless it keeps its result."""
