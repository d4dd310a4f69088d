"""From a distribution of lengths to JSON lines, a batch at a time, so memory does not grow with the file."""

import random
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from clipfeed._native import tokens
from clipfeed.compat.requests.distributions import Draw
from clipfeed.compat.requests.jsonl import lora_folder, to_json
from clipfeed.compat.requests.layout import Integers, batches, offsets_of
from clipfeed.compat.requests.sampling import exact_sampler, state_of, uniform_sampler

_BLOCK_REQUESTS = 1 << 14


@dataclass(frozen=True)
class RequestStream:
    """A dataset of random requests. Touches no global generator."""

    count: int
    input_lengths: Callable[[int], Draw]  # given the seed
    output_lengths: Callable[[int], Draw]
    seed: int
    vocab_size: int
    avoid: Collection[int]  # the ids of EOS, or all the ids that the uniform sampler excludes
    uniform: bool = False
    lora_ids: tuple[int, int] = (tokens.NO_LORA, tokens.NO_LORA)  # the lowest and the highest
    lora_dir: str | None = None

    @property
    def passes(self) -> int:
        """How often each request is sampled. Random LoRA ids follow the last token in the exact sequence."""
        return 1 if self.uniform or self.lora_ids[0] == self.lora_ids[1] else 2

    def write(self, file: BinaryIO, advance: Callable[[int], object] = lambda count: None) -> None:
        """Write every line. `advance` is told how many requests are done, `passes * count` in all."""
        folder = to_json(lora_folder(self.lora_dir))[1:-1].encode()
        output_lengths = self.output_lengths(self.seed)
        lora_ids = self._draw_lora_ids(advance)
        sampler = uniform_sampler(self.vocab_size, self.avoid, self.seed) if self.uniform else self._exact()
        for first, block in self._blocks():
            size = len(block) - 1
            outputs, adapters = output_lengths(size), lora_ids(size)
            for rows, offsets in batches(block):
                ids = sampler.sample(offsets)
                text = tokens.format_lines(
                    ids, offsets, first + rows.start, outputs[rows], adapters[rows], folder
                )
                while text:  # an unbuffered file may take only a part
                    text = text[file.write(text) :]
                advance(len(offsets) - 1)

    def _exact(self) -> tokens.ExactSampler:
        return exact_sampler(self.vocab_size, list(self.avoid), random.Random(self.seed))

    def _blocks(self) -> Iterator[tuple[int, Integers]]:
        """The number of the first request and the offsets of each block whose lengths are drawn together."""
        draw = self.input_lengths(self.seed)
        for first in range(0, self.count, _BLOCK_REQUESTS):
            yield first, offsets_of("input lengths", draw(min(_BLOCK_REQUESTS, self.count - first)))

    def _draw_lora_ids(self, advance: Callable[[int], object]) -> Draw:
        lowest, highest = self.lora_ids
        if lowest == highest:
            return lambda count: np.full(count, lowest, np.int64)
        generator = random.Random(self.seed)
        if self.passes == 2:
            rehearsal = self._exact()
            for _, block in self._blocks():
                for _, offsets in batches(block):
                    rehearsal.sample(offsets)
                    advance(len(offsets) - 1)
            generator.setstate(state_of(rehearsal))
        return lambda count: np.array([generator.randint(lowest, highest) for _ in range(count)], np.int64)
