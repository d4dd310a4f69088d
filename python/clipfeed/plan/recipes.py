"""A plan's options as short text, from which a loader with other options finds what that plan has seen."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from clipfeed._native import plan
from clipfeed.plan.mixing import Mixture, Share
from clipfeed.plan.options import PlanOptions
from clipfeed.plan.planner import Planner
from clipfeed.plan.position import Position

Settings = dict[str, Any]  #: of one dataset: its options that differ from their defaults, and its share
_OF_ALL_WINDOWS = ("start", "hop", "frames", "fps", "stride")


def settings_of(mixture: Mixture) -> list[Settings]:
    return [
        planner.options.changed(PlanOptions)
        | {name: x for name, x in share._asdict().items() if x != Share._field_defaults[name]}
        for planner, share in zip(mixture.planners, mixture.shares, strict=True)
    ]


def recipe_of(each: list[Settings], variants: int) -> str:
    """What all datasets share stands once."""
    each = [{name: _written(name, value) for name, value in own.items()} for own in each]
    shared = {name: x for name, x in each[0].items() if all(own.get(name, ...) == x for own in each)}
    own = [{name: x for name, x in settings.items() if name not in shared} for settings in each]
    return json.dumps({"all": shared, "each": own, "variants": variants}, separators=(",", ":"))


def rebuilt(recipe: str, present: Mixture) -> Mixture:
    """On the first of the present datasets. Raises `ValueError` if that cannot be done."""
    stored, planners, shares = json.loads(recipe), [], []
    for own, now in zip(stored["each"], present.planners[: len(stored["each"])], strict=True):
        settings = {name: _read(value) for name, value in (stored["all"] | own).items()}
        shares.append(Share(**{name: settings.pop(name) for name in Share._fields if name in settings}))
        options = PlanOptions(**settings)
        counts_windows = options.takes_all_windows or now.options.takes_all_windows
        if counts_windows and any(getattr(options, x) != getattr(now.options, x) for x in _OF_ALL_WINDOWS):
            raise ValueError("the videos are cut into other windows")
        planner = Planner(now.shapes, options, now.resizes, now.starts)
        if stored["variants"] and planner.weights:
            planner = planner.taking_turns(list(map(planner.assign, range(stored["variants"]))))
        planners.append(planner)
    return Mixture(planners, shares)


def has_same_windows(old: Mixture, new: Mixture) -> bool:
    """Where an epoch has all of a sample's windows, their numbers mean the same only at the same length."""
    for then, now in zip(old.planners, new.planners, strict=False):
        if not now.options.takes_all_windows:
            continue
        if (then.weights or now.weights) and (then.weights, then.options.seed) != (
            now.weights,
            now.options.seed,
        ):
            return False
        lengths = [x.lengths(x.assign(0)) for x in (then, now)]
        if ((lengths[0] != lengths[1]) & (np.minimum(*lengths) > 0)).any():
            return False
    return True


def seen_before(position: Position, present: Mixture) -> plan.Seen | None:
    """What the epoch's earlier stages have trained on."""
    seen = None
    for stage in position.earlier:
        seen = (
            rebuilt(stage.recipe, present).plan(position.epoch, None, stage.segments, seen, stage.even).seen()
        )
    return seen


def _written(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {"items": [[_written("", key), _written("", x)] for key, x in value.items()]}
    plain = np.asarray(value).tolist() if not isinstance(value, int) else value
    if name == "frames" and isinstance(plain, list) and len(plain) > 3 and len(set(np.diff(plain))) == 1:
        return {"range": [plain[0], plain[-1] + 1, plain[1] - plain[0]]}
    return plain


def _read(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "range" in value:
        return range(*value["range"])
    return {tuple(key) if isinstance(key, list) else key: x for key, x in value["items"]}
