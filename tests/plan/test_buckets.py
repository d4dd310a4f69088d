from collections import Counter

import numpy as np
import pytest

from clipfeed import bucket_lengths, bucket_sizes
from clipfeed._native.plan import TOO_SHORT, TOO_SMALL
from clipfeed.plan.options import PlanOptions
from clipfeed.plan.planner import Planner
from tests.plan.common import planner_of, shapes_of

SIZES = [(640, 384), (320, 192), (384, 640), (512, 512)]


def buckets(videos, epoch=0, **settings):
    planner = planner_of(videos, **{"sizes": SIZES, "frames": [1, 17, 33]} | settings)
    return [tuple(planner.buckets[i]) if i >= 0 else i for i in planner.assign(epoch)]


def test_nearest_aspect_largest_without_upscaling_and_longest():
    videos = [(1280, 720, 99), (600, 340, 32), (100, 60, 16), (720, 1280, 17), (90, 100, 1)]
    assert buckets(videos) == [(640, 384, 33), (320, 192, 17), (320, 192, 1), (384, 640, 17), (512, 512, 1)]


def test_display_aspect_decides():
    planner = Planner(shapes_of([(600, 600, 1)]) | {"aspect": np.array([16 / 9])}, PlanOptions(sizes=SIZES))
    assert planner.buckets[planner.assign(0)[0]][:2] == (320, 192)


def test_what_fits_nowhere_is_told_apart():
    videos = [(400, 400, 17), (100, 60, 17), (1280, 720, 16)]
    assert buckets(videos, upscale=False, frames=17) == [(320, 192, 17), TOO_SMALL, TOO_SHORT]


def test_lengths_count_resampled_frames():
    assert [bucket[2] for bucket in buckets([(64, 64, n) for n in (1, 25, 26, 51)], fps=16)] == [1, 1, 17, 33]


def test_weights_are_drawn_anew_each_epoch_among_what_a_sample_can_fill():
    weights = {(640, 384, 17): 1, (320, 192, 17): 3, (320, 192, 33): 4, (512, 512, 17): 9}
    videos = [(1280, 720, 20)] * 4000
    counts = Counter(buckets(videos, bucket_weights=weights))
    assert set(counts) == {(640, 384, 17), (320, 192, 17)} and 900 < counts[640, 384, 17] < 1100
    assert buckets(videos, bucket_weights=weights) != buckets(videos, 1, bucket_weights=weights)
    assert buckets([(400, 225, 20), (400, 225, 5)], bucket_weights=weights) == [(320, 192, 17), TOO_SHORT]


def test_batch_sizes():
    def sizes(**settings):
        return planner_of(
            [(64, 64, 9)], sizes=[(640, 384), (256, 256)], frames=[1, 17], **settings
        ).batch_sizes

    assert sizes(max_tokens=10_000) == [10_000 // n for n in (960, 5 * 960, 256, 5 * 256)]
    assert sizes(max_tokens=10_000, token_strides=(8, 32, 32)) == [10_000 // n for n in (240, 720, 64, 192)]
    assert sizes(max_tokens=30_000, attention_cost=1e-3) == [15, 1, 93, 10]
    assert sizes(batch_size=[4, 3, 2, 1]) == sizes(batch_size={1: 4, 17: 3, (256, 256): 2, (256, 256, 17): 1})
    assert sizes(max_tokens=2000)[1] == 1


@pytest.mark.parametrize(
    "settings,message",
    [
        ({"sizes": (256, 256)}, "pairs"),
        ({"sizes": [(0, 8)]}, "positive"),
        ({"frames": [0]}, "frames"),
        ({"frames": []}, "empty"),
        ({"fps": float("nan")}, "fps"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2, "max_tokens": 99}, "not both"),
        ({"batch_size": {17: 2}}, r"no value for the bucket \(256, 256, 1\)"),
        ({"bucket_weights": {16: 1}}, "names 16"),
        ({"bucket_weights": [0, 0]}, "no bucket a weight"),
        ({"start": "middle"}, "start must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        planner_of([(64, 64, 9)], **settings)


def test_ready_made_sizes_and_lengths():
    assert bucket_sizes(512 * 512) == [(512, 512), (576, 448), (448, 576), (672, 384), (384, 672)]
    assert bucket_sizes(256 * 256, 64, [2]) == [(384, 192)]
    assert bucket_lengths(13) == [1, 5, 9, 13] and bucket_lengths(20, 8) == [1, 9, 17]
