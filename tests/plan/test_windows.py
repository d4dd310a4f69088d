import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipfeed.plan.options import Bucket, PlanOptions
from clipfeed.plan.windows import Timeline, draw, frames_at_rate, resolve


def windows(times, length, key="a", epoch=0, keyframes=(0,), **options):
    settings = PlanOptions(**options)
    draws = [draw(settings, epoch, key, window) for window in range(settings.clips_per_video)]
    timeline = Timeline(np.array(times), keyframes)
    return [resolve(settings, drawn, Bucket(1, 1, length), timeline).frames.tolist() for drawn in draws]


def starts(count, length, **options):
    return sorted(window[0] for window in windows(np.arange(count) / 25, length, **options))


def test_each_kind_of_start():
    assert starts(20, 5, start="head") == [0] and starts(20, 5, start="center") == [7]
    assert starts(20, 5, start="head", clips_per_video=3) == [0, 5, 10]
    assert {starts(20, 5, epoch=epoch)[0] for epoch in range(200)} == set(range(16))
    assert {starts(20, 5, epoch=epoch, start="keyframe", keyframes=[0, 8, 16])[0] for epoch in range(50)} == {
        0,
        8,
    }


@given(
    st.integers(1, 60),
    st.integers(1, 30),
    st.integers(1, 8),
    st.sampled_from(["random", "head", "center"]),
    st.text(),
)
def test_windows_are_distinct_where_the_video_allows(spare, length, count, start, key):
    found = starts(length + spare - 1, length, key=key, clips_per_video=count, start=start)
    assert len(set(found)) == min(count, spare) and found[0] >= 0 and found[-1] < spare


@given(st.integers(1, 200), st.sampled_from([8, 23.976, 30, 60]), st.floats(1, 70), st.integers(0, 9))
def test_a_video_can_fill_the_length_that_its_index_row_promises(count, rate, fps, epoch):
    times = np.round(np.arange(count) / rate, 3)
    length = int(frames_at_rate(np.array([count]), np.array([count / rate]), fps)[0])
    (frames,) = windows(times, length, epoch=epoch, fps=fps)
    assert np.abs(times[frames] - times[frames[0]] - np.arange(length) / fps).max() <= 0.5 / rate + 0.003


def test_a_variable_rate_keeps_its_true_speed():
    times = [0, 0.1, 0.2, 0.3, 0.4, 0.8, 1.2]
    assert windows(times, 7, fps=5, start="head") == [[0, 2, 4, 4, 5, 5, 6]]


def test_the_draws_of_state_version_1_never_change():
    chance = draw(PlanOptions(seed=7, clips_per_video=3, random_crop=True, random_flip=True), 2, "é/a.mp4", 1)
    assert (chance.stratum, chance.framing.flip, chance.seed) == (2, True, 9905843328218989061)
    assert (chance.start, *chance.framing.anchor) == pytest.approx(
        (0.3461174, 0.6857555, 0.2475728), abs=1e-6
    )
