"""Iterators that regroup a DataLoader's samples, so that the videos of each batch have one shape."""

import random
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from torch.utils.data import DataLoader

from clipfeed._native import buckets
from clipfeed.collate import CONCATENATE, STACK, Batch, Sample, gather_embeddings
from clipfeed.compat.drops import BucketStats, Drops
from clipfeed.errors import ClipfeedError

_Self = TypeVar("_Self")


class _BucketIterator:
    """Feeds the native queue from a DataLoader, epoch after epoch, and collates what comes out."""

    def __init__(
        self,
        dataloader: DataLoader[Any],
        *,
        keys: Iterable[int | tuple[int, int]],
        axes: Sequence[int],
        wanted: str,
        collator: buckets.Collator,
        is_infinite: bool,
        epoch: int,
        seed: int | None,
        drop_last: bool,
    ) -> None:
        if dataloader.batch_size is None or dataloader.batch_size < 1:
            raise ValueError(f"the DataLoader needs a batch_size of at least 1, not {dataloader.batch_size}")
        self.is_infinite = is_infinite
        self.sampler = getattr(dataloader, "sampler", None)
        self._dataloader = dataloader
        self._drops = Drops(type(self).__name__, wanted)
        generator = random if seed is None else random.Random(seed)
        self._keys = list(dict.fromkeys(keys))
        extents = [key if isinstance(key, tuple) else (key,) for key in self._keys]
        self._queue = buckets.Queue(
            extents, axes, dataloader.batch_size, generator, collator, self._drops.record
        )
        self._next_batch = self._queue.next_batch  # Looked up once, which matters for tiny samples.
        self._drop_last = drop_last
        self._epoch = epoch
        self._start_pass()

    @property
    def batch_size(self) -> int:
        return self._queue.batch_size

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self._queue.batch_size = size

    @property
    def buckets(self) -> dict[Any, list[Sample]]:
        """A snapshot of the samples that wait in each bucket, oldest first."""
        return dict(zip(self._keys, self._queue.contents(), strict=True))

    @property
    def stats(self) -> BucketStats:
        """How many samples have been `accepted`, are still `waiting`, and were `dropped`.

        `dropped` is a dict by reason: `not_a_dict` (often from the default collate function), `no_video`, or
        `no_bucket` for a shape that fits no bucket.
        """
        return BucketStats(self._queue.accepted, self._queue.waiting, dict(self._drops.counts))

    def get_available_batch(self) -> list[Sample] | None:
        """Removes and returns the uncollated samples of one batch, or None if no bucket is full."""
        return self._queue.take()

    def __iter__(self: _Self) -> _Self:
        return self

    def __len__(self) -> int:
        """The number of batches in one pass of the inner loader."""
        return len(self.iterator)

    def __next__(self) -> Batch:
        while (batch := self._next_batch(self.iterator)) is None:
            self._raise_if_nothing_accepted()
            if self.is_infinite:
                self._start_next_epoch()
            elif not self._drop_last and (leftovers := self._queue.next_leftovers()):
                return leftovers
            else:
                raise StopIteration
        return batch

    def _start_pass(self) -> None:
        self.iterator = iter(self._dataloader)
        self._accepted_before_pass = self._queue.accepted
        self._drops.start_pass()

    def _start_next_epoch(self) -> None:
        self._epoch += 1
        if set_epoch := getattr(getattr(self._dataloader, "sampler", None), "set_epoch", None):
            set_epoch(self._epoch)
        self._start_pass()

    def _raise_if_nothing_accepted(self) -> None:
        if self._queue.accepted > self._accepted_before_pass:
            return
        seen = self._drops.describe_pass()
        if seen or self.is_infinite:
            raise ClipfeedError(
                f"{type(self).__name__} accepted nothing in a whole pass over its DataLoader: "
                + (seen or "it is empty (a DataLoader with drop_last needs at least batch_size samples)")
            )


class Bucketeer(_BucketIterator):
    """Regroups a DataLoader's samples so that all the videos in a batch have the same width and height.

    A batch is a dict. Tensors are stacked, with mixed dtypes promoted as torch does, and other values become
    lists. The tensors are new, so you may edit them in place. They are pinned if the first sample's are.
    Those of 256 KiB or more come from a pool, which reuses memory once nothing refers to it and keeps at most
    1 GiB idle.

    Args:
        dataloader: Must yield lists of dicts, so give it `collate_fn=list`. Its `batch_size` is also the size
            of the regrouped batches.
        sizes: The (width, height) of each bucket. A sample's `video` has the shape `[..., H, W]`.
        is_infinite: Restart the DataLoader whenever it ends. Samples that are still waiting carry over.
        epoch: The first epoch's number. Each restart calls the sampler's `set_epoch` with the next number.
        seed: Choose among full buckets with a private generator, so that ranks that see the same shapes
            choose the same buckets. By default each batch makes one call of the global `random.choice`.
        drop_last: If false, a finite run ends by yielding its leftover samples as smaller batches.
    """

    def __init__(
        self,
        dataloader: DataLoader[Any],
        sizes: Sequence[Sequence[int]] = [(256, 256), (192, 384), (192, 320), (384, 192), (320, 192)],
        is_infinite: bool = True,
        epoch: int = 0,
        *,
        seed: int | None = None,
        drop_last: bool = True,
    ) -> None:
        try:
            keys = [(int(width), int(height)) for width, height in sizes]
        except (TypeError, ValueError):
            raise ValueError(f"sizes must hold (width, height) pairs, not {sizes!r}") from None
        if not keys:
            raise ValueError("sizes must hold at least one (width, height) pair")
        self.sizes = sizes
        super().__init__(
            dataloader,
            keys=keys,
            axes=(-1, -2),
            wanted=f"shapes end in height, width; the sizes, as (width, height), are {reprlib.repr(keys)}",
            collator=STACK,
            is_infinite=is_infinite,
            epoch=epoch,
            seed=seed,
            drop_last=drop_last,
        )


class TemporalLengthBucketeer(_BucketIterator):
    """Regroups latents of shape `[1, C, T, H, W]` so that all those in a batch have the same T.

    There is a bucket for each T from 1 to `max_frames`, and tensors are concatenated along their first axis.
    If the samples have `prompt_embed`, `prompt_attention_mask` and `pooled_prompt_embed`, then
    `batch["text"]` is a dict of `prompt_embeds`, `prompt_attention_mask` and `pooled_prompt_embeds`.
    Everything else is as for `Bucketeer`.
    """

    def __init__(
        self,
        dataloader: DataLoader[Any],
        max_frames: int = 16,
        epoch: int = 0,
        *,
        is_infinite: bool = True,
        seed: int | None = None,
        drop_last: bool = True,
    ) -> None:
        if max_frames < 1:
            raise ValueError(f"max_frames must be at least 1, not {max_frames}")
        super().__init__(
            dataloader,
            keys=range(1, max_frames + 1),
            axes=(2,),
            wanted=f"a latent is [1, C, T, H, W] with T from 1 to max_frames={max_frames}",
            collator=CONCATENATE,
            is_infinite=is_infinite,
            epoch=epoch,
            seed=seed,
            drop_last=drop_last,
        )

    def __next__(self) -> Batch:
        return gather_embeddings(super().__next__())
