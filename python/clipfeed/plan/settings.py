"""Every setting that decides which clips an epoch holds, and in what order."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from clipfeed.arguments import check_choice, frame_size, real_number, whole_number

Start = Literal["random", "head", "center", "keyframe"]
LastBatch = Literal["keep", "pad", "drop"]
#: One value for each bucket: in the buckets' order, or by bucket, by (width, height) or by length.
PerBucket = Sequence[Any] | NDArray[Any] | Mapping[Any, Any]


class Bucket(NamedTuple):
    width: int
    height: int
    frames: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}x{self.frames}"


@dataclass
class Settings:
    """See `VideoLoader` for each field. Construction checks them and gives each one form."""

    sizes: Sequence[tuple[int, int]] | None = None
    frames: Any = None
    fps: float | None = None
    batch_size: int | PerBucket | None = None
    max_tokens: int | None = None
    token_strides: Sequence[int] | None = None
    attention_cost: float = 0.0
    bucket_weights: PerBucket | None = None
    upscale: bool = True
    start: Start = "random"
    clips_per_video: int = 1
    random_crop: bool = False
    random_flip: bool = False
    shuffle: bool = True
    seed: int = 0
    last_batch: LastBatch = "keep"
    sync_buckets: bool = False

    def __post_init__(self) -> None:
        check_choice("start", self.start, Start)
        check_choice("last_batch", self.last_batch, LastBatch)
        if self.sizes is not None:
            self.sizes = _sizes(self.sizes)
        if self.frames is not None:
            lengths = self.frames if isinstance(self.frames, Iterable) else [self.frames]
            self.frames = sorted({whole_number("each of frames", length) for length in lengths})
            if not self.frames:
                raise ValueError("frames is empty")
        if self.fps is not None:
            self.fps = real_number("fps", self.fps)
        if self.max_tokens is not None:
            if self.batch_size is not None:
                raise ValueError("give batch_size or max_tokens, not both")
            self.max_tokens = whole_number("max_tokens", self.max_tokens)
        if self.token_strides is not None:
            if not isinstance(self.token_strides, Sized) or len(self.token_strides) != 3:
                raise ValueError("token_strides must give three numbers: time, height and width")
            self.token_strides = [
                whole_number("each of token_strides", stride) for stride in self.token_strides
            ]
        self.attention_cost = real_number("attention_cost", self.attention_cost, zero=True)
        self.clips_per_video = whole_number("clips_per_video", self.clips_per_video, most=1024)
        self.seed = whole_number("seed", self.seed, least=-(2**63), most=2**64 - 1) % 2**64
        for flag in ("upscale", "random_crop", "random_flip", "shuffle", "sync_buckets"):
            setattr(self, flag, bool(getattr(self, flag)))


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


def _sizes(sizes: Any) -> list[tuple[int, int]]:
    try:
        checked = list(dict.fromkeys(frame_size(*size) for size in sizes))
    except TypeError:
        checked = []
    if not checked:
        raise ValueError(f"sizes must be a list of (width, height) pairs, not {sizes!r}")
    return checked
