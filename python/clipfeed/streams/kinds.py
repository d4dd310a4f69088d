"""`Stream` and `Audio`, with which users ask for streams, and the reader of each kind."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from clipfeed.arguments import check_choice, frame_size, real_number, switch, whole_number
from clipfeed.records.latents import LATENT_SUFFIXES
from clipfeed.sources.pairing.patterns import check_source
from clipfeed.storage.paths import suffix

if TYPE_CHECKING:
    from clipfeed.streams.base import AttachedReader

#: By name, since a reader imports torch, which indexing does without.
KINDS = {
    "aligned": "clipfeed.streams.paired:AlignedReader",
    "mask": "clipfeed.streams.paired:MaskReader",
    "red_mask": "clipfeed.streams.paired:RedMaskReader",
    "camera": "clipfeed.streams.paired:CameraReader",
    "depth": "clipfeed.streams.paired:DepthReader",
    "reference": "clipfeed.streams.paired:ReferenceReader",
    "array": "clipfeed.streams.array:ArrayReader",
}
#: The kinds that an option has a meaning for.
_KINDS_WITH = {
    "size": ("camera", "depth", "reference"),
    "rate": ("array",),
    "start": ("aligned", "mask", "red_mask", "camera", "depth", "array"),
    "offsets": ("aligned", "mask", "red_mask", "camera", "depth", "array"),
}
_MOST_OFFSETS = 1 << 16
_FLAG = re.compile(r"([^:=]+)((?::(?:(?:start|rate|offsets)=)?[^:=]+)*)=(.+)", re.DOTALL)
OWN_VIDEO = "video"  #: the source that names a sample's own file
BATCH_KEYS = ("video", "text", "key", "frame_indices", "repeat")  #: every batch has these
DATASET_NUMBER = "dataset_number"  #: tells `collate_fn` whose samples it has
_TAKEN = (*BATCH_KEYS, DATASET_NUMBER, "audio", "has_audio")


@dataclass(frozen=True)
class Stream:
    """What goes with each video of a `Dataset`. The batch has them under the stream's name.

    Args:
        source: A column; a pattern relative to the video's own folder, such as `"{stem}.depth.mp4"` or
            `"../masks/{stem}.*"`; a feature of a LeRobot dataset; or `"video"` for the sample's own file.
        kind: "aligned" has the video's moments, crop and flip. "mask" is the same with one channel, resized
            by nearest neighbour. "red_mask" takes that channel from the file's red.
            "camera" has the video's moments and flip, and is centre-cropped. "depth" is
            a camera whose levels stay exact. "reference" is the file's first frame, centre-cropped and never
            flipped. "array" is a tensor or a list with a row for each frame of the video. By default it is a
            feature's own kind, and otherwise "aligned".
        size: The `(width, height)` of a camera, of depth or of a reference; by default the bucket's.
        start: A column or a number: the second of the partner at which the sample begins. By default the
            partner shares its video's clock.
        offsets: Seconds from the clip's first frame, in place of the clip's own moments. They are clamped to
            the sample, and `NAME_is_pad` marks those that were.
        rate: An array's rows a second, if it has not one for each frame.
        optional: A sample without this partner still trains. It gets zeros, or ones for a mask, and a false
            `has_NAME`.
    """

    source: str | os.PathLike[str]
    _: KW_ONLY
    kind: str | None = None
    size: tuple[int, int] | None = None
    start: str | float | None = None
    offsets: Sequence[float] | None = None
    rate: float | None = None
    optional: bool = False

    def __post_init__(self) -> None:
        source = check_source(self.source)
        checked: dict[str, Any] = {"source": source, "optional": switch("optional", self.optional)}
        if self.kind is None and re.search("[{*/]", source):  # it is no feature
            checked["kind"] = "aligned"
        if self.size is not None:
            if not hasattr(self.size, "__len__") or len(self.size) != 2:
                raise ValueError(f"size must be (width, height), not {self.size!r}")
            checked["size"] = frame_size(*self.size)
        if self.start is not None and not isinstance(self.start, str):
            checked["start"] = real_number("start", self.start, zero=True)
        if self.offsets is not None:
            checked["offsets"] = _offsets(self.offsets)
        if self.rate is not None:
            checked["rate"] = real_number("rate", self.rate)
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.kind is not None:
            check_choice("kind", self.kind, Literal[tuple(KINDS)])
            for name, kinds in _KINDS_WITH.items():
                if getattr(self, name) is not None and self.kind not in kinds:
                    raise ValueError(
                        f"a stream of kind {self.kind!r} takes no {name}; that is for {', '.join(kinds)}"
                    )
        if self.kind != "array" and suffix(source) in LATENT_SUFFIXES:
            raise ValueError(f"{source!r} names tensors, so give kind='array'")

    def _keys(self, name: str) -> list[str]:
        """What it adds to the batch."""
        marks = {f"{name}_is_pad": self.offsets, f"has_{name}": self.optional}
        return [name, *(key for key, is_there in marks.items() if is_there)]

    @property
    def _settings(self) -> list[Any]:
        """Without its source and its start, since its files may be found in any way."""
        given = {"offsets": list(self.offsets or ()), "rate": self.rate, "optional": self.optional}
        return [self.kind, *(self.size or ()), *([name, value] for name, value in given.items() if value)]

    @property
    def _reader(self) -> "type[AttachedReader]":
        return cast("type[AttachedReader]", resolve_name(KINDS[self.kind or "aligned"]))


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

    def _keys(self, name: str) -> list[str]:
        return [name, f"has_{name}"]

    @property
    def _settings(self) -> list[Any]:
        return [self.sample_rate, self.channels]

    @property
    def _reader(self) -> "type[AttachedReader]":
        return cast("type[AttachedReader]", resolve_name("clipfeed.streams.audio:AudioReader"))


def _offsets(given: Any) -> tuple[float, ...]:
    try:
        seconds = np.asarray(given if hasattr(given, "shape") else list(given), np.float64)
    except (TypeError, ValueError):
        seconds = np.empty(0)
    is_list = seconds.ndim == 1 and not isinstance(given, str) and 0 < len(seconds) <= _MOST_OFFSETS
    if not is_list or not np.isfinite(seconds).all():
        raise ValueError(f"offsets must be a list of 1 to {_MOST_OFFSETS:,} seconds, not {given!r:.80}")
    return tuple(seconds.tolist())


def check_streams(name: str, given: Any) -> dict[str, Stream]:
    """A TOML file gives a `Stream` as a table of its arguments."""
    if not isinstance(given, Mapping) or not all(isinstance(key, str) and key for key in given):
        raise TypeError(
            f"{name} must be a dict of streams, such as {{'control': 'control_path'}}, not {given!r}"
        )
    streams = {
        key: x if isinstance(x, Stream) else Stream(**x) if isinstance(x, Mapping) else Stream(x)
        for key, x in given.items()
    }
    keys = [*_TAKEN, *(key for each, stream in streams.items() for key in stream._keys(each))]
    if taken := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(f"the name {taken[0]!r} is taken in the batch, so give the stream another")
    return streams


def check_audio(name: str, given: Any) -> Audio:
    if not isinstance(given, Audio | Mapping):
        raise TypeError(f"{name} must be an Audio, such as clipfeed.Audio(16_000), not {given!r}")
    return given if isinstance(given, Audio) else Audio(**given)


def parse_streams(flags: tuple[str, ...]) -> dict[str, Stream]:
    streams = {}
    for flag in flags:
        if not (parts := _FLAG.fullmatch(flag)):
            raise ValueError(f"{flag!r} names no source")
        streams[parts[1]] = Stream(parts[3], **dict(map(_parse_setting, parts[2].split(":")[1:])))
    return streams


def _parse_setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if name == "offsets":
        return name, list(map(float, value.split(",")))
    if value:
        return name, float(value) if re.fullmatch("[-+.0-9]+", value) else value
    if text[0].isdigit():
        return "size", tuple(map(int, text.split("x")))
    return (text, True) if text == "optional" else ("kind", text)


def parse_audio(flags: tuple[str, ...]) -> Audio:
    head, _, source = flags[-1].partition("=")
    rate, _, channels = head.partition("x")
    return Audio(int(rate), channels=int(channels or 1), source=source or None)
