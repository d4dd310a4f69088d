import threading

import torch

from clipfeed import VideoLoader

OPTIONS = {"sizes": [(32, 24), (24, 32)], "frames": [1, 5, 9], "batch_size": 2, "num_workers": 2}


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
    return [thread for thread in threading.enumerate() if thread.name.startswith("clipfeed-")]


def of_first_release(state):
    return {name: state[name] for name in ("epoch", "segments", "settings")} | {"version": 1}
