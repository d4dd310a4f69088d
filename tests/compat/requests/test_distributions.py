import math

import numpy as np
import pytest

import clipfeed
from clipfeed.compat.requests.distributions import normal_lengths, uniform_lengths


def test_normal_lengths_and_the_global_state():
    generator = np.random.RandomState(7)
    expected = [max(math.ceil(value), 1) for value in generator.normal(5, 9, 301)]
    got = clipfeed.get_norm_dist_lengths(5, 9, 301, 7)
    assert got == expected and {type(length) for length in got} == {int}
    assert np.random.normal() == generator.normal()


def test_uniform_lengths_include_both_ends():
    got = clipfeed.get_unif_dist_lengths(3, 9, 300, 7)
    assert got == np.random.default_rng(7).integers(3, 10, 300).tolist()
    assert set(got) == set(range(3, 10))


def test_delays_and_the_global_state():
    generator = np.random.RandomState(7)
    assert (
        clipfeed.get_list_of_delays("exponential_dist", 0.5, 9, 7) == generator.exponential(0.5, 9).tolist()
    )
    assert clipfeed.get_list_of_delays("constant", 0.5, 2, 8) == [0.5, 0.5]
    assert np.random.random() == generator.random()


@pytest.mark.parametrize(
    ("lengths", "whole"),
    [(normal_lengths, clipfeed.get_norm_dist_lengths), (uniform_lengths, clipfeed.get_unif_dist_lengths)],
)
def test_drawing_in_pieces_changes_nothing(lengths, whole):
    draw = lengths(40, 900, 3)
    assert [length for count in (1, 3, 0, 700, 5) for length in draw(count)] == whole(40, 900, 709, 3)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("get_list_of_delays", ("poisson", 1, 3), "delay_dist"),
        ("get_list_of_delays", ("constant", 1, -3), "num_reqs"),
        ("get_list_of_delays", ("constant", -1, 3), "mean_time_bet_reqs"),
        ("get_exponential_dist_delays", (math.nan, 3), "mean_time_bet_reqs"),
        ("get_unif_dist_lengths", (-2, 5, 3), "minimum"),
        ("get_unif_dist_lengths", (6, 5, 3), "minimum"),
        ("get_norm_dist_lengths", (5, -1, 3), "scale"),
        ("get_norm_dist_lengths", (math.nan, 1, 3), "finite"),
        ("get_norm_dist_lengths", (1e30, 1, 3), "at most"),
    ],
)
def test_bad_arguments(name, args, message):
    with pytest.raises(ValueError, match=message):
        getattr(clipfeed, name)(*args, 0)
