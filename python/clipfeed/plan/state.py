"""How far training has come, and its stored form."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from clipfeed.arguments import whole_number
from clipfeed.plan.options import PlanOptions
from clipfeed.plan.planner import Planner

VERSION = 1
# Any later option is stored only where it differs from its default, so that it refuses no older state.
_ALWAYS_STORED = (  # noqa: SIM905
    "sizes frames fps batch_size max_tokens token_strides attention_cost bucket_weights upscale start "
    "clips_per_video random_crop random_flip shuffle seed last_batch sync_buckets fit"
).split()
Segments = tuple[tuple[int, int], ...]


class Position(NamedTuple):
    epoch: int = 0
    #: The epoch so far, as (ranks, steps) for each stretch on one number of ranks. Replicas count as one.
    segments: Segments = ()

    def on(self, ranks: int) -> tuple[Segments, int]:
        """The segments that are over, and the step at which so many ranks go on."""
        if self.segments and self.segments[-1][0] == ranks:
            return self.segments[:-1], self.segments[-1][1]
        return self.segments, 0

    def after(self, steps: int, ranks: int) -> "Position":
        finished, step = self.on(ranks)
        return Position(self.epoch, (*finished, (ranks, step + steps))) if steps else self


def describe(planner: Planner, fingerprint: str) -> dict[str, Any]:
    """All that a position is meaningful under, in a form that is small and survives JSON."""
    settings = {name: getattr(planner.options, name) for name in _ALWAYS_STORED}
    settings |= planner.options.changed(PlanOptions)
    settings |= {
        "sizes": list(dict.fromkeys(bucket[:2] for bucket in planner.buckets)),
        "frames": sorted({bucket.frames for bucket in planner.buckets}),
        "batch_size": planner.batch_sizes,
        "bucket_weights": planner.weights,
    }
    return {name: _brief(value) for name, value in {"data": fingerprint, **settings}.items()}


def differences(mine: Mapping[str, Any], theirs: Mapping[str, Any], where: str) -> list[str]:
    def shown(settings: Mapping[str, Any], name: str) -> str:
        return repr(settings[name]) if name in settings else "the default"

    return [
        f"{name} is {shown(mine, name)} here but {shown(theirs, name)} {where}"
        for name in {**mine, **theirs}
        if mine.get(name, ...) != theirs.get(name, ...)
    ]


def to_state(position: Position, description: Mapping[str, Any]) -> dict[str, Any]:
    segments = [list(segment) for segment in position.segments]
    return {
        "version": VERSION,
        "epoch": position.epoch,
        "segments": segments,
        "settings": json.loads(json.dumps(description)),
    }


def from_state(state: Mapping[str, Any], description: Mapping[str, Any]) -> Position:
    try:
        if state["version"] != VERSION:
            raise ValueError(
                f"the state has version {state['version']!r}, but this clipfeed reads up to {VERSION}"
            )
        if problems := differences(description, state["settings"], "in the state"):
            raise ValueError(f"the state is from other data or settings: {'; '.join(problems)}")
        segments = tuple(
            (whole_number("a segment's ranks", ranks), whole_number("a segment's steps", steps))
            for ranks, steps in state["segments"]
        )
        return Position(whole_number("the state's epoch", state["epoch"], least=0), segments)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"this is not the state of a VideoLoader ({error!r})") from None


def _brief(value: Any) -> Any:
    text = json.dumps(value)
    return (
        json.loads(text)
        if len(text) <= 120
        else f"{text[:40]}... {hashlib.sha256(text.encode()).hexdigest()[:16]}"
    )
