"""How far training has come, and its stored form."""

import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from clipfeed.arguments import whole_number
from clipfeed.errors import printable, warn
from clipfeed.index.view import IndexView
from clipfeed.plan.mixing import Mixture, Share
from clipfeed.plan.options import PlanOptions
from clipfeed.plan.planner import Planner
from clipfeed.properties import cached_property

VERSION = 1
# Any later option is stored only where it differs from its default, so that it refuses no older state.
_ALWAYS_STORED = (  # noqa: SIM905
    "sizes frames fps batch_size max_tokens token_strides attention_cost bucket_weights upscale start "
    "clips_per_video random_crop random_flip shuffle seed last_batch sync_buckets fit"
).split()
# They change windows, but no batch's samples.
_NOT_PLANNED = ("start", "random_crop", "crop_scale", "random_flip", "fit", "caption_dropout", "captions")
_OF_ALL_DATASETS = ("shuffle", "seed", "last_batch", "sync_buckets")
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


class States:
    """Writes the states of one loader, and judges those that it is given."""

    def __init__(self, mixture: Mixture, views: Sequence[IndexView]) -> None:
        self._mixture, self._views = mixture, views
        each = list(map(describe, mixture.planners, views, mixture.shares))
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
        state = {
            "version": VERSION,
            **position._asdict(),
            "settings": self.settings,
            "digests": self._digests | {"settings": len(self.settings)},
        }
        return dict(json.loads(json.dumps(state)))

    def read(self, state: Mapping[str, Any], strict: bool) -> Position:
        try:
            if state["version"] != VERSION:
                raise ValueError(
                    f"the state has version {state['version']!r}, but this clipfeed reads up to {VERSION}"
                )
            segments = tuple(
                (whole_number("a segment's ranks", ranks), whole_number("a segment's steps", steps))
                for ranks, steps in state["segments"]
            )
            position = Position(whole_number("the state's epoch", state["epoch"], least=0), segments)
            same = state["settings"] == self.settings and not _lost_settings(state)
            if same and not (position.segments and self._drew_other_buckets(state)):
                return position
            return self._despite_changes(position, state, strict)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"this is not the state of a VideoLoader ({error!r})") from None

    @property
    def plan(self) -> int:
        return self._digests["plan"]

    def _drew_other_buckets(self, state: Mapping[str, Any]) -> bool:
        """A cache keeps the buckets that it has drawn, so its plan depends on its folder's past."""
        kept = any(planner.weights and planner.turns for planner in self._mixture.planners)
        return kept and state.get("digests", {}).get("plan", self.plan) != self.plan

    def _despite_changes(self, position: Position, state: Mapping[str, Any], strict: bool) -> Position:
        settings, digests = state["settings"], state.get("digests", {})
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
            changes.insert(
                0, "this release reads some files more exactly" if corrected else self._data_change(digests)
            )
        if "plan" in digests:
            same_plan = digests["plan"] == self._digests["plan"]
        else:  # the first release stored no digests
            same_shapes = corrected and self._former["same_shapes"] and not self._mixture.options.fps
            planned = (name for name in self.settings if name not in ("data", *_NOT_PLANNED))
            same_plan = (
                (same_data or same_shapes)
                and not self._mixture.options.takes_all_windows
                and all(settings.get(x) == self.settings[x] for x in planned)
            )
        if not same_plan and position.segments:
            position = Position(position.epoch + 1)
        outcome = "from the same batch" if same_plan else f"from the start of epoch {position.epoch}"
        message = f"the state is from other data or settings: {'; '.join(changes)}"
        if refused:
            raise ValueError(printable(f"{message}. Undo that, or give strict=False to go on {outcome}"))
        warn(f"{message}. Training goes on {outcome}")
        return position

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
    def _digests(self) -> dict[str, int]:
        """`plan` is equal wherever every rank's batches hold the same samples."""
        each = list(map(self._digests_of, range(len(self._views))))
        if len(each) == 1:
            return each[0]
        joined = {name: zlib.crc32(json.dumps([x[name] for x in each]).encode()) for name in each[0]}
        return joined | {"samples": sum(map(len, self._views))}

    def _digests_of(self, dataset: int) -> dict[str, int]:
        planner, digests = self._mixture.planners[dataset], self._views[dataset].digests()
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
            self._mixture.visits[dataset],
            tiles is not None and [zlib.crc32(tiles.data), planner.windows],
        ]
        return digests | {"plan": zlib.crc32(assigned.data, zlib.crc32(json.dumps(dealt).encode()))}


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
