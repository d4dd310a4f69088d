"""`Stream` and `Audio`, with which users ask for streams, and the reader of each kind."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, cast

from clipfeed.arguments import check_choice, frame_size, whole_number
from clipfeed.records.latents import LATENT_SUFFIXES
from clipfeed.sources.pairing.patterns import check_source
from clipfeed.storage.paths import suffix

if TYPE_CHECKING:
    from clipfeed.streams.base import AttachedReader

#: By name, since a reader imports torch, which indexing does without.
KINDS = {
    "aligned": "clipfeed.streams.paired:AlignedReader",
    "mask": "clipfeed.streams.paired:MaskReader",
    "reference": "clipfeed.streams.paired:ReferenceReader",
    "array": "clipfeed.streams.array:ArrayReader",
}
BATCH_KEYS = ("video", "text", "key", "frame_indices", "repeat")  #: every batch has these
DATASET_NUMBER = "dataset_number"  #: tells `collate_fn` whose samples it has
_TAKEN = (*BATCH_KEYS, DATASET_NUMBER, "audio", "has_audio")


@dataclass(frozen=True)
class Stream:
    """What goes with each video of a `Dataset`. The batch has them under the stream's name.

    Args:
        source: A column, or a pattern relative to the video's own folder, such as
            `"{stem}.depth.mp4"` or `"../masks/{stem}.*"`.
        kind: "aligned" has the video's moments, crop and flip. "mask" is the same with one channel, resized
            by nearest neighbour. "reference" is the file's first frame, centre-cropped and never flipped.
            "array" is a tensor or a list with a row for each frame of the video.
        size: A reference's `(width, height)`; by default the bucket's.
    """

    source: str | os.PathLike[str]
    _: KW_ONLY
    kind: str = "aligned"
    size: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", check_source(self.source))
        check_choice("kind", self.kind, Literal[tuple(KINDS)])
        if self.kind != "array" and suffix(str(self.source)) in LATENT_SUFFIXES:
            raise ValueError(f"{self.source!r} names tensors, so give kind='array'")
        if self.size is None:
            return
        if self.kind != "reference":
            raise ValueError(f"only a reference takes a size; a stream of kind {self.kind!r} has its video's")
        if not hasattr(self.size, "__len__") or len(self.size) != 2:
            raise ValueError(f"size must be (width, height), not {self.size!r}")
        object.__setattr__(self, "size", frame_size(*self.size))

    @property
    def _settings(self) -> list[Any]:
        """Without its source, since its files may be found in any way."""
        return [self.kind, *(self.size or ())]

    @property
    def _reader(self) -> "type[AttachedReader]":
        return cast("type[AttachedReader]", resolve_name(KINDS[self.kind]))


@dataclass(frozen=True)
class Audio:
    """The sound of each clip, from its first frame on. The batch gains `audio` and `has_audio`.

    Args:
        sample_rate: Samples a second, from 1,000 to 768,000.
        channels: How many to mix to, from 1 to 8.
        source: Separate files, named as for a `Stream`; by default the video's own track.
    """

    sample_rate: int
    _: KW_ONLY
    channels: int = 1
    source: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "sample_rate", whole_number("sample_rate", self.sample_rate, 1000, 768_000))
        object.__setattr__(self, "channels", whole_number("channels", self.channels, 1, 8))
        if self.source is not None:
            object.__setattr__(self, "source", check_source(self.source))

    @property
    def _settings(self) -> list[Any]:
        return [self.sample_rate, self.channels]

    @property
    def _reader(self) -> "type[AttachedReader]":
        return cast("type[AttachedReader]", resolve_name("clipfeed.streams.audio:AudioReader"))


def check_streams(name: str, given: Any) -> dict[str, Stream]:
    """A TOML file gives a `Stream` as a table of its arguments."""
    if not isinstance(given, Mapping) or not all(isinstance(key, str) and key for key in given):
        raise TypeError(
            f"{name} must be a dict of streams, such as {{'control': 'control_path'}}, not {given!r}"
        )
    if taken := [key for key in given if key in _TAKEN]:
        raise ValueError(f"the name {taken[0]!r} is taken in the batch, so give the stream another")
    return {
        key: x if isinstance(x, Stream) else Stream(**x) if isinstance(x, Mapping) else Stream(x)
        for key, x in given.items()
    }


def check_audio(name: str, given: Any) -> Audio:
    if not isinstance(given, Audio | Mapping):
        raise TypeError(f"{name} must be an Audio, such as clipfeed.Audio(16_000), not {given!r}")
    return given if isinstance(given, Audio) else Audio(**given)


def parse_streams(flags: tuple[str, ...]) -> dict[str, Stream]:
    streams = {}
    for flag in flags:
        head, source = flag.split("=", 1)
        name, *rest = head.split(":", 2)
        given: dict[str, Any] = dict(zip(("kind", "size"), rest, strict=False))
        if "size" in given:
            given["size"] = tuple(map(int, given["size"].split("x")))
        streams[name] = Stream(source, **given)
    return streams


def parse_audio(flags: tuple[str, ...]) -> Audio:
    head, _, source = flags[-1].partition("=")
    rate, _, channels = head.partition("x")
    return Audio(int(rate), channels=int(channels or 1), source=source or None)
