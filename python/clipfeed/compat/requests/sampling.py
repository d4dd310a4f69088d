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
    """Returns a list of random token ids for each length, without the tokenizer's EOS token.

    A request is drawn as by `random.sample`, or as by `random.choices` once its length reaches the size of
    the vocabulary. The global `random` generator is seeded, and left in the state that those would leave.

    If a request has all the ids of the EOS token, the first of them is replaced by the next id, which is
    therefore twice as likely as the others. Other special ids can appear; `sample_tokens` can exclude them.
    Only the tokenizer's `vocab_size`, `eos_token` and `encode` are used.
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
    """Draws token ids independently and exactly uniformly, for many requests at once.

    Large calls use every available core. The result does not depend on the processor or the number of cores,
    and no global generator is touched.

    Args:
        lengths: The number of tokens in each request, each below 2**31.
        vocab_size: All ids are below this, which may be at most 2**31.
        exclude: Ids that must not appear, such as `tokenizer.all_special_ids`.
        seed: Any integer that is not negative.
        prefix_length: All requests share this many first ids, or as many as they have room for.

    Returns:
        A flat int32 array `ids`, and int64 `offsets`. Request `i` is `ids[offsets[i] : offsets[i + 1]]`.
        To write the requests, pass `numpy.split(ids, offsets[1:-1])` to `generate_text_dataset`.
    """
    offsets = offsets_of("lengths", lengths)
    return uniform_sampler(vocab_size, exclude, seed, prefix_length).sample(offsets), offsets


def exact_sampler(vocab_size: int, eos: Sequence[int], start: random.Random) -> tokens.ExactSampler:
    """A sampler that continues from a copy of the state of `start`."""
    _check_vocab_size(vocab_size, least=2)
    can_occur = all(0 <= token < vocab_size for token in eos)
    return tokens.ExactSampler(start.getstate()[1], vocab_size, eos if can_occur else [])


def state_of(sampler: tokens.ExactSampler) -> _State:
    """The sampler's state, for `random.setstate`."""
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
