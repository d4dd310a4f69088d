import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from clipfeed import sample_tokens
from clipfeed._native import cpu
from clipfeed.compat.requests import sampling
from clipfeed.compat.requests.layout import offsets_of


def assert_uniform(values, kinds):
    """Fails for counts that are too even as well as too uneven."""
    assert 1e-4 < stats.chisquare(np.bincount(values, minlength=kinds)).pvalue < 1 - 1e-4


def test_layout():
    ids, offsets = sample_tokens([3, 0, 2], 10, seed=0)
    assert (ids.dtype, ids.shape, offsets.dtype, offsets.tolist()) == (np.int32, (5,), np.int64, [0, 3, 3, 5])
    ids, offsets = sample_tokens([], 10, seed=0, prefix_length=4)
    assert (ids.size, offsets.tolist()) == (0, [0])


def test_the_stream_follows_its_definition(isa):
    """Pins the result for a seed: SplitMix64 seeds eight xoshiro128++ for each block; Lemire's method."""
    bound, key = 3 << 29, int(np.random.SeedSequence(9).generate_state(1, np.uint64)[0])

    def splitmix(counter):
        z = (key + counter * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return divmod(z ^ z >> 31, 2**32)

    def rotate(word, bits):
        return (word << bits | word >> 32 - bits) % 2**32

    def lane(number):
        (b, a), (d, c) = splitmix(2 * number + 1), splitmix(2 * number + 2)
        for _ in range(800):
            yield (rotate((a + d) % 2**32, 7) + a) % 2**32
            a, b, c, d = a ^ d ^ b, b ^ c ^ a, (c ^ a ^ b << 9) % 2**32, rotate(d ^ b, 11)

    def block(number):
        steps = zip(*(lane(8 * number + i) for i in range(8)), strict=True)
        products = (divmod(word * bound, 2**32) for step in steps for word in step)
        return [high for high, low in products if low >= 2**32 % bound][:4096]

    assert sample_tokens([5000, 3192], bound, seed=9)[0].tolist() == block(0) + block(1)


@pytest.mark.parametrize(
    ("vocab_size", "exclude"),
    [(2, []), (50257, [50256]), (32000, [0, 1, 2]), (1000, range(1, 1000, 3)), (9000, [4000, 8998])],
)
def test_uniform_over_the_allowed_ids(vocab_size, exclude):
    ids, _ = sample_tokens([2000] * 1000, vocab_size, exclude=exclude, seed=1)
    allowed = np.setdiff1d(np.arange(vocab_size), exclude)
    assert np.array_equal(np.unique(ids), allowed)
    assert_uniform(allowed.searchsorted(ids), len(allowed))


def test_no_bias_in_a_huge_vocabulary(isa):
    # Without rejection, one id in three would be a third less likely than the others.
    ids, _ = sample_tokens([300_000], 3 << 29, seed=2)
    assert_uniform(ids % 3, 3)


@pytest.mark.parametrize("lag", [1, 8, 4096])
def test_neighbours_lanes_and_blocks_are_independent(lag):
    pairs = sample_tokens([1 << 20], 32, seed=3)[0].reshape(-1, 2, lag)
    assert_uniform((32 * pairs[:, 0] + pairs[:, 1]).ravel(), 1024)


def test_seeds_are_independent():
    first, second = (sample_tokens([100_000], 32, seed=seed)[0] for seed in (4, 5))
    assert_uniform(32 * first + second, 1024)


@given(st.integers(1, 20_000), st.lists(st.integers(0, 20_000) | st.integers(0, 9), max_size=12))
def test_exclusion_renumbers_the_rest(vocab_size, exclude):
    allowed = np.setdiff1d(np.arange(vocab_size), exclude)
    if len(allowed):
        ranks, _ = sample_tokens([50_000], len(allowed), seed=6)
        assert np.array_equal(sample_tokens([50_000], vocab_size, exclude=exclude, seed=6)[0], allowed[ranks])


def test_extreme_exclusions():
    assert set(sample_tokens([999], 50_000, exclude=set(range(50_000)) - {123}, seed=0)[0]) == {123}
    ranks, _ = sample_tokens([99_999], 2**31 - 2, seed=0)
    ids, _ = sample_tokens([99_999], 2**31, exclude=[0, 2**30], seed=0)
    assert np.array_equal(ids, ranks + 1 + (ranks >= 2**30 - 1))


def test_prefix_is_shared_and_changes_nothing_else():
    lengths = [5000, 3, 0, 6000, 4500]
    ids, offsets = sample_tokens(lengths, 99, exclude=[7], seed=0, prefix_length=4500)
    without, _ = sample_tokens(lengths, 99, exclude=[7], seed=0)
    assert set(ids[:4500]) == set(range(99)) - {7}
    for request, plain in zip(np.split(ids, offsets[1:-1]), np.split(without, offsets[1:-1]), strict=True):
        assert np.array_equal(request[:4500], ids[: min(4500, len(request))])
        assert np.array_equal(request[4500:], plain[4500:])


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_same_for_any_threads_instruction_set_and_batching(isa, threads, monkeypatch):
    lengths = [100_003] * 15
    monkeypatch.setattr(sampling, "usable_cores", lambda: threads)
    sampler = sampling.uniform_sampler(50257, [9], seed=8, prefix_length=10)
    got = np.concatenate([sampler.sample(offsets_of("lengths", part)) for part in (lengths[:1], lengths[1:])])
    monkeypatch.setattr(sampling, "usable_cores", lambda: 1)
    cpu.set_active_isa(cpu.Isa.portable)
    assert np.array_equal(got, sample_tokens(lengths, 50257, exclude=[9], seed=8, prefix_length=10)[0])


def test_global_generators_are_left_alone():
    def next_values(action):
        random.seed(0)
        np.random.seed(0)
        action()
        return random.random(), np.random.random()

    assert next_values(lambda: sample_tokens([9], 9, seed=2**80)) == next_values(lambda: None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lengths": np.array([-1])}, "lengths must not be negative"),
        ({"vocab_size": 0}, "vocab_size must be from 1"),
        ({"vocab_size": 2**31 + 1}, "vocab_size must be from 1"),
        ({"exclude": [0, 1, 2, 2]}, "all 3 ids"),
        ({"exclude": [-1]}, "exclude must not be negative"),
        ({"seed": -1}, "seed must not be negative"),
        ({"prefix_length": -1}, "prefix_length must not be negative"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        sample_tokens(**{"lengths": [1], "vocab_size": 3, "seed": 0} | change)
