"""The options that decide which clips an epoch holds, and in what order. A stored state records them."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

from numpy.typing import NDArray

from clipfeed.arguments import frame_size, real_number, whole_number
from clipfeed.media.framing import Fit
from clipfeed.options import Options, option

#: One value for each bucket: in the buckets' order, or by bucket, by (width, height) or by length.
PerBucket = Sequence[Any] | NDArray[Any] | Mapping[Any, Any]
Plan = TypeVar("Plan", bound="PlanOptions")
_MOST_LENGTHS = 1 << 16
_ALL_WINDOWS = ("tile", "every")


class Bucket(NamedTuple):
    width: int
    height: int
    frames: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}x{self.frames}"


def _sizes(name: str, sizes: Any) -> list[tuple[int, int]]:
    try:
        checked = list(dict.fromkeys(frame_size(*size) for size in sizes))
    except TypeError:
        checked = []
    if not checked:
        raise ValueError(f"{name} must be a list of (width, height) pairs, not {sizes!r}")
    return checked


def _lengths(name: str, given: Any) -> list[int]:
    lengths = list(islice(given, _MOST_LENGTHS + 1)) if isinstance(given, Iterable) else [given]
    if not lengths:
        raise ValueError(f"{name} is empty")
    if len(lengths) > _MOST_LENGTHS:
        raise ValueError(f"{name} is past the limit of {_MOST_LENGTHS} lengths")
    return sorted({whole_number(f"each of {name}", length) for length in lengths})


def _strides(name: str, strides: Any) -> list[int]:
    if not isinstance(strides, Sized) or not isinstance(strides, Iterable) or len(strides) != 3:
        raise ValueError(f"{name} must give three numbers: time, height and width")
    return [whole_number(f"each of {name}", stride) for stride in strides]


def random_seed(name: str, seed: int) -> int:
    return whole_number(name, seed, least=-(2**63), most=2**64 - 1) % 2**64


def _share(name: str, value: float) -> float:
    if real_number(name, value, zero=True) > 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value!r}")
    return float(value)


def _crop_scale(name: str, given: Any) -> tuple[float, float]:
    shares = [_share(f"each of {name}", x) for x in given] if isinstance(given, Iterable) else []
    if len(shares) != 2 or not 0.01 <= shares[0] <= shares[1]:
        raise ValueError(f"{name} must be (low, high) with 0.01 <= low <= high <= 1, not {given!r}")
    return shares[0], shares[1]


def _crop_ratio(name: str, given: Any) -> tuple[float, float]:
    ratios = [real_number(f"each of {name}", x) for x in given] if isinstance(given, Iterable) else []
    if len(ratios) != 2 or not 0.1 <= ratios[0] <= ratios[1] <= 10:
        raise ValueError(f"{name} must be (low, high) with 0.1 <= low <= high <= 10, not {given!r}")
    return ratios[0], ratios[1]


def _views(name: str, given: Any) -> tuple[int, int]:
    if not isinstance(given, Sequence) or len(given) != 2:
        raise ValueError(f"{name} must be (windows, crops), such as (4, 3), not {given!r}")
    windows, crops = (whole_number(f"each of {name}", count, most=256) for count in given)
    return windows, crops


def _column(name: str, given: Any) -> str:
    if not isinstance(given, str) or not given:
        raise ValueError(f"{name} must name a column, not {given!r}")
    return given


def _text(name: str, given: Any) -> str:
    if not isinstance(given, str):
        raise ValueError(f"{name} must be text, not {given!r}")
    return given


def _extra_tokens(name: str, given: Any) -> int | str:
    return _column(name, given) if isinstance(given, str) else whole_number(name, given, least=0)


@dataclass(kw_only=True)
class BucketOptions(Options):
    title = "Buckets and batch sizes"

    sizes: Sequence[tuple[int, int]] | None = option(
        None, "The buckets' widths and heights; by default 256x256.", _sizes, example="640x384,512x512"
    )
    max_pixels: int | None = option(
        None,
        "In place of `sizes`: each sample keeps its aspect, and is scaled down to this area if it is larger.",
        whole_number,
    )
    frames: Any = option(
        None, "The buckets' lengths, or one length; by default 1 and 17.", _lengths, example="1,17,33"
    )
    upscale: bool = option(True, "If off, a sample goes only to sizes that it can fill.")
    bucket_weights: PerBucket | None = option(
        None, "Draw each sample's bucket anew in each epoch, by these weights.", example="1,0.5"
    )
    batch_size: int | PerBucket | None = option(
        None, "One number, or one for each bucket; by default 4.", example="4"
    )
    max_tokens: int | None = option(None, "What a batch may cost, in place of a batch size.", whole_number)
    token_strides: Sequence[int] | None = option(
        None,
        "Frames, rows and columns for each token; by default a usual VAE's.",
        _strides,
        example="4,16,16",
    )
    attention_cost: float = option(0.0, "The quadratic part of the cost.", partial(real_number, zero=True))
    extra_tokens: int | str = option(
        0,
        "A number or a column of tokens that each clip adds, such as its text's.",
        _extra_tokens,
        parse=lambda flags: int(flags[-1]) if flags[-1].isdigit() else flags[-1],
        form="NUMBER|COLUMN",
    )
    pack_multiple: int = option(
        1, "In a pack, round each clip's tokens up to a multiple of this.", whole_number
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_pixels and self.sizes:
            raise ValueError("give sizes or max_pixels, not both")
        if self.max_tokens is not None and self.batch_size is not None:
            raise ValueError("give batch_size or max_tokens, not both")


@dataclass(kw_only=True)
class WindowOptions(Options):
    title = "Windows and crops"

    fps: float | None = option(None, "Resample to this rate; otherwise frames are consecutive.", real_number)
    stride: int = option(1, "Take every k-th frame, in place of `fps`.", partial(whole_number, most=1 << 16))
    sampling: Literal["window", "even"] = option(
        "window",
        "With `even`, a clip has one frame from each of as many equal parts of the whole video. "
        "`fps` then chooses its length.",
    )
    start: Literal["random", "head", "center", "keyframe", "tile", "every", None] = option(
        None,
        "Where windows start; by default at random, and in latents at their head. "
        "With `tile`, an epoch has every back-to-back window of each video. "
        "With `every`, it has each possible start.",
    )
    hop: int = option(
        1, "With `start='every'`, take every k-th start.", partial(whole_number, most=2**31 - 1)
    )
    clips_per_video: int = option(1, "Windows from each video in an epoch.", partial(whole_number, most=1024))
    views: tuple[int, int] | None = option(
        None,
        "For evaluation, `(t, s)`: t windows from the first start to the last, "
        "each with s crops along the long side.",
        _views,
        example="4,3",
    )
    short: Literal["skip", "repeat"] = option(
        "skip", "Leave out a video that is too short for every length, or repeat its last frame."
    )
    crop: str | None = option(
        None, "A column with the box to keep of each picture: left, top, width and height.", _column
    )
    fit: Fit = option("crop", "Scale to cover the bucket and crop, or stretch.")
    random_crop: bool = option(False, "Crop at a random place, not the centre.")
    crop_scale: tuple[float, float] | None = option(
        None,
        "With `random_crop`, the least and the most of the crop's area, as shares of the largest that fits.",
        _crop_scale,
        example="0.5,1.0",
    )
    crop_ratio: tuple[float, float] | None = option(
        None,
        "With `crop_scale`, the least and the most of the crop's aspect ratio, over the bucket's.",
        _crop_ratio,
        example="0.75,1.33",
    )
    random_flip: bool = option(False, "Mirror half of the clips.")
    caption_dropout: float = option(0.0, "The share of windows whose caption is empty.", _share)
    caption_prefix: str = option("", "Put before each caption that is not dropped.", _text)


@dataclass(kw_only=True)
class PlanOptions(WindowOptions, BucketOptions):
    title = "Order"

    shuffle: bool = option(True, "If off, every epoch has one order: the index's, within a bucket.")
    seed: int = option(0, "Seeds every draw. No global generator is used.", random_seed)
    last_batch: Literal["keep", "pad", "drop"] = option("keep", "What becomes of short batches.")
    sync_buckets: bool = option(False, "Give every rank the same bucket in a step.")
    pack: bool = option(
        False, "Fill `max_tokens` with clips of any shapes and datasets.", group=BucketOptions.title
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        even = self.sampling == "even"
        conflicts = {
            "give fps or stride, not both": self.fps and self.stride > 1,
            "sampling='even' spans the whole video, so leave out stride": even and self.stride > 1,
            "sampling='even' repeats frames by itself, so leave out short": even and self.short == "repeat",
            "with sampling='even', start is 'head', 'center' or 'random'": even
            and self.start in ("keyframe", "tile", "every"),
            f"start={self.start!r} takes every window, so leave out clips_per_video": self.takes_all_windows
            and self.clips_per_video > 1,
            "hop needs start='every'": self.hop > 1 and self.start != "every",
            "crop_scale needs random_crop=True and fit='crop'": self.crop_scale
            and not (self.random_crop and self.fit == "crop"),
            "crop_ratio needs crop_scale": self.crop_ratio and not self.crop_scale,
        }
        for message, holds in (conflicts | self._pack_conflicts() | self._view_conflicts()).items():
            if holds:
                raise ValueError(message)

    def _pack_conflicts(self) -> dict[str, Any]:
        if not self.pack:
            return {
                "pack_multiple needs pack=True": self.pack_multiple > 1,
                "a column as extra_tokens needs pack=True": isinstance(self.extra_tokens, str),
                "extra_tokens needs max_tokens": self.extra_tokens and not self.max_tokens,
            }
        return {
            "pack=True needs max_tokens, in place of batch_size": not self.max_tokens,
            "with pack=True a batch has no one bucket, so leave out sync_buckets": self.sync_buckets,
            "with pack=True a batch has no fixed size, so last_batch cannot be 'pad'": self.last_batch
            == "pad",
        }

    def _view_conflicts(self) -> dict[str, Any]:
        if not self.views:
            return {}
        rivals = {
            "start": self.start not in (None, "center"),
            "clips_per_video": self.clips_per_video > 1,
            "random_crop": self.random_crop,
            "random_flip": self.random_flip,
            "fit='stretch'": self.fit == "stretch" and self.views[1] > 1,
            "pack": self.pack,
        }
        return {f"views fixes a stack of windows and crops, so leave out {x}": y for x, y in rivals.items()}

    @property
    def view_count(self) -> int:
        return self.views[0] * self.views[1] if self.views else 1

    @property
    def takes_all_windows(self) -> bool:
        """Whether a sample's length says how many windows a visit has."""
        return self.start in _ALL_WINDOWS

    def overridden(self: Plan, overrides: Mapping[str, Any]) -> Plan:
        return replace(self, **self.displaced(overrides) | dict(overrides)) if overrides else self

    @staticmethod
    def displaced(overrides: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults of the options that these overrides stand in place of."""
        even = overrides.get("sampling") == "even"
        rivals = [
            ("max_tokens", None, overrides.get("batch_size") is not None),
            ("batch_size", None, overrides.get("max_tokens")),
            ("sizes", None, overrides.get("max_pixels")),
            ("max_pixels", None, overrides.get("sizes") is not None),
            ("stride", 1, overrides.get("fps") or even),
            ("fps", None, "stride" in overrides or even),
            ("clips_per_video", 1, overrides.get("start") in _ALL_WINDOWS),
            ("hop", 1, overrides.get("start", "every") != "every"),
            ("crop_scale", None, not overrides.get("random_crop", True)),
            (
                "crop_ratio",
                None,
                not (overrides.get("random_crop", True) and overrides.get("crop_scale", True)),
            ),
        ]
        return {name: default for name, default, is_displaced in rivals if is_displaced}


def per_bucket(
    name: str, values: PerBucket, buckets: Sequence[Bucket], missing: float | None = None
) -> list[Any]:
    """One value for each bucket. The most specific key of a mapping wins."""
    if not isinstance(values, Sized):
        raise ValueError(f"{name} must be a list or a dict with a value for each bucket, not {values!r}")
    if not isinstance(values, Mapping):
        if len(values) != len(buckets):
            raise ValueError(
                f"{name} has {len(values)} values for the buckets {', '.join(map(str, buckets))}"
            )
        return list(values)
    keys = [(bucket, bucket[:2], bucket.frames) for bucket in buckets]
    if unknown := set(values).difference(*keys):
        raise ValueError(
            f"{name} names {unknown.pop()!r}, which is no (width, height, frames), size or length in use"
        )
    found = [next((values[key] for key in names if key in values), missing) for names in keys]
    if None in found:
        raise ValueError(f"{name} has no value for the bucket {tuple(buckets[found.index(None)])}")
    return found
