"""What a clip counts for against `max_tokens`. Every method takes numbers, or arrays of them."""

import math
from typing import Any

import numpy as np

from clipfeed.plan.options import Bucket, PlanOptions

_PIXEL_STRIDES = (4, 16, 16)  # a 4x8x8 VAE, then 1x2x2 patches
_LATENT_STRIDES = (1, 2, 2)


class TokenCounter:
    def __init__(self, options: PlanOptions, resizes: bool) -> None:
        self._options = options
        #: In time, height and width.
        self.strides = options.token_strides or (_PIXEL_STRIDES if resizes else _LATENT_STRIDES)

    def grid(self, shape: Bucket) -> tuple[int, ...]:
        """Its tokens in time, height and width."""
        return tuple([-(-extent // stride) for extent, stride in zip(shape[::-1], self.strides, strict=True)])

    def own_tokens(self, shape: Bucket) -> int:
        return math.prod(self.grid(shape))

    def length(self, own_tokens: Any, extra: Any) -> Any:
        """Of its sequence."""
        multiple = self._options.pack_multiple
        return -(-(own_tokens + extra) // multiple) * multiple

    def cost(self, length: Any) -> Any:
        return length * (1 + self._options.attention_cost * length)

    def most_frames(self, tokens_per_row: Any, extra: Any) -> Any:
        """Of a clip that fits the budget alone, if it has so many tokens in each step of time."""
        options, budget = self._options, self._options.max_tokens
        assert budget
        length = int(2 * budget / (1 + math.sqrt(1 + 4 * options.attention_cost * budget))) + 1
        while self.cost(length) > budget:
            length -= 1
        rows = (length - length % options.pack_multiple - extra) // tokens_per_row
        return np.clip(rows * np.int64(self.strides[0]), 0, 2**31 - 1).astype(np.int32)
