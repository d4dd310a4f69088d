import gc
import random
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clipfeed import gen_random_tokens
from tests.compat.requests.plain import FakeTokenizer, draw_tokens


def assert_like_python(lengths, vocab_size, eos, seed):
    expected, generator = draw_tokens(lengths, vocab_size, eos, seed)
    random.gauss(0, 1)  # leaves a spare value that seeding must drop
    assert gen_random_tokens(lengths, FakeTokenizer(vocab_size, eos), seed) == expected
    assert random.getstate() == generator.getstate()


@st.composite
def near_the_switch(draw):
    """random.sample shuffles a list when the vocabulary is at most 21 + 4**ceil(log4(3 * length))."""
    table = 4 ** draw(st.integers(2, 6))
    vocab_size = 21 + draw(st.sampled_from([0, table])) + draw(st.integers(-2, 2))
    edges = st.sampled_from([5, table // 12, table // 3, vocab_size - 1])
    lengths = st.builds(lambda edge, step: max(0, edge + step), edges, st.integers(-2, 2))
    return vocab_size, draw(st.lists(lengths, min_size=1, max_size=5))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors])
@given(near_the_switch(), st.lists(st.integers(0, 40), min_size=1, max_size=3), st.integers())
def test_matches_python_across_the_switch(isa, case, eos, seed):
    vocab_size, lengths = case
    assert_like_python(lengths, vocab_size, eos, seed)


@pytest.mark.parametrize("vocab_size", [2, 3, 255, 256, 257, 1024, 50257, 65536, 2**20 + 9, 2**31 - 1, 2**31])
def test_matches_python_for_any_vocabulary(isa, vocab_size):
    assert_like_python([0, 1, 7, 254, 255, 1023, 2048, 0], vocab_size, [vocab_size - 1], 1)


def test_matches_python_over_many_requests(isa):
    assert_like_python([20, 3] * 700, 300, [7], "text")


@pytest.mark.parametrize("length", [0, 311, 312, 313, 624])
def test_state_at_the_end_of_a_block(isa, length):
    assert_like_python([length], 2, [1], 5)  # two words for each token


@pytest.mark.parametrize("eos", [[50], [-1], [3, 2**40], [2**32 + 3], [3, 3]])
def test_odd_eos_ids(eos):
    assert_like_python([49, 200], 50, eos, 0)


@pytest.mark.parametrize("make", [tuple, iter, np.array, lambda values: np.array(values, np.uint8)])
def test_lengths_may_be_any_iterable(make):
    assert (
        gen_random_tokens(make([200, 100]), FakeTokenizer(999, [0]), 3)
        == draw_tokens([200, 100], 999, [0], 3)[0]
    )
    assert gen_random_tokens(make([]), FakeTokenizer(999, [0]), 3) == []


def test_results_are_ordinary_lists_of_shared_ints():
    requests = gen_random_tokens([999, 999, 0, 400_000], FakeTokenizer(1000, [0]), 0)
    first, second = (ids[ids.index(700)] for ids in requests[:2])
    assert first is second and type(first) is int
    for ids in requests:
        assert type(ids) is list and gc.is_tracked(ids)
        ids.extend(range(5000))
        assert ids[-1] == 4999
    alone = int("700")
    del requests, ids, second
    assert sys.getrefcount(first) == sys.getrefcount(alone)


@pytest.mark.parametrize(
    ("lengths", "tokenizer", "error", "message"),
    [
        ([3, -1], FakeTokenizer(9, [0]), ValueError, "ip_lens must not be negative"),
        ([2**70], FakeTokenizer(9, [0]), ValueError, "ip_lens must be at most"),
        ([2.5], FakeTokenizer(9, [0]), TypeError, "ip_lens must be a sequence of integers"),
        ([3], FakeTokenizer(1, [0]), ValueError, "vocab_size"),
        ([3], FakeTokenizer(2**31 + 1, [0]), ValueError, "vocab_size"),
        ([3], FakeTokenizer(9, []), ValueError, "no EOS"),
        ([3], FakeTokenizer(9, [0], eos_token=None), ValueError, "no EOS"),
    ],
)
def test_bad_arguments_raise_and_leave_the_generator(lengths, tokenizer, error, message):
    before = random.getstate()
    with pytest.raises(error, match=message):
        gen_random_tokens(lengths, tokenizer, 0)
    assert random.getstate() == before
