"""What an epoch's plan does with the data, in numbers."""

from typing import Any

import numpy as np

from clipfeed._native import plan
from clipfeed.plan.planner import Planner


def summarise(planner: Planner, epoch: plan.Epoch) -> dict[str, Any]:
    """Of the first epoch, in a form fit for JSON."""
    crops = planner.resizes and planner.options.fit == "crop"
    assigned = planner.assign(0)
    usable = assigned >= 0
    bucket = assigned[usable]
    width, height, aspect, num_frames = (
        planner.shapes[name][usable] for name in ("width", "height", "aspect", "num_frames")
    )
    to_width, to_height, length = np.array(planner.buckets)[bucket].T
    stretch = to_width / to_height / aspect
    cropped = 1 - np.minimum(stretch, 1 / stretch) if crops else np.zeros(len(bucket))
    upscaled = (to_width > width) | (to_height > height)

    step_buckets, sizes, fresh = np.moveaxis(epoch.overview().astype(np.int64), 2, 0)
    costs = sizes * np.array(planner.costs)[step_buckets]
    count = len(planner.buckets)
    samples, batches, upscale_counts = (
        np.bincount(values, minlength=count) for values in (bucket, step_buckets.ravel(), bucket[upscaled])
    )
    crop_sums = np.bincount(bucket, cropped, count)
    return {
        "samples": len(bucket),
        "ranks": costs.shape[1],
        "steps": epoch.steps,
        "clips": int(fresh.sum()),
        "repeats": int((sizes - fresh).sum()),
        "dropped": len(bucket) * planner.options.clips_per_video - int(fresh.sum()),
        "imbalance": float((costs.max(1) / costs.mean(1)).mean() - 1) if epoch.steps else 0.0,
        "cropped": float(cropped.mean()),
        "upscaled": int(upscaled.sum()),
        "reduced_to_one_frame": int(((length == 1) & (num_frames > 1)).sum()),
        "one_possible_start": int(((length == planner.capacity[usable]) & (length > 1)).sum()),
        "buckets": [
            shape._asdict()
            | {
                "batch_size": planner.batch_sizes[i],
                "samples": int(samples[i]),
                "batches": int(batches[i]),
                "cropped": float(crop_sums[i] / max(1, samples[i])),
                "upscaled": int(upscale_counts[i]),
            }
            for i, shape in enumerate(planner.buckets)
        ],
    }
