"""What an epoch's plan does with the data, in numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import plan
from clipfeed.plan.mixing import Mixture
from clipfeed.plan.planner import Planner


def summarise(mixture: Mixture, epoch: plan.Epoch) -> dict[str, Any]:
    """Of the first epoch, in a form fit for JSON."""
    planners, count = mixture.planners, len(mixture.buckets)
    step_buckets, sizes, fresh = np.moveaxis(epoch.overview(only_listed=True).astype(np.int64), 2, 0)
    costs = sizes * np.concatenate([planner.costs for planner in planners])[step_buckets]
    # The steps that are not listed have no repeats and no imbalance.
    full = np.array(epoch.full_steps(), np.int64) * costs.shape[1]
    batches = np.bincount(step_buckets.ravel(), minlength=count) + full
    clips = epoch.clips_by_bucket() + full * np.concatenate([planner.batch_sizes for planner in planners])
    fill = None
    if mixture.options.pack and epoch.steps:
        filled, costs = np.moveaxis(epoch.loads(), 2, 0)
        fill, costs = float(filled.mean() / mixture.options.max_tokens), costs.clip(1)
    tokens = clips * np.concatenate([planner.tokens for planner in planners])
    buckets = [own | {"dataset": i} for i, planner in enumerate(planners) for own in _buckets(planner)]
    samples = sum(mixture.usable)
    return {
        "samples": samples,
        "ranks": costs.shape[1],
        "steps": epoch.steps,
        "clips": int(clips.sum()),
        "repeats": int((sizes - fresh).sum()),
        "dropped": epoch.clips - int(clips.sum()),
        "imbalance": float((costs.max(1) / costs.mean(1) - 1).sum() / max(1, epoch.steps)),
        "fill": fill,
        "cropped": sum(bucket["cropped"] * bucket["samples"] for bucket in buckets) / samples,
        "upscaled": sum(bucket["upscaled"] for bucket in buckets),
        "reduced_to_one_frame": sum(len(reduced_to_one_frame(planner)) for planner in planners),
        "buckets": [
            own
            | (
                {"batch_size": None, "batches": None}
                if mixture.options.pack
                else {"batches": int(batches[i])}
            )
            for i, own in enumerate(buckets)
        ],
        "datasets": [
            {
                "samples": usable,
                "visits": visits / usable,
                "share_of_clips": float(clips[own].sum() / max(1, clips.sum())),
                "share_of_tokens": float(tokens[own].sum() / max(1, tokens.sum())),
            }
            for i, (usable, visits) in enumerate(zip(mixture.usable, mixture.visits, strict=True))
            for own in [np.equal(mixture.dataset_of, i)]
        ],
    }


def reduced_to_one_frame(planner: Planner) -> NDArray[np.int64]:
    """The videos that train as stills."""
    return np.flatnonzero((_lengths(planner) == 1) & (planner.shapes["num_frames"] > 1))


def _lengths(planner: Planner) -> NDArray[Any]:
    return planner.lengths(planner.assign(0))


def same_windows(planner: Planner) -> NDArray[np.bool_]:
    """The videos that give the same windows in every epoch, as far as the index tells.

    Under `start="keyframe"` there may be more, since it does not know their keyframes.
    """
    lengths, is_drawn = _lengths(planner), planner.options.start in ("random", "keyframe")
    if is_drawn and "bucket" not in planner.shapes:
        return np.asarray((lengths > 1) & (lengths == planner.capacity))
    return np.asarray(lengths > 1)


def cropped_shares(planner: Planner) -> NDArray[np.float64]:
    """Of each sample's picture, what its bucket's aspect ratio costs."""
    usable, width, height = _sizes(planner)
    stretch = width / height / np.where(usable, planner.shapes["aspect"], 1)
    crops = planner.resizes and planner.options.fit == "crop"
    return np.where(usable & crops, 1 - np.minimum(stretch, 1 / stretch), 0)


def enlargements(planner: Planner) -> NDArray[np.float64]:
    """Each sample's bucket's size over its own, along the side that grows more; 0 if it has none."""
    usable, width, height = _sizes(planner)
    return np.where(usable, np.maximum(width / planner.shapes["width"], height / planner.shapes["height"]), 0)


def _sizes(planner: Planner) -> tuple[NDArray[np.bool_], NDArray[Any], NDArray[Any]]:
    assigned = planner.assign(0)
    width, height, _ = np.array(planner.buckets)[assigned.clip(0)].T
    return assigned >= 0, width, height


def _buckets(planner: Planner) -> list[dict[str, Any]]:
    assigned = planner.assign(0)
    usable = assigned >= 0
    bucket, count = assigned[usable], len(planner.buckets)
    cropped = np.bincount(bucket, cropped_shares(planner)[usable], count)
    samples = np.bincount(bucket, minlength=count)
    upscaled = np.bincount(assigned[enlargements(planner) > 1], minlength=count)
    return [
        shape._asdict()
        | {
            "batch_size": planner.batch_sizes[i],
            "samples": int(samples[i]),
            "cropped": float(cropped[i] / max(1, samples[i])),
            "upscaled": int(upscaled[i]),
        }
        for i, shape in enumerate(planner.buckets)
    ]
