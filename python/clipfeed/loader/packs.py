"""Collates clips of any shapes and datasets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from clipfeed.collate import Batch
from clipfeed.errors import ClipfeedError
from clipfeed.loader.spec import Clip
from clipfeed.loader.spec_maker import SpecMaker

_TAKEN = ("grid", "cu_seqlens")


def check_packable(sources: Sequence[SpecMaker]) -> None:
    if len({source.view.kind for source in sources}) > 1:
        raise ValueError("pack=True cannot put latents and videos in one batch")
    for source in sources:
        if taken := [name for name in _TAKEN if name in (*source.view.streams, *source.options.columns)]:
            raise ValueError(
                f"with pack=True the batch has its own {taken[0]!r}; rename that stream or column"
            )


def collate_pack(
    sources: Sequence[SpecMaker], clips: Sequence[Clip], pin_memory: bool, has_streams: bool = True
) -> Batch:
    """Values are listed, with None for a clip whose dataset lacks them. The few small facts are stacked."""
    clips, stream = _within_budget(clips, sources[0].options.max_tokens or 0), sources[0].stream
    of_streams = [
        key for x in sources for name, own in x.view.streams.items() for key in own.stream._keys(name)
    ]
    if sources[0].options.transform or not has_streams:  # a transform may have removed them
        of_streams = []
    names = dict.fromkeys([*(name for clip in clips for name in clip.sample), *of_streams])
    flags = {f"has_{name}": name for source in sources for name in source.view.streams}
    batch: Batch = {}
    for name in names:
        values: list[Any] = [clip.sample.get(name) for clip in clips]
        if name in flags:
            values = [_flag(x, clip, flags[name]) for x, clip in zip(values, clips, strict=True)]
        values = [_placed(x, stream.batch_axis, pin_memory) if torch.is_tensor(x) else x for x in values]
        is_fact = (name in flags or name in ("crop", "flip")) and all(map(torch.is_tensor, values))
        batch[name] = torch.stack(values) if is_fact else values
    tokens = [clip.tokens for clip in clips if clip.tokens]
    return stream.arrange(batch) | {
        "grid": torch.from_numpy(np.array([x.grid for x in tokens], np.int64)),
        "cu_seqlens": torch.from_numpy(np.cumsum([0, *(x.length for x in tokens)], dtype=np.int32)),
        "repeat": torch.from_numpy(np.array([clip.repeat for clip in clips], bool)),
    }


def _flag(given: object, clip: Clip, stream: str) -> object:
    return torch.tensor(stream in clip.sample) if given is None else given


def _placed(tensor: torch.Tensor, has_batch_axis: bool, pin_memory: bool) -> torch.Tensor:
    tensor = tensor[0] if has_batch_axis and tensor.shape[:1] == (1,) else tensor
    return tensor.pin_memory() if pin_memory and tensor.is_cpu else tensor


def _within_budget(clips: Sequence[Clip], budget: int) -> list[Clip]:
    """A stand-in may cost more than the sample that was planned. The pack then goes without it."""
    kept, room = [], budget - sum(clip.tokens.cost for clip in clips if clip.tokens and not clip.repeat)
    for clip in clips:
        assert clip.tokens
        if clip.repeat and clip.tokens.cost > room:
            continue
        room -= clip.tokens.cost if clip.repeat else 0
        kept.append(clip)
    if not kept:
        reason = next(iter(clips[0].failures.values()), "")
        raise ClipfeedError(f"no stand-in for a bad sample fits into max_tokens: {reason}")
    return kept
