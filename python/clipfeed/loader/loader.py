"""The loader's public face."""

import itertools
import os
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch

from clipfeed.arguments import check_choice, real_number, whole_number
from clipfeed.bucketing.collate import Batch, Sample
from clipfeed.errors import ClipfeedError
from clipfeed.index import build_index
from clipfeed.index.build import Sources
from clipfeed.index.index import Rejected
from clipfeed.index.samples import holds_latents, shapes
from clipfeed.loader.dataset import ClipDataset, Transform
from clipfeed.loader.prefetch import Prefetcher
from clipfeed.loader.ranks import Ranks
from clipfeed.loader.readers import new_reader
from clipfeed.loader.stats import LoaderStats, Tally
from clipfeed.plan.planner import Planner
from clipfeed.plan.position import describe, from_state, to_state
from clipfeed.plan.schedule import Pass, Schedule, Unit
from clipfeed.plan.settings import LastBatch, PerBucket, Settings, Start
from clipfeed.system import usable_cores
from clipfeed.video.clip import ClipFormat, Layout
from clipfeed.video.decoding import Decoder
from clipfeed.video.framing import Fit

OnError = Literal["replace", "raise"]


class VideoLoader:
    """Bucketed batches of clips, planned from an index so that only what trains is decoded.

    A batch is a dict of `video` [B,T,3,H,W], `text`, `key`, `frame_indices` [B,T], `repeat` [B] and the
    `columns` asked for. docs/loader.md and docs/distributed.md describe every option.

    Args:
        source: Anything that `build_index` takes, or an `Index`.
        sizes, frames: The buckets' (width, height) pairs and lengths; by default 256x256, and 1 or 17.
        fps: Resample to this rate by timestamp; by default frames are consecutive.
        batch_size: One number (by default 4), or one for each bucket.
        max_tokens: In place of `batch_size`: each batch holds as many clips as this pays for.
        token_strides: Frames, rows and columns for each token.
        attention_cost: A clip of n tokens costs `n * (1 + attention_cost * n)`.
        bucket_weights: Each epoch, draw each sample's bucket among those that it can fill.
        upscale: If false, a sample goes only to sizes that it can fill.
        start, clips_per_video: Where windows start, and how many each video gives in an epoch.
        last_batch: "keep" short batches, "pad" them with repeats, or "drop" them.
        sync_buckets: Give every rank the same bucket in a step.
        rank, world_size: By default torch.distributed's.
        replicas: So many neighbouring ranks get the same batches.
        transform: `transform(sample, generator)` returns the sample; it runs in the workers.
        num_workers: Decoding threads; by default one for each of this rank's cores, up to 16.
        prefetch_bytes: The most memory that batches read ahead may take.
        timeout: The most seconds to wait for a batch.
        on_error, max_failure_rate: Whether bad samples are replaced, and what share of them stops the run.
        fit, layout, dtype, decoder, device, strict: As in `read_clip`.
    """

    def __init__(
        self,
        source: Sources,
        *,
        sizes: Sequence[tuple[int, int]] | None = None,
        frames: int | Sequence[int] | None = None,
        fps: float | None = None,
        batch_size: int | PerBucket | None = None,
        max_tokens: int | None = None,
        token_strides: Sequence[int] | None = None,
        attention_cost: float = 0.0,
        bucket_weights: PerBucket | None = None,
        upscale: bool = True,
        start: Start = "random",
        clips_per_video: int = 1,
        random_crop: bool = False,
        random_flip: bool = False,
        shuffle: bool = True,
        seed: int = 0,
        last_batch: LastBatch = "keep",
        sync_buckets: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        replicas: int = 1,
        columns: Sequence[str] = (),
        transform: Transform | None = None,
        fit: Fit = "crop",
        layout: Layout = "TCHW",
        dtype: torch.dtype = torch.uint8,
        decoder: Decoder = "auto",
        device: str | torch.device = "cpu",
        strict: bool = False,
        num_workers: int | None = None,
        prefetch_bytes: int = 2 << 30,
        pin_memory: bool = False,
        timeout: float | None = 600,
        on_error: OnError = "replace",
        max_failure_rate: float = 0.1,
    ) -> None:
        settings = Settings(
            sizes, frames, fps, batch_size, max_tokens, token_strides, attention_cost, bucket_weights,
            upscale, start, clips_per_video, random_crop, random_flip, shuffle, seed, last_batch,
            sync_buckets,
        )  # fmt: skip
        form = ClipFormat.checked(layout, dtype, fit, decoder, device, strict)
        check_choice("on_error", on_error, OnError)
        self.num_workers = (
            _default_workers() if num_workers is None else whole_number("num_workers", num_workers, 0, 1024)
        )
        self._prefetch_bytes = whole_number("prefetch_bytes", prefetch_bytes, least=0, most=2**63)
        self._timeout = None if timeout is None else real_number("timeout", timeout)
        self._max_failure_rate = real_number("max_failure_rate", max_failure_rate, zero=True)
        self._ranks = Ranks(rank, world_size, replicas)

        self.index = build_index(source)
        reader = new_reader(self.index, settings, form, pin_memory)
        self._planner = Planner(shapes(self.index), settings, holds_latents(self.index))
        self._description = describe(self._planner, self.index.fingerprint, fit=fit)
        self._ranks.check_agreement(len(self.index), self._description)
        self._schedule = Schedule(self._planner, self._ranks.share)
        self._check_usable()

        self.buckets = list(self._planner.buckets)
        self.stats = LoaderStats(decoders=reader.decoders)
        #: With `batch_sampler` and `collate_fn`, the arguments that give torch's DataLoader the same plan.
        self.dataset = ClipDataset(reader, columns, transform, on_error == "replace")
        self.collate_fn: Callable[[Sequence[Sample]], Batch] = self.dataset.collate
        self.batch_sampler = _BatchSampler(self)

    def __iter__(self) -> Generator[Batch, None, None]:
        current = self._begin()
        tally = Tally(self.stats, self._max_failure_rate)
        prefetcher = Prefetcher(self.dataset, current, self.num_workers, self._prefetch_bytes, self._timeout)
        with closing(prefetcher.batches()) as batches:
            yield from self._schedule.hand_out(current, itertools.starmap(tally.count, batches))

    def __len__(self) -> int:
        """The steps of the whole epoch, which are the same on every rank."""
        return self._schedule.whole_epoch().steps

    @property
    def sampler(self) -> "VideoLoader":
        """Frameworks call `loader.sampler.set_epoch`."""
        return self

    @property
    def epoch(self) -> int:
        return self._schedule.position.epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. The current one keeps a restored position."""
        self._schedule.set_epoch(epoch)

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """The position after the batches handed out, or after the first `consumed` of the latest pass."""
        position = self._schedule.position if consumed is None else self._schedule.position_after(consumed)
        return to_state(position, self._description)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next pass go on from a stored position, on any number of ranks."""
        self._schedule.restore(from_state(state, self._description))

    @cached_property
    def left_out(self) -> list[Rejected]:
        """The samples that the index rejected or that fit no bucket, each with its reason."""
        return [*self.index.rejected, *self._unbucketed(self._planner.assign(0))]

    def _unbucketed(self, buckets: np.ndarray) -> Iterator[Rejected]:
        for sample in np.flatnonzero(buckets < 0):
            key = self.index[sample].key
            yield Rejected(key, f"{key}: {self._planner.why_left_out(int(sample), buckets[sample])}")

    def _check_usable(self) -> None:
        buckets = self._planner.assign(0)
        count = int((buckets < 0).sum())
        if count == len(self.index):
            reasons = itertools.chain(self._unbucketed(buckets), self.index.rejected)
            raise ClipfeedError(
                "no sample is usable" + "".join(f"\n  {r.reason}" for r in itertools.islice(reasons, 10))
            )
        if count:
            warnings.warn(
                f"{count:,} of {len(self.index):,} samples fit no bucket (see loader.left_out, or run "
                f"`clipfeed plan`). The first: {next(self._unbucketed(buckets)).reason}",
                stacklevel=3,
            )

    def _begin(self) -> Pass:
        self._ranks.check_agreement(len(self.index), self._description)
        self._ranks.warn_if_alone()
        return self._schedule.begin()


class _BatchSampler:
    """The loader's plan and position, for torch's DataLoader."""

    def __init__(self, loader: VideoLoader) -> None:
        self.sampler = loader  # where frameworks look for `set_epoch`

    def __iter__(self) -> Iterator[list[Unit]]:
        current = self.sampler._begin()
        yield from self.sampler._schedule.hand_out(current, map(current.batch, current.steps))

    def __len__(self) -> int:
        return len(self.sampler)

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    @property
    def drop_last(self) -> bool:
        """Only wrappers that deal batches among ranks ask, which would lose most of each rank's share."""
        if self.sampler._ranks.share()[1] > 1:
            raise ValueError(
                "this batch sampler is already this rank's share, and may not be sharded again: "
                "leave its DataLoader out of Accelerate's prepare(), or use the VideoLoader itself"
            )
        return False


def _default_workers() -> int:
    return min(16, max(1, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))))
