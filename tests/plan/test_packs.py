"""Packs keep the plan's promises, and are full and level."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clipfeed import bucket_lengths
from clipfeed.plan.mixing import Mixture, Share
from clipfeed.plan.options import PlanOptions
from clipfeed.plan.planner import Planner
from tests.plan.common import planner_of, shapes_of

NATIVE = {"max_pixels": 640 * 384, "frames": bucket_lengths(81), "pack": True, "max_tokens": 45_056}


def web_videos(count, seed=0):
    """A fifth are images."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([(1920, 1080), (596, 336), (720, 1280), (640, 480), (320, 240), (400, 400)], count)
    frames = np.where(rng.random(count) < 0.2, 1, rng.lognormal(3.2, 0.7, count) + 2)
    return np.column_stack([sizes, frames])


@st.composite
def mixtures(draw):
    shared = {
        "pack": True,
        "max_tokens": draw(st.sampled_from([2_000, 9_000, 45_056])),
        "seed": draw(st.integers(0, 99)),
        "shuffle": draw(st.booleans()),
        "last_batch": draw(st.sampled_from(["keep", "keep", "drop"])),
    }
    planners, shares = [], []
    for _ in range(draw(st.integers(1, 3))):
        shapes = shapes_of([(64, 64, 9), *web_videos(draw(st.integers(0, 80)), draw(st.integers(0, 9)))])
        shapes["extra_tokens"] = np.arange(len(shapes["width"]), dtype=np.int32) * 37 % 500
        own = draw(st.sampled_from([{"max_pixels": 640 * 384}, {"sizes": [(64, 64), (512, 256)]}]))
        own = own | draw(
            st.sampled_from([{}, {"clips_per_video": 3}, {"start": "tile"}, {"start": "every", "hop": 9}])
        )
        own |= {
            "frames": [1, 9, 33],
            "bucket_weights": draw(st.sampled_from([None, {1: 1, 33: 2}])),
            "extra_tokens": draw(st.sampled_from([0, 77, "extra_tokens"])),
            "pack_multiple": draw(st.sampled_from([1, 64])),
            "attention_cost": draw(st.sampled_from([0, 1e-4])),
        }
        planners.append(Planner(shapes, PlanOptions(**shared, **own)))
        shares.append(Share(draw(st.sampled_from([1, 1, 2.5]))))
    return Mixture(planners, shares)


def packs_of(epoch, ranks, steps=None):
    return [
        epoch.batch(step, rank)
        for step in range(epoch.steps if steps is None else steps)
        for rank in range(ranks)
    ]


def cost_of(mixture, bucket, sample):
    """Counted anew from the options."""
    planner, (width, height, frames) = mixture.planners[mixture.dataset_of[bucket]], mixture.buckets[bucket]
    options = planner.options
    extra = (
        planner.shapes["extra_tokens"][sample]
        if options.extra_tokens == "extra_tokens"
        else options.extra_tokens
    )
    tokens = (frames + 3) // 4 * (width // 16) * (height // 16) + int(extra)
    tokens += -tokens % options.pack_multiple
    return tokens * (1 + options.attention_cost * tokens)


def fresh(mixture, packs):
    return Counter((mixture.dataset_of[x[0]], *x[1:3]) for pack in packs for x in pack if not x[3])


@settings(max_examples=150)
@given(mixtures(), st.lists(st.tuples(st.integers(1, 9), st.floats(0, 1)), max_size=3), st.integers(1, 40))
def test_no_pack_passes_the_budget_and_each_clip_comes_once_on_any_ranks(mixture, changes, last_ranks):
    packs, finished = [], []
    for ranks, share in changes:
        epoch = mixture.plan(1, ranks, finished)
        if steps := int(share * epoch.steps):
            packs += packs_of(epoch, ranks, steps)
            finished.append((ranks, steps))
    epoch = mixture.plan(1, last_ranks, finished)
    packs += packs_of(epoch, last_ranks)
    for pack in packs:
        assert 0 < sum(cost_of(mixture, *clip[:2]) for clip in pack) <= mixture.options.max_tokens
    seen = fresh(mixture, packs)
    assert set(seen.values()) <= {1}
    if mixture.options.last_batch == "keep":
        assert len(seen) == epoch.clips
        assert (
            not any(clip[3] for pack in packs for clip in pack)
            or changes
            or epoch.clips < epoch.steps * last_ranks
        )


@pytest.mark.parametrize("count,ranks", [(3_000, 1), (3_000, 8), (40_000, 64)])
def test_packs_are_full_and_level(count, ranks):
    epoch = Mixture([planner_of(web_videos(count), **NATIVE)]).plan(0, ranks, even=True)
    costs, attention = np.moveaxis(epoch.loads(), 2, 0)
    full = np.argsort(costs.sum(1))[1:]  # one step may be short
    assert costs[full].mean() >= 0.99 * NATIVE["max_tokens"]
    assert abs(attention / attention.mean(1, keepdims=True) - 1)[full].max() <= 0.05


def test_a_sample_meets_other_neighbours_in_each_epoch():
    mixture = Mixture([planner_of(web_videos(2_000), **NATIVE)])
    pairs = [
        {
            (a[1], b[1])
            for pack in packs_of(mixture.plan(x, 4, even=True), 4)
            for a in pack
            for b in pack
            if a[1] < b[1]
        }
        for x in (0, 1)
    ]
    assert len(pairs[0] & pairs[1]) < 0.03 * len(pairs[0])


def test_large_clips_do_not_pile_up_at_the_end():
    planner = planner_of([(640, 384, 81)] * 100 + [(64, 64, 1)] * 60_000, **NATIVE | {"max_tokens": 25_000})
    costs = Mixture([planner]).plan(0, 1).loads()[:, 0, 0]
    assert np.sort(costs)[5:].min() >= 0.99 * 25_000


def test_a_clip_past_the_budget_is_shortened_or_left_out():
    planner = planner_of([(64, 64, 99), (160, 160, 99), (640, 384, 99)], **NATIVE | {"max_tokens": 350})
    assert [tuple(planner.buckets[i]) for i in planner.assign(0)[:2]] == [(64, 64, 81), (160, 160, 9)]
    assert list(planner.left_out()) == [(2, "even its shortest clip costs more than max_tokens=350")]


@given(st.integers(1, 5000), st.integers(1, 5000), st.integers(256, 2**21), st.booleans())
def test_a_native_size_keeps_the_aspect_within_the_area(width, height, max_pixels, upscale):
    planner = planner_of([(width, height, 1)], max_pixels=max_pixels, upscale=upscale)
    if not upscale and min(width, height) < 16:
        assert "smaller than every bucket" in next(planner.left_out())[1]
        return
    ((across, down, _),) = planner.buckets
    assert across % 16 == down % 16 == 0 and 0 < across * down <= max_pixels
    assert upscale or (across <= width and down <= height)
    scale = min(1, (max_pixels / width / height) ** 0.5)
    if min(width, height) * scale >= 16:
        assert abs(across - scale * width) < 16 and abs(down - scale * height) < 16
