"""From the shapes of one dataset's samples, and its options, to buckets and batch sizes."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import plan
from clipfeed.arguments import real_number, whole_number
from clipfeed.plan.buckets import given_buckets, only_used, own_sizes
from clipfeed.plan.options import Bucket, PerBucket, PlanOptions, per_bucket
from clipfeed.plan.starts import Starts, Timed
from clipfeed.plan.tokens import TokenCounter
from clipfeed.plan.windows import frames_at_rate
from clipfeed.properties import cached_property

_DEFAULT_SIZES = [(256, 256)]
_DEFAULT_FRAMES = [1, 17]
_DEFAULT_BATCH_SIZE = 4
TOO_COSTLY = -3  #: in place of a bucket, beside `TOO_SHORT` and `TOO_SMALL`
_ORDERS: dict[str | None, plan.Order] = {"tile": plan.Order.tiles, "every": plan.Order.singly}
_TILED_FRAMES = 2048  # in a run of tiles: enough to outweigh the frames that lead up to its first


class Planner:
    def __init__(
        self,
        shapes: Mapping[str, NDArray[Any]],
        options: PlanOptions,
        resizes: bool = True,
        timed: Iterable[Timed] | Starts = (),
    ) -> None:
        """Unless the samples can be resized, as latents cannot, their own sizes are the buckets'.

        For the `timed` samples, the frames' times count in place of the shapes' mean frame rate.
        """
        self.shapes, self.options, self.resizes = shapes, options, resizes
        self.counter = TokenCounter(options, resizes)
        self._lengths = options.frames or _DEFAULT_FRAMES
        #: How many frames each sample can give.
        self.capacity = self._capacity()
        self.starts = timed if isinstance(timed, Starts) else Starts(timed, self._lengths, options)
        self.capacity[self.starts.samples] = self.starts.capacity
        #: The samples' buckets in one epoch after another, unless each epoch draws its own.
        self.turns: list[NDArray[np.int32]] = []
        self.weights: list[float] = []
        self._own_sizes: NDArray[np.int32] | None = None  # each sample's, under `max_pixels`
        self._too_costly: NDArray[np.bool_] | None = None
        if "bucket" in shapes:
            self._take_buckets(*shapes["bucket"])
        elif resizes:
            self._make_grid()
        else:
            self._make_latent_buckets()
        extra = options.extra_tokens if isinstance(options.extra_tokens, int) else 0
        #: Of one clip in each bucket, without what a column adds.
        self.tokens = [
            self.counter.length(self.counter.own_tokens(bucket) * options.view_count, extra)
            for bucket in self.buckets
        ]
        self.costs = list(map(self.counter.cost, self.tokens))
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
        """Each sample's bucket, or a negative reason for having none, which is so in every epoch."""
        if self.turns:
            return self.turns[epoch % len(self.turns)]
        return self._within_budget(self._draw(self.weights, epoch))

    def possible(self) -> Iterator[NDArray[np.int32]]:
        """Assignments that give each sample every size that any epoch may, once. The rest are negative."""
        if self.turns:
            yield from self.turns
            return
        if self._own_sizes is not None:
            yield self.assign(0)
            return
        is_weighted, lengths = np.array(self.weights) > 0, len(self._lengths)
        for size in range(len(self._sizes)):
            # The same buckets stay open, but one of this size is drawn wherever there is one.
            favoured = np.where(np.arange(len(self.buckets)) // lengths == size, 1, 1e-30)
            assigned = self._draw((favoured * is_weighted).tolist(), 0)
            yield self._within_budget(np.where(assigned // lengths == size, assigned, -1))

    def taking_turns(self, turns: Sequence[NDArray[np.int32]]) -> "Planner":
        other = copy.copy(self)
        other.turns = list(turns)
        return other

    def lengths(self, assigned: NDArray[np.int32]) -> NDArray[np.int32]:
        """Of each sample's bucket; 0 if it has none."""
        return np.array([*(bucket.frames for bucket in self.buckets), 0], np.int32).take(assigned.clip(-1))

    def tiles(self, assigned: NDArray[np.int32]) -> NDArray[np.int32] | None:
        """Each sample's number of windows, back to back or overlapping, if they all train."""
        if not self.options.takes_all_windows or not self.buckets:
            return None
        lengths = self.lengths(assigned).clip(1)
        if self.options.start == "tile":
            counts = self.capacity // lengths
        else:
            counts = self.starts.taken(self.shapes["num_frames"], lengths)
        return np.where(assigned < 0, 0, counts).astype(np.int32)

    def packed(self, assigned: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The cost and the tokens of a clip of each sample. Those of a sample with no bucket mean nothing."""
        own = np.array([*map(self.counter.own_tokens, self.buckets), 0], np.int64)
        tokens = self.counter.length(own[assigned.clip(-1)], self._extra).clip(max=2**31 - 1)
        costs = np.ceil(self.counter.cost(tokens)) if self.options.attention_cost else tokens
        return costs.clip(max=2**31 - 1).astype(np.int32), tokens.astype(np.int32)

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
            elif assigned[i] == TOO_COSTLY:
                extra = f" with its {self._extra[i]:,} extra tokens" if np.ndim(self._extra) else ""
                yield i, f"even its shortest clip{extra} costs more than max_tokens={options.max_tokens}"
            else:
                yield i, f"with {self.capacity[i]} frame(s){rate} it is shorter than every bucket"

    @cached_property
    def _extra(self) -> Any:
        given = self.options.extra_tokens
        return self.shapes["extra_tokens"] if isinstance(given, str) else given

    def _make_grid(self) -> None:
        """A bucket for each size at each length."""
        options = self.options
        self._sizes = options.sizes or _DEFAULT_SIZES
        if options.max_pixels:
            self._sizes, self._own_sizes = own_sizes(
                self.shapes, options.max_pixels, self.counter.strides, options.upscale
            )
        self.buckets = [Bucket(*size, length) for size in self._sizes for length in self._lengths]
        if options.bucket_weights is not None:
            self.weights = self._weights(options.bucket_weights)
        if options.short == "repeat":
            weights = self.weights or [1] * len(self.buckets)
            open_lengths = [x.frames for x, weight in zip(self.buckets, weights, strict=True) if weight]
            self.capacity = self.capacity.clip(min(open_lengths, default=1))
        if not self.weights:
            assigned = self.assign(0)
            if options.max_pixels:
                self.buckets, assigned = only_used(self.buckets, assigned)
                self._own_sizes = None
            self.turns = [assigned]
        elif options.pack:  # a sample must fit whichever size it draws
            too_costly = np.zeros(len(self.capacity), bool)
            for assigned in self.possible():
                too_costly |= assigned == TOO_COSTLY
            self._too_costly = too_costly

    def _weights(self, given: PerBucket) -> list[float]:
        """Under `max_pixels` they are given by length."""
        by_length = bool(self.options.max_pixels)
        name = "bucket_weights, which under max_pixels goes by length," if by_length else "bucket_weights"
        buckets = [Bucket(0, 0, length) for length in self._lengths] if by_length else self.buckets
        weights = [
            real_number("each of bucket_weights", weight, zero=True)
            for weight in per_bucket(name, given, buckets, missing=0)
        ]
        if not any(weights):
            raise ValueError("bucket_weights gives no bucket a weight")
        return weights * len(self._sizes) if by_length else weights

    def _take_buckets(self, widths: NDArray[Any], heights: NDArray[Any], lengths: NDArray[Any]) -> None:
        """Those that come with the samples' windows, which cannot be shortened."""
        fits = lengths <= self._most_frames(widths, heights) if self.options.pack else True
        self.buckets, assigned = given_buckets(widths, heights, lengths * fits)
        self.capacity, self.turns = lengths, [np.where(fits, assigned, TOO_COSTLY)]

    def _most_frames(self, widths: Any, heights: Any) -> Any:
        per_row = self.counter.own_tokens(Bucket(widths.astype(np.int64), heights, 1))
        return self.counter.most_frames(per_row, self._extra)

    def _make_latent_buckets(self) -> None:
        """Latents keep their own size, and their own length unless lengths are given."""

        def longest(frames: NDArray[Any]) -> NDArray[Any]:
            given = self.options.frames
            return np.array([0, *given])[np.searchsorted(given, frames, "right")] if given else frames

        lengths = own = longest(self.capacity)
        if self.options.pack:
            most = self._most_frames(self.shapes["width"], self.shapes["height"])
            lengths = longest(np.minimum(own, most))
        self.buckets, assigned = given_buckets(self.shapes["width"], self.shapes["height"], lengths)
        assigned[(own > 0) & (lengths == 0)] = TOO_COSTLY
        self.turns = [assigned]

    def _draw(self, weights: Sequence[float], epoch: int) -> NDArray[np.int32]:
        shapes, options, own, lengths = self.shapes, self.options, self._own_sizes, self._lengths
        if own is None:
            return plan.assign_buckets(
                shapes["width"], shapes["height"], self.capacity, shapes["aspect"],
                self._sizes, lengths, weights, options.upscale, options.seed, epoch,
            )  # fmt: skip
        ones = np.ones(len(own), np.int32)  # only the length is left to choose
        length = plan.assign_buckets(
            ones, ones, self.capacity, np.ones(len(own)),
            [(1, 1)], lengths, weights[: len(lengths)], True, options.seed, epoch,
        )  # fmt: skip
        return np.where(own < 0, own, np.where(length < 0, length, own * len(lengths) + length))

    def _within_budget(self, assigned: NDArray[np.int32]) -> NDArray[np.int32]:
        """In a pack, a clip that alone would pass the budget takes the longest length that does not."""
        if not self.options.pack or not self.buckets:
            return assigned
        count = len(self._lengths)
        per_row = np.array([self.counter.own_tokens(Bucket(*size, 1)) for size in self._sizes])
        sizes = assigned.clip(0) // count
        most = self.counter.most_frames(per_row[sizes], self._extra)
        over = np.flatnonzero((assigned >= 0) & (np.array(self._lengths, np.int32)[assigned % count] > most))
        # By size and the number of lengths that fit, the longest bucket among those that has a weight.
        is_open = np.array(self.weights or np.ones(len(self.buckets))) > 0
        longest = np.where(is_open, np.arange(len(is_open)), TOO_COSTLY).reshape(-1, count)
        longest = np.maximum.accumulate(np.insert(longest, 0, TOO_COSTLY, axis=1), axis=1)
        assigned[over] = longest[sizes[over], np.searchsorted(self._lengths, most[over], "right")]
        if self._too_costly is not None:
            assigned[self._too_costly] = TOO_COSTLY
        return assigned

    def _capacity(self) -> NDArray[np.int32]:
        frames: NDArray[np.int32] = self.shapes["num_frames"]
        options = self.options
        if options.sampling == "even":  # it repeats frames, to fill the shortest bucket of its kind
            moving = next((length for length in self._lengths if length > 1), 1)
            filled = frames
            if options.fps:
                filled = np.minimum(frames, (self.shapes["duration"] + plan.TIME_SLACK) * options.fps)
            return np.maximum(filled, np.where(frames > 1, moving, self._lengths[0])).astype(np.int32)
        if options.fps:
            return frames_at_rate(frames, self.shapes["duration"], options.fps)
        return -(-frames // options.stride)

    def _batch_sizes(self) -> list[int]:
        given, budget = self.options.batch_size, self.options.max_tokens
        if budget is not None:
            return [max(1, int(budget // cost)) for cost in self.costs]
        if isinstance(given, Sequence | Mapping | np.ndarray) and not isinstance(given, str):
            return [whole_number("each batch_size", x) for x in per_bucket("batch_size", given, self.buckets)]
        one: Any = _DEFAULT_BATCH_SIZE if given is None else given
        size = whole_number("batch_size", one)
        return [size] * len(self.buckets)
