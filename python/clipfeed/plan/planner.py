"""From the shapes of one dataset's samples, and its options, to buckets and batch sizes."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import plan
from clipfeed.arguments import real_number, whole_number
from clipfeed.errors import warn
from clipfeed.plan.options import Bucket, PlanOptions, per_bucket
from clipfeed.plan.starts import Starts, Timed
from clipfeed.plan.windows import frames_at_rate

_DEFAULT_SIZES = [(256, 256)]
_DEFAULT_FRAMES = [1, 17]
_DEFAULT_BATCH_SIZE = 4
_PIXEL_STRIDES = (4, 16, 16)  # a 4x8x8 VAE, then 1x2x2 patches
_LATENT_STRIDES = (1, 2, 2)
_ORDERS: dict[str | None, plan.Order] = {"tile": plan.Order.tiles, "every": plan.Order.singly}
_TILED_FRAMES = 2048  # in a run of tiles: enough to outweigh the frames that lead up to its first


class Planner:
    def __init__(
        self,
        shapes: Mapping[str, NDArray[Any]],
        options: PlanOptions,
        resizes: bool = True,
        timed: Iterable[Timed] = (),
    ) -> None:
        """Unless the samples can be resized, as latents cannot, their own sizes are the buckets'.

        For the `timed` samples, the frames' times count in place of the shapes' mean frame rate.
        """
        self.shapes, self.options, self.resizes = shapes, options, resizes
        #: How many frames each sample can give.
        self.capacity = self._capacity()
        self.starts = Starts(timed, options.frames or _DEFAULT_FRAMES, options)
        self.capacity[self.starts.samples] = self.starts.capacity
        #: The samples' buckets in one epoch after another, unless each epoch draws its own.
        self.turns: list[NDArray[np.int32]] = []
        self.weights: list[float] = []
        if not resizes:
            self.buckets, assigned = self._latent_buckets()
            self.turns = [assigned]
        else:
            self._sizes, self._lengths = options.sizes or _DEFAULT_SIZES, options.frames or _DEFAULT_FRAMES
            self.buckets = [Bucket(*size, length) for size in self._sizes for length in self._lengths]
            if options.bucket_weights is None:
                self.turns = [self.assign(0)]
            else:
                weights = per_bucket("bucket_weights", options.bucket_weights, self.buckets, missing=0)
                self.weights = [
                    real_number("each of bucket_weights", weight, zero=True) for weight in weights
                ]
                if not any(self.weights):
                    raise ValueError("bucket_weights gives no bucket a weight")
        strides = options.token_strides or (_PIXEL_STRIDES if resizes else _LATENT_STRIDES)
        self.tokens = [
            math.prod(-(-extent // stride) for extent, stride in zip(bucket[::-1], strides, strict=True))
            for bucket in self.buckets
        ]
        #: Of one clip in each bucket.
        self.costs = [count * (1 + options.attention_cost * count) for count in self.tokens]
        self.batch_sizes = self._batch_sizes()
        self.order = _ORDERS.get(options.start, plan.Order.visits)
        #: For each bucket, the most windows that one pass of a decoder serves.
        self.windows = [
            min(max(4, _TILED_FRAMES // bucket.frames), 64)
            if options.start == "tile"
            else options.clips_per_video
            for bucket in self.buckets
        ]

    def assign(self, epoch: int) -> NDArray[np.int32]:
        """Each sample's bucket, or `TOO_SHORT` or `TOO_SMALL`, which are the same in every epoch."""
        if self.turns:
            return self.turns[epoch % len(self.turns)]
        return self._draw(self.weights, epoch)

    def possible(self) -> Iterator[NDArray[np.int32]]:
        """Assignments that give each sample every size that any epoch may, once. The rest are negative."""
        if self.turns:
            yield from self.turns
            return
        is_weighted, lengths = np.array(self.weights) > 0, len(self._lengths)
        for size in range(len(self._sizes)):
            # The same buckets stay open, but one of this size is drawn wherever there is one.
            favoured = np.where(np.arange(len(self.buckets)) // lengths == size, 1, 1e-30)
            assigned = self._draw((favoured * is_weighted).tolist(), 0)
            yield np.where(assigned // lengths == size, assigned, -1)

    def taking_turns(self, turns: Sequence[NDArray[np.int32]]) -> "Planner":
        other = copy.copy(self)
        other.turns = list(turns)
        return other

    def tiles(self, assigned: NDArray[np.int32]) -> NDArray[np.int32] | None:
        """Each sample's number of windows, back to back or overlapping, if they all train."""
        if not self.options.takes_all_windows:
            return None
        lengths = np.array([bucket.frames for bucket in self.buckets], np.int32)[assigned.clip(0)]
        if self.options.start == "tile":
            counts = self.capacity // lengths
        else:
            counts = self.starts.taken(self.shapes["num_frames"], lengths)
        return np.where(assigned < 0, 0, counts).astype(np.int32)

    def clips_per_visit(self) -> float:
        """On average, in the first epoch."""
        tiles = self.tiles(assigned := self.assign(0))
        return self.options.clips_per_video if tiles is None else float(tiles[assigned >= 0].mean())

    def left_out(self) -> Iterator[tuple[int, str]]:
        """The samples that fit no bucket, and why."""
        assigned, options = self.assign(0), self.options
        width, height = self.shapes["width"], self.shapes["height"]
        rate = (
            f" at {options.fps:g} fps"
            if options.fps
            else (f" at stride {options.stride}" if options.stride > 1 else "")
        )
        for i in map(int, np.flatnonzero(assigned < 0)):
            if assigned[i] == plan.TOO_SMALL:
                yield i, f"at {width[i]}x{height[i]} it is smaller than every bucket, and upscale is off"
            else:
                yield i, f"with {self.capacity[i]} frame(s){rate} it is shorter than every bucket"

    def _draw(self, weights: Sequence[float], epoch: int) -> NDArray[np.int32]:
        shapes, options = self.shapes, self.options
        return plan.assign_buckets(
            shapes["width"], shapes["height"], self.capacity, shapes["aspect"],
            self._sizes, self._lengths, weights, options.upscale, options.seed, epoch,
        )  # fmt: skip

    def _capacity(self) -> NDArray[np.int32]:
        frames: NDArray[np.int32] = self.shapes["num_frames"]
        options = self.options
        if options.fps:
            return frames_at_rate(frames, self.shapes["duration"], options.fps)
        if options.sampling == "even":  # it repeats frames, to fill the shortest bucket of its kind
            lengths = options.frames or _DEFAULT_FRAMES
            moving = next((length for length in lengths if length > 1), 1)
            return np.maximum(frames, np.where(frames > 1, moving, lengths[0])).astype(np.int32)
        return -(-frames // options.stride)

    def _latent_buckets(self) -> tuple[list[Bucket], NDArray[np.int32]]:
        """Latents keep their own size, and their own length unless lengths are given."""
        lengths = self.capacity
        if self.options.frames:
            lengths = np.array([0, *self.options.frames])[
                np.searchsorted(self.options.frames, lengths, "right")
            ]
        usable = lengths > 0
        widths, heights = self.shapes["width"], self.shapes["height"]
        extents = [int(values.max()) + 1 for values in (widths, heights, lengths)]
        codes, buckets = np.unique(
            np.ravel_multi_index((widths, heights, lengths), extents)[usable], return_inverse=True
        )
        assigned = np.full(len(lengths), plan.TOO_SHORT, np.int32)
        assigned[usable] = buckets
        return [Bucket(*shape) for shape in np.transpose(np.unravel_index(codes, extents)).tolist()], assigned

    def _batch_sizes(self) -> list[int]:
        given, budget = self.options.batch_size, self.options.max_tokens
        if budget is not None:
            costly = [str(x) for x, cost in zip(self.buckets, self.costs, strict=True) if cost > budget]
            if costly:
                message = f"one clip of {', '.join(costly)} costs more than max_tokens; its batches hold one"
                warn(message)
            return [max(1, int(budget // cost)) for cost in self.costs]
        if isinstance(given, Sequence | Mapping | np.ndarray):
            return [whole_number("each batch_size", x) for x in per_bucket("batch_size", given, self.buckets)]
        size = whole_number("batch_size", _DEFAULT_BATCH_SIZE if given is None else given)
        return [size] * len(self.buckets)
