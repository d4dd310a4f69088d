"""The two token samplers: one that matches Python's `random` bit for bit, and a uniform one."""

import operator
import random
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import tokens
from clipfeed.compat.requests.layout import MAX_LENGTH, Integers, check_not_negative, naturals, offsets_of
from clipfeed.compat.requests.tokenizer import Tokenizer, eos_ids
from clipfeed.system import usable_cores

_State = tuple[object, ...]


def gen_random_tokens(
    ip_lens: Iterable[int], tokenizer: Tokenizer, random_seed: int | float | str | bytes | None
) -> list[list[int]]:
    """One list of random ids for each length, none of which spells the tokenizer's EOS token.

    Seeds the global `random` generator and leaves it where `random.sample` and `random.choices` would.
    """
    offsets = offsets_of("ip_lens", ip_lens)
    vocab_size = tokenizer.vocab_size
    sampler = exact_sampler(vocab_size, eos_ids(tokenizer), random.Random(random_seed))
    ids = sampler.sample(offsets)
    random.setstate(state_of(sampler))
    requests: list[list[int]] = [[] for _ in offsets[1:]]
    tokens.fill_lists(requests, ids, offsets, vocab_size)
    return requests


def sample_tokens(
    lengths: Iterable[int], vocab_size: int, *, exclude: Iterable[int] = (), seed: int, prefix_length: int = 0
) -> tuple[NDArray[np.int32], Integers]:
    """Independent ids, uniform over those below `vocab_size` that are not in `exclude`.

    Returns `(ids, offsets)`: request `i` is `ids[offsets[i] : offsets[i + 1]]`. All requests start with the
    same `prefix_length` ids, or with as many of them as they have room for.
    """
    offsets = offsets_of("lengths", lengths)
    return uniform_sampler(vocab_size, exclude, seed, prefix_length).sample(offsets), offsets


def exact_sampler(vocab_size: int, eos: Sequence[int], start: random.Random) -> tokens.ExactSampler:
    """A sampler that goes on from a copy of the state of `start`."""
    _check_vocab_size(vocab_size, least=2)
    can_occur = all(0 <= token < vocab_size for token in eos)
    return tokens.ExactSampler(start.getstate()[1], vocab_size, eos if can_occur else [])


def state_of(sampler: tokens.ExactSampler) -> _State:
    """Where the sampler stands, for `random.setstate`."""
    return random.Random.VERSION, tuple(sampler.state()), None


def uniform_sampler(
    vocab_size: int, exclude: Iterable[int], seed: int, prefix_length: int = 0
) -> tokens.UniformSampler:
    _check_vocab_size(vocab_size, least=1)
    excluded = np.unique(naturals("exclude", exclude))
    excluded = excluded[excluded < vocab_size]  # added tokens often lie beyond a tokenizer's vocab_size
    if len(excluded) == vocab_size:
        raise ValueError(f"all {vocab_size} ids of the vocabulary are excluded")
    check_not_negative(seed=operator.index(seed), prefix_length=operator.index(prefix_length))
    key, prefix_key = np.random.SeedSequence(seed).generate_state(2, np.uint64).tolist()
    return tokens.UniformSampler(
        vocab_size, excluded.astype(np.int32), key, prefix_key, min(prefix_length, MAX_LENGTH), usable_cores()
    )


def _check_vocab_size(vocab_size: int, least: int) -> None:
    if not least <= operator.index(vocab_size) <= tokens.MAX_VOCAB_SIZE:
        raise ValueError(f"vocab_size must be from {least} to {tokens.MAX_VOCAB_SIZE}, got {vocab_size}")
