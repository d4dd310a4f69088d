import enum
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import decord as decord_
from clipfeed._native.libav import Library, Look
from clipfeed._native.media import PacketReader, Slice, SoundIndex, Track
from clipfeed._native.pixels import Framing, Writer
from clipfeed._native.plan import WindowRule
from clipfeed._native.rendition import Recipe
from clipfeed.storage.source import ByteSource

DIGESTED_BYTES: int

class Kind(enum.Enum):
    decoded = 0
    bad_file = 1
    no_memory = 2
    not_decord = 3
    cancelled = 4

class Verdict:
    @property
    def kind(self) -> Kind: ...
    @property
    def reason(self) -> str: ...
    @property
    def by_decord(self) -> bool: ...
    @property
    def by_libav(self) -> bool: ...

class Decoders:
    def __init__(
        self, libav: Library, decord: decord_.Library | None, only_decord: bool, strict: bool, look: Look
    ) -> None: ...
    def decode(
        self,
        track: Track,
        reader: PacketReader,
        source: ByteSource,
        frames: Sequence[int],
        writers: Sequence[Writer],
    ) -> Verdict: ...

def obstacle_to_decord(track: Track, slice: Slice) -> str | None: ...
def suits_decord(track: Track, slice: Slice | None = None) -> bool: ...
def digest(source: ByteSource, offset: int, size: int) -> int: ...
def open_track(source: ByteSource, record: Any) -> Track | None: ...
def knows_track(record: object) -> bool: ...
def find_parameter_sets(source: ByteSource, track: Track) -> bool: ...
def find_sufficient_header(source: ByteSource, track: Track) -> list[int] | None: ...

class Moments:
    @property
    def numbers(self) -> NDArray[np.int64]: ...
    @property
    def is_pad(self) -> NDArray[np.bool_]: ...

class Alignment:
    def __init__(
        self,
        offsets: Sequence[float],
        steady_fps: float,
        by_number: bool,
        first: int | None,
        start: float | None,
        rate: float,
        rows: int,
    ) -> None: ...
    def moments(
        self, times: NDArray[np.float64], extent: tuple[float, float, bool, float], frames: NDArray[np.int64]
    ) -> Moments: ...
    def frames(self, moments: Moments, own_times: NDArray[np.float64]) -> list[int]: ...

class StreamJob:
    def fetch(self, source: ByteSource | None) -> None:
        """Without a source, from its own path."""
    def run(self) -> bool: ...
    @property
    def succeeded(self) -> bool: ...

class SoundJob(StreamJob):
    def __init__(
        self,
        library: Library,
        path: str,
        record: Any,
        track: tuple[str, SoundIndex, float] | None,
        shares_file: bool,
        channels: int,
        rate: int,
        samples: int,
    ) -> None: ...
    def sound(self, window: int) -> NDArray[np.float32]: ...

class Job(StreamJob):
    alignment: Alignment
    shares_decoder: bool
    has_srgb_profile: bool
    def __init__(
        self,
        decoders: Decoders,
        path: str,
        record: Any,
        windows: Sequence[tuple[WindowRule | Sequence[int], Framing]],
    ) -> None: ...
    def use_rendition(
        self,
        folder: Path,
        recipe: Recipe,
        aspect: float,
        own_timeline: str,
        stamp: int,
        shared_timeline: str,
        required: bool,
    ) -> None: ...
    def attach(self, other: StreamJob) -> None: ...
    def write_to(self, clips: Sequence[Any], levels: Any | None) -> None: ...
    def frames(self, window: int) -> list[int]: ...
    def times(self, window: int) -> list[float]: ...
    @property
    def all_times(self) -> NDArray[np.float64]: ...
    @property
    def verdict(self) -> Verdict: ...
    @property
    def seconds_reading(self) -> float: ...
    @property
    def seconds_decoding(self) -> float: ...

class Event:
    def __init__(self) -> None: ...
    def set(self) -> None: ...
    def wait(self, seconds: float) -> bool: ...

class Queue:
    def __init__(self) -> None: ...
    def push(self, ticket: int, job: Job | None, done: Event | None, memory: int) -> None: ...
    def serve(self) -> int | None: ...
    def release(self, memory: int) -> None: ...
    def limit(self, memory: int) -> None: ...
    def close(self) -> None: ...
