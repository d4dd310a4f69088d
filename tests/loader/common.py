import threading

import torch

from clipfeed import VideoLoader

OPTIONS = {"sizes": [(32, 24), (24, 32)], "frames": [1, 5, 9], "batch_size": 2, "num_workers": 2}
earlier_threads = []


def loader_of(source, **options):
    return VideoLoader(source, **OPTIONS | options)


def plain(batches):
    """Batches in a form that compares with ==."""
    return [
        {name: value.tolist() if isinstance(value, torch.Tensor) else value for name, value in batch.items()}
        for batch in batches
    ]


def fresh_clips(batches):
    """The key and frames of every clip that is no repeat."""
    return [
        (key, tuple(frames.tolist()))
        for batch in batches
        for key, frames, repeat in zip(batch["key"], batch["frame_indices"], batch["repeat"], strict=True)
        if not repeat
    ]


def worker_threads():
    """Those that this test has started. A framework may still hold the loader of an earlier one."""
    return [x for x in threading.enumerate() if x.name.startswith("clipfeed-") and x not in earlier_threads]


def of_first_release(state):
    return {name: state[name] for name in ("epoch", "segments", "settings")} | {"version": 1}
