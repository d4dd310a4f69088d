"""What the tests have workers run."""

import os
import threading
import time
import uuid
from pathlib import Path

import torch

from tests.cache.encoders import embed, keep

_computing, _lock = [0], threading.Lock()


def whose(sample, _):
    return sample | {"pid": os.getpid()}


def nested(sample, generator):
    noise = torch.rand(200_000, generator=generator)
    return sample | {"noise": noise[:3], "nested": [noise.bfloat16()], "array": noise.numpy()}


def crowd(sample, _):
    with _lock:
        _computing[0] += 1
    time.sleep(0.1)
    with _lock:
        seen, _computing[0] = _computing[0], _computing[0] - 1
    return sample | {"at_once": seen, "threads": torch.get_num_threads()}


def labelled(sample, _):
    return sample | {"label": torch.tensor(len(sample["text"]))}


class Model:
    """It leaves a file for each time that it is made."""

    def __init__(self, folder):
        Path(folder, f"{os.getpid()} {os.environ.get('CUDA_VISIBLE_DEVICES')} {uuid.uuid4()}").touch()

    def __call__(self, inputs):
        assert not torch.is_grad_enabled()
        return embed(inputs) if isinstance(inputs, list) else keep(inputs)
