"""Clips and captions from WebDataset shards, with the interface of a `wids.ShardListDataset`."""

import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import torch

from clipfeed.arguments import check_choice
from clipfeed.compat.webvid.samples import (
    Transformation,
    caption_of,
    prepare,
    resolve_transformations,
    video_of,
)
from clipfeed.compat.webvid.shards import ShardEnded, ShardListings
from clipfeed.compat.webvid.starts import Reseeder, draw_start, let_generators_spawn
from clipfeed.compat.webvid.starts import select_video_extract as select_video_extract
from clipfeed.errors import ClipfeedError, VideoError, attempt, warn
from clipfeed.formats.wids import read_wids_index, resolve_shards
from clipfeed.media.clip import read_clip
from clipfeed.media.containers import open_video
from clipfeed.media.decoders.cpu import DecoderName
from clipfeed.storage import hosts
from clipfeed.storage.downloads import DownloadCache
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import ByteSource, Part

OnError = Literal["raise", "skip"]

_MOST_SKIPS = 1000  # in a row; beyond that the settings are at fault, not the samples


def my_collate_fn(batch: Sequence[Sequence[Any]]) -> tuple[torch.Tensor, list[Any]]:
    """Collates `WebVidDataset` items: the clips as one `[B, T, 3, H, W]` tensor, the captions as a list."""
    return torch.stack([item[0] for item in batch]), [item[1] for item in batch]


class WebVidDataset(torch.utils.data.Dataset[Any]):
    """Random clips and their captions from WebDataset shards.

    An item is a pair: a uint8 clip `[T, 3, H, W]` from a sample's video, and the unstripped text of its
    `.txt` member. Only the packets that the clip needs are read and decoded. The dataset works in forked and
    spawned DataLoader workers and with `wids.DistributedChunkedSampler`. It needs neither wids nor
    torchvision.

    Args:
        shards: A wids index, as a path, URL or open file, or a list of `{"url": ..., "nsamples": ...}`.
        cache_dir: Where to keep the listings of remote shards and any downloads. With None, clipfeed's cache
            folder is used.
        video_length: A clip has this many frames, plus `video_length_offset`.
        video_size: The size that frames are stretched to: one side or (height, width), divisible by 8.
        video_length_offset: Extra frames in each clip.
        val: Give the same clip every time. Otherwise starts are random and half of the clips are mirrored.
        seed: Seeds `generator`, which draws the starts. Mirroring uses torch's global generator.
        on_error: "skip" warns about a bad sample and takes the next good one. It gives up after 1,000 bad
            samples in a row or a whole pass, and never skips a `StorageError` or a failing device.
        decoder: As for `read_clip`.
        device: As for `read_clip`.
        strict: As for `read_clip`.
        base: What the shards' URLs are relative to. By default it is the index's "base", or else its folder.
        options: Replaces top-level fields of the index.
        transformations: Functions that are applied to a sample's dict of files before its video is read.
            "PIL" and "numpy" decode `.txt`, `.text`, `.cls` and `.json` members. Nothing is unpickled.
        cache_size: The most bytes that downloads may take. By default it is `CLIPFEED_CACHE_SIZE`.
        lru_size: How many shards' listings each process keeps in memory.
        dataset_name: Ignored; accepted because wids has it.
        localname: Ignored; accepted because wids has it.
        keep: Ignored; accepted because wids has it.

    Attributes:
        transform: Assign a function to replace the window, resize and mirror. It receives the whole video at
            full size, so every frame is then decoded.
        generator: The `torch.Generator` that draws the starts.
        shards: Each shard's entry, with its URL resolved.
        lengths: The number of samples in each shard. `cum_lengths` and `total_length` are their sums.
    """

    def __init__(
        self,
        shards: str | os.PathLike[str] | IO[Any] | Sequence[Mapping[str, Any]],
        cache_dir: str | os.PathLike[str] | None,
        video_length: int = 16,
        video_size: int | Sequence[int] = 256,
        video_length_offset: int = 1,
        val: bool = False,
        seed: int = 42,
        *,
        on_error: OnError = "raise",
        decoder: DecoderName = "auto",
        device: str | torch.device = "cpu",
        strict: bool = False,
        base: str | os.PathLike[str] | None = None,
        options: Mapping[str, Any] | None = None,
        transformations: Transformation | list[Transformation] = "PIL",
        cache_size: int | None = None,
        lru_size: int = 64,
        dataset_name: str | None = None,
        localname: object = None,
        keep: bool = True,
    ) -> None:
        sides: Any = (video_size, video_size) if np.ndim(video_size) == 0 else video_size
        if len(sides) != 2 or any(side <= 0 or side % 8 for side in sides):
            raise ValueError(
                f"video_size must be divisible by 8: one side or (height, width), not {video_size}"
            )
        if video_length + video_length_offset < 1:
            raise ValueError("video_length + video_length_offset must be at least 1")
        check_choice("on_error", on_error, OnError)
        check_choice("decoder", decoder, DecoderName)

        hosts.name(shards, base)
        if isinstance(shards, str | os.PathLike) or hasattr(shards, "read"):
            self.shards = read_wids_index(shards, base, options)  # type: ignore[arg-type]
        else:
            self.shards = resolve_shards(list(shards), os.fspath(base or ""), "shards")
            hosts.name(*(shard["url"] for shard in self.shards))
        self._hosts = hosts.named()
        self.lengths = [shard["nsamples"] for shard in self.shards]
        self.cum_lengths = np.array(list(accumulate(self.lengths)))
        self.total_length: int = sum(self.lengths)
        self.cache_dir, self.dataset_name, self.val = cache_dir, dataset_name, val

        if cache_dir is not None:  # scripts delete it when they end
            with suppress(OSError):
                Path(cache_dir).expanduser().mkdir(parents=True, exist_ok=True)

        self.generator = torch.Generator().manual_seed(seed)
        self.generator_init_state = self.generator.get_state()
        self.video_size = sides
        height, width = map(int, sides)
        self._clip = _RandomClip(video_length + video_length_offset, height, width, not val, self.generator)
        self.transform: Callable[[torch.Tensor], Any] = self._clip
        self._before = resolve_transformations(transformations)
        self._after: list[Callable[[Any], Any]] = []
        self._on_error = on_error
        self._decoding: dict[str, Any] = {
            "decoder": decoder,
            "device": device,
            "strict": strict,
            "as_coded": True,
        }
        self._reseeder = Reseeder()
        let_generators_spawn()
        self._downloads = DownloadCache(cache_dir, cache_size)
        self._listings = ShardListings(max(lru_size, 1), self._downloads)

    def add_transform(self, transform: Callable[[Any], Any]) -> "WebVidDataset":
        """Pass each `(clip, caption)` through `transform`, after those added before."""
        self._after.append(transform)
        return self

    def get_stats(self) -> tuple[int, int]:
        """How often this process needed a shard's listing, and how often that was not in memory."""
        return self._listings.accesses, self._listings.misses

    def close(self) -> None:
        """Forget the shards' listings."""
        self._listings.clear()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        hosts.name(*self._hosts)

    def __len__(self) -> int:
        return self.total_length

    def __getitem__(self, index: int) -> Any:
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} samples")
        item = self._next_good(index % len(self))
        for transform in self._after:
            item = transform(item)
        return item

    def _next_good(self, first: int) -> tuple[Any, Any]:
        position = first
        tries = 0
        while True:
            index = position % len(self)
            number = int(np.searchsorted(self.cum_lengths, index, side="right"))
            left = int(self.cum_lengths[number]) - index
            loaded = attempt(self._load, index, self.shards[number], self.lengths[number] - left)
            if not isinstance(loaded, ClipfeedError):
                return loaded
            error, tries = loaded, tries + 1
            if self._on_error == "raise":
                raise error
            position += left if isinstance(error, ShardEnded) else 1
            if position - first >= len(self) or tries >= _MOST_SKIPS:
                raise VideoError(f"found no good sample in {tries} tries; the last: {error}") from error
            warn(f"skipped {error}")

    def _load(self, index: int, shard: Mapping[str, Any], inner: int) -> tuple[Any, Any]:
        with open_source(shard["url"], self._downloads) as source:
            key, members = self._listings.get(source, shard["nsamples"]).sample(inner)
            files = {
                extension: Part(source, offset, size, f"{source.name}: {name}")
                for extension, (name, offset, size) in members.items()
            }
            place = {"__key__": key, "__index__": index, "__shard__": shard["url"], "__shardindex__": inner}
            sample = prepare(files, {**place, "__dataset__": shard.get("dataset")}, self._before)
            name = f"{source.name}: {key}"
            video, caption = video_of(sample, name), caption_of(sample, name)
            return self._frames(video), caption

    def _frames(self, source: ByteSource) -> Any:
        if self.val:
            self.generator.set_state(self.generator_init_state)
        else:
            self._reseeder.claim(self.generator)
        clip = self._clip
        with open_video(source) as video:
            if video.info.truncated:
                raise VideoError(f"{source.name}: the video is truncated")
            if self.transform is not clip:
                frames = read_clip(video, range(video.info.num_frames), **self._decoding)
                with _naming(source.name):
                    return self.transform(frames)
            with _naming(source.name):
                start, flip = clip.draw(video.info.num_frames, self.generator)
            window = range(start, start + clip.length)
            how = {"width": clip.width, "height": clip.height, **self._decoding}
            return read_clip(video, window, fit="stretch", flip=flip, **how)


class _RandomClip:
    """The default `transform`. The dataset only calls `draw`, unless a user's transform wraps this one."""

    def __init__(self, length: int, height: int, width: int, flips: bool, generator: torch.Generator) -> None:
        self.length, self.height, self.width = length, height, width
        self._flips, self._generator = flips, generator

    def draw(self, frames: int, generator: torch.Generator) -> tuple[int, bool]:
        return draw_start(frames, self.length, generator), self._flips and bool(torch.rand(1) < 0.5)

    def __call__(self, video: torch.Tensor) -> torch.Tensor:
        start, flip = self.draw(len(video), self._generator)
        window = video[start : start + self.length].float()
        clip = torch.nn.functional.interpolate(
            window, (self.height, self.width), mode="bilinear", antialias=True
        )
        clip = (clip if video.is_floating_point() else clip.round()).to(video.dtype)
        return clip.flip(-1) if flip else clip


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except VideoError as error:
        raise VideoError(f"{name}: {error}") from None
