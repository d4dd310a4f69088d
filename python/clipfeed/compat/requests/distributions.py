"""How long requests are, and how far apart they arrive."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from clipfeed.compat.requests.layout import MAX_LENGTH, Integers, check_not_negative

Draw = Callable[[int], Integers]
"""Returns the next n numbers of a sequence, which does not depend on how many are taken at a time."""


def normal_lengths(mean: float, stdev: float, seed: int) -> Draw:
    """The sequence of `get_norm_dist_lengths`, from a generator of its own."""
    generator = np.random.RandomState(seed)
    return lambda count: _round_up(generator.normal(mean, stdev, count))


def uniform_lengths(min_len: int, max_len: int, seed: int | None) -> Draw:
    """The sequence of `get_unif_dist_lengths`."""
    if not 0 <= min_len <= max_len:
        raise ValueError(f"lengths need 0 <= minimum <= maximum, got {min_len} and {max_len}")
    generator = np.random.default_rng(seed)
    return lambda count: generator.integers(min_len, max_len, count, endpoint=True)


def get_norm_dist_lengths(mean: float, stdev: float, num_reqs: int, random_seed: int | None) -> list[int]:
    """Normally distributed lengths, rounded up and at least 1. Seeds NumPy's global generator."""
    check_not_negative(num_reqs=num_reqs)
    np.random.seed(random_seed)
    lengths: list[int] = _round_up(np.random.normal(mean, stdev, num_reqs)).tolist()
    return lengths


def get_unif_dist_lengths(min_len: int, max_len: int, num_reqs: int, random_seed: int | None) -> list[int]:
    """Uniformly distributed lengths, both ends included."""
    check_not_negative(num_reqs=num_reqs)
    lengths: list[int] = uniform_lengths(min_len, max_len, random_seed)(num_reqs).tolist()
    return lengths


def get_exponential_dist_delays(
    mean_time_bet_reqs: float, num_reqs: int, random_seed: int | None
) -> list[float]:
    """The gaps between the arrivals of a Poisson process. Seeds NumPy's global generator."""
    check_not_negative(mean_time_bet_reqs=mean_time_bet_reqs, num_reqs=num_reqs)
    np.random.seed(random_seed)
    delays: list[float] = np.random.exponential(mean_time_bet_reqs, num_reqs).tolist()
    return delays


def get_list_of_delays(
    delay_dist: str, mean_time_bet_reqs: float, num_reqs: int, random_seed: int | None
) -> list[float]:
    """One delay for each request. `delay_dist` is "constant" or "exponential_dist".

    The latter calls `get_exponential_dist_delays`.
    """
    if delay_dist == "exponential_dist":
        return get_exponential_dist_delays(mean_time_bet_reqs, num_reqs, random_seed)
    if delay_dist != "constant":
        raise ValueError(f"delay_dist must be 'constant' or 'exponential_dist', got {delay_dist!r}")
    check_not_negative(mean_time_bet_reqs=mean_time_bet_reqs, num_reqs=num_reqs)
    return [mean_time_bet_reqs] * num_reqs


def _round_up(draws: NDArray[np.float64]) -> Integers:
    if not (np.isfinite(draws) & (draws <= MAX_LENGTH)).all():
        raise ValueError(f"the mean and standard deviation must give finite lengths of at most {MAX_LENGTH}")
    lengths: Integers = np.ceil(draws).clip(min=1).astype(np.int64)
    return lengths
