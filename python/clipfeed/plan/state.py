"""The stored form of a position, and what becomes of one that other settings wrote."""

import hashlib
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from clipfeed.arguments import whole_number
from clipfeed.errors import printable, warn
from clipfeed.index.view import IndexView
from clipfeed.plan import recipes
from clipfeed.plan.migrate import recipe_of_settings
from clipfeed.plan.mixing import Mixture, Share
from clipfeed.plan.options import PlanOptions
from clipfeed.plan.planner import Planner
from clipfeed.plan.position import Position, Segments, Stage
from clipfeed.properties import cached_property

VERSION = 2
# Any later option is stored only where it differs from its default, so that it refuses no older state.
_ALWAYS_STORED = (  # noqa: SIM905
    "sizes frames fps batch_size max_tokens token_strides attention_cost bucket_weights upscale start "
    "clips_per_video random_crop random_flip shuffle seed last_batch sync_buckets fit"
).split()
# They change windows, but no batch's samples.
_NOT_PLANNED = (
    "start",
    "random_crop",
    "crop_scale",
    "crop_ratio",
    "random_flip",
    "fit",
    "caption_dropout",
    "captions",
)
_OF_ALL_DATASETS = ("shuffle", "seed", "last_batch", "sync_buckets")


def describe(planner: Planner, view: IndexView, share: Share) -> dict[str, Any]:
    """All that a position is meaningful under, in a form that is small and survives JSON."""
    settings = {name: getattr(planner.options, name) for name in _ALWAYS_STORED}
    settings |= planner.options.changed(PlanOptions)
    settings |= {
        "sizes": list(dict.fromkeys(bucket[:2] for bucket in planner.buckets)),
        "frames": sorted({bucket.frames for bucket in planner.buckets}),
        "batch_size": planner.batch_sizes,
        "bucket_weights": planner.weights,
    }
    if len(planner.starts.samples):  # they were read from the files, which may have been damaged since
        settings["the count of starts"] = f"checksum {planner.starts.checksum}"
    settings |= {name: x for name, x in share._asdict().items() if x != Share._field_defaults[name]}
    return {name: _brief(value) for name, value in (settings | view.identity).items()}


def differences(mine: Mapping[str, Any], theirs: Mapping[str, Any], where: str) -> list[str]:
    def shown(settings: Mapping[str, Any], name: str) -> str:
        return repr(settings[name]) if name in settings else "the default"

    return [
        f"{name} is {shown(mine, name)} here but {shown(theirs, name)} {where}"
        for name in {**mine, **theirs}
        if mine.get(name, ...) != theirs.get(name, ...)
    ]


class _Stored(NamedTuple):
    position: Position
    recipe: str | None
    checksum: int | None  #: of its plan


class States:
    """Writes the states of one loader, and judges those that it is given."""

    def __init__(self, mixture: Mixture, views: Sequence[IndexView]) -> None:
        self._mixture, self._views = mixture, views
        each = self._described = list(map(describe, mixture.planners, views, mixture.shares))
        data = [view.index.fingerprint for view in views]
        self.settings: dict[str, Any] = {"data": data[0], **each[0]}
        self._former = views[0].former if len(views) == 1 else {}
        if len(views) > 1:
            self.settings = {"data": _brief(data), "datasets": len(views)} | {
                name if name in _OF_ALL_DATASETS else f"{name} of dataset {number}": value
                for number, settings in enumerate(each, 1)
                for name, value in settings.items()
            }
        self._default_heads = [
            f"start of dataset {number}" if len(views) > 1 else "start"
            for number, (view, settings) in enumerate(zip(views, each, strict=True), 1)
            if view.kind == "latent" and settings["start"] == "head"
        ]

    def write(self, position: Position) -> dict[str, Any]:
        # One value, since torch.distributed.checkpoint refuses a checkpoint that lacks a key.
        plan = {
            "checksum": self.plan,
            "recipe": self._recipe,
            "earlier": position.earlier,
            "even": position.even,
            "later_even": position.later_even,
            "steps_before": position.steps_before,
        }
        state = {
            "version": VERSION,
            "epoch": position.epoch,
            "segments": position.segments,
            "settings": self.settings,
            "digests": self._digests | {"plan": json.dumps(plan), "settings": len(self.settings)},
        }
        return dict(json.loads(json.dumps(state)))

    def read(self, state: Mapping[str, Any], strict: bool, epoch_steps: Callable[[], int]) -> Position:
        """A state of version 1 does not count the steps of earlier epochs, so each gets `epoch_steps()`."""
        try:
            stored = _parse(state, epoch_steps)
            same = state["settings"] == self.settings and not _lost_settings(state)
            if same and not (stored.position.segments and self._drew_other_buckets(stored)):
                return stored.position
            return self._despite_changes(stored, state, strict)
        except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
            raise ValueError(f"this is not the state of a VideoLoader ({error!r})") from None

    @property
    def plan(self) -> int:
        return self._digests["plan"]

    def _drew_other_buckets(self, stored: _Stored) -> bool:
        """A cache keeps the buckets that it has drawn, so its plan depends on its folder's past."""
        return bool(self._mixture.variants) and stored.checksum not in (None, self.plan)

    def _despite_changes(self, stored: _Stored, state: Mapping[str, Any], strict: bool) -> Position:
        settings = state["settings"]
        same_data = settings["data"] == self.settings["data"]
        corrected = settings["data"] == self._former.get("fingerprint")
        changes = differences(self.settings, {**settings, "data": self.settings["data"]}, "in the state")
        if (count := settings.get("datasets", 1)) != len(self._views):
            changes = [f"there are {len(self._views)} dataset(s) here but {count} in the state"]
        if _lost_settings(state):
            changes.append("the state was saved with options that are not given here")
        if not changes and same_data:
            changes.append("this cache's folder has drawn other buckets than the state's")
        # Latents were once cut at random by default, and a state does not say what was chosen.
        moved = [name for name in self._default_heads if settings.get(name) == "random"]
        refused = strict and (len(changes) > len(moved) or not (same_data or corrected))
        if not same_data:
            change = self._data_change(state.get("digests", {}))
            changes.insert(0, "this release reads some files more exactly" if corrected else change)
        position, outcome = self._going_on(stored, settings)
        message = f"the state is from other data or settings: {'; '.join(changes)}"
        if refused:
            raise ValueError(printable(f"{message}. Undo that, or give strict=False to go on {outcome}"))
        warn(f"{message}. Training goes on {outcome}")
        return position

    def _going_on(self, stored: _Stored, settings: Mapping[str, Any]) -> tuple[Position, str]:
        position = stored.position
        if self._has_same_plan(stored, settings) and all(map(self._can_rebuild, position.earlier)):
            return position, "from the same batch"
        if position.has_begun:
            stages = [*position.earlier]
            if position.segments:
                stages.append(self._stage(stored, settings))
            if all(map(self._can_rebuild, stages)):
                position = replace(position, segments=(), earlier=tuple(stages))
                return position, f"inside epoch {position.epoch}, with the samples that it has not had"
            position = position.next_epoch()
        return position, f"from the start of epoch {position.epoch}"

    def _has_same_plan(self, stored: _Stored, settings: Mapping[str, Any]) -> bool:
        if stored.checksum is not None:
            return stored.checksum == self.plan
        corrected = settings["data"] == self._former.get("fingerprint")
        same_shapes = corrected and self._former["same_shapes"] and not self._mixture.options.fps
        planned = (name for name in self.settings if name not in ("data", *_NOT_PLANNED))
        return (
            (settings["data"] == self.settings["data"] or same_shapes)
            and not self._mixture.options.takes_all_windows
            and all(settings.get(x) == self.settings[x] for x in planned)
        )

    def _stage(self, stored: _Stored, settings: Mapping[str, Any]) -> Stage:
        recipe, checksum = stored.recipe, stored.checksum
        if recipe is None:
            recipe = recipe_of_settings(settings, self._described, self._mixture)
        if checksum is None and (old := self._rebuilt(recipe)):  # the same data and settings vouch for it
            described = describe(old.planners[0], self._views[0], old.shares[0])
            if settings == {"data": self._views[0].index.fingerprint, **described}:
                checksum = self._checksum(old)
        return Stage(
            recipe, -1 if checksum is None else checksum, stored.position.segments, stored.position.even
        )

    def _rebuilt(self, recipe: str) -> Mixture | None:
        try:
            return recipes.rebuilt(recipe, self._mixture)
        except (ValueError, KeyError):
            return None

    def _can_rebuild(self, stage: Stage) -> bool:
        """Whether this loader's data gives that stage's very batches."""
        old = self._rebuilt(stage.recipe)
        return bool(
            old and self._checksum(old) == stage.checksum and recipes.has_same_windows(old, self._mixture)
        )

    def _data_change(self, then: Mapping[str, Any]) -> str:
        now, rejected = self._digests, [item for view in self._views for item in view.rejected]
        change = "files or captions were added, removed or edited"
        if then and then["samples"] != now["samples"]:
            change = f"it has {now['samples']:,} samples here but {then['samples']:,} in the state"
        elif then and then["keys"] != now["keys"]:
            change = "samples were renamed, exchanged or put in another order"
        elif then:
            change = "captions were edited" if then["files"] == now["files"] else "files were replaced"
        lost = rejected and then.get("keys") != now["keys"]
        return f"the data is not the same: {change}" + (
            f" (left out now: {rejected[0].reason})" if lost else ""
        )

    @cached_property
    def _recipe(self) -> str:
        return recipes.recipe_of(recipes.settings_of(self._mixture), self._mixture.variants)

    @cached_property
    def _of_views(self) -> list[dict[str, int]]:
        return [view.digests() for view in self._views]

    @cached_property
    def _digests(self) -> dict[str, int]:
        joined = {name: _joined([x[name] for x in self._of_views]) for name in self._of_views[0]}
        return joined | {"samples": sum(map(len, self._views)), "plan": self._checksum(self._mixture)}

    def _checksum(self, mixture: Mixture) -> int:
        """It is equal wherever every rank's batches hold the same samples."""
        return _joined([self._checksum_of(mixture, i) for i in range(len(mixture.planners))])

    def _checksum_of(self, mixture: Mixture, dataset: int) -> int:
        planner, digests = mixture.planners[dataset], self._of_views[dataset]
        options, assigned = planner.options, planner.assign(0)
        order = [
            options.seed,
            options.shuffle,
            options.clips_per_video,
            options.last_batch,
            options.sync_buckets,
        ]
        dealt: list[Any] = [digests["keys"], *order, planner.batch_sizes, planner.costs, planner.weights]
        if planner.weights:  # other epochs draw other buckets
            dealt += [digests["files"], planner.buckets, zlib.crc32(planner.capacity.data), options.upscale]
            dealt += [zlib.crc32(turn.data) for turn in planner.turns]
        tiles = planner.tiles(assigned)
        dealt += [
            mixture.visits[dataset],
            tiles is not None and [zlib.crc32(tiles.data), planner.windows],
        ]
        if options.pack:
            dealt += [options.max_tokens, *(zlib.crc32(x.data) for x in planner.packed(assigned))]
        return zlib.crc32(assigned.data, zlib.crc32(json.dumps(dealt).encode()))


def _parse(state: Mapping[str, Any], epoch_steps: Callable[[], int]) -> _Stored:
    if state["version"] not in range(1, VERSION + 1):
        raise ValueError(
            f"the state has version {state['version']!r}, but this clipfeed reads up to {VERSION}"
        )
    epoch, segments = whole_number("the state's epoch", state["epoch"], least=0), _segments(state["segments"])
    if state["version"] == 1:  # its run goes on as it began, with each epoch at its own length
        checksum = state.get("digests", {}).get("plan")
        position = Position(epoch, segments, (), False, epoch and epoch * epoch_steps(), later_even=False)
        return _Stored(position, None, checksum if isinstance(checksum, int) else None)
    plan = json.loads(state["digests"]["plan"])
    earlier = tuple(Stage(x[0], x[1], _segments(x[2]), x[3]) for x in plan["earlier"])
    before = whole_number("the state's steps", plan["steps_before"], least=0, most=2**63)
    position = Position(epoch, segments, earlier, plan["even"], before, plan["later_even"])
    return _Stored(position, plan["recipe"], plan["checksum"])


def _segments(stored: Any) -> Segments:
    return tuple(
        (whole_number("a segment's ranks", ranks), whole_number("a segment's steps", steps))
        for ranks, steps in stored
    )


def _joined(checksums: list[int]) -> int:
    return checksums[0] if len(checksums) == 1 else zlib.crc32(json.dumps(checksums).encode())


def _lost_settings(state: Mapping[str, Any]) -> bool:
    """torch.distributed.checkpoint loads only the keys that the new loader's own state has."""
    return bool(state.get("digests", {}).get("settings", 0) > len(state["settings"]))


def _brief(value: Any) -> Any:
    text = json.dumps(value)
    return (
        json.loads(text)
        if len(text) <= 120
        else f"{text[:40]}... {hashlib.sha256(text.encode()).hexdigest()[:16]}"
    )
