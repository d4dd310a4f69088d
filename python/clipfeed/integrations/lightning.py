"""A callback that keeps Lightning's counts and a loader's position in step when a run resumes.

Lightning adds it to every `Trainer` through an entry point. It does nothing unless our loader trains.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clipfeed.loader.pipeline import Pipeline

_KEY = "clipfeed"


class _Resuming:
    def __init__(self) -> None:
        self._saved: list[Any] | None = None  # from the checkpoint that is being resumed
        self._trained = 0  # batches of this pass

    def on_train_batch_start(self, *_: Any) -> None:
        self._trained += 1

    def on_train_epoch_start(self, *_: Any) -> None:
        self._trained = 0

    def on_save_checkpoint(self, trainer: Any, _: Any, checkpoint: dict[str, Any]) -> None:
        """A DataLoader has no state, and its workers have taken batches that did not train."""
        if wrapped := _wrapped(trainer):
            checkpoint[_KEY] = [
                x.states.write(x.schedule.position_after_training(self._trained)) for x in wrapped
            ]

    def on_load_checkpoint(self, trainer: Any, _: Any, checkpoint: dict[str, Any]) -> None:
        self._saved = checkpoint.get(_KEY, []) if trainer.state.fn == "fit" else None

    def on_train_start(self, trainer: Any, _: Any) -> None:
        saved, self._saved, self._trained = self._saved, None, 0
        loop, pipelines = trainer.fit_loop, list(map(_pipeline_of, _loaders(trainer)))
        if saved is None or not any(pipelines):
            return
        for pipeline in filter(None, pipelines):
            pipeline.schedule.keep_one_length()
        if wrapped := _wrapped(trainer):
            for i, pipeline in enumerate(wrapped):
                if saved:
                    pipeline.restore(saved[i], strict=True)
                else:
                    pipeline.schedule.seek(loop.epoch_progress.current.processed, _batches_done(loop))
        if len(pipelines) == 1 and pipelines[0]:
            _align_batches(loop, pipelines[0], trainer.num_training_batches)
        _mend_epochs(loop)
        if wrapped:  # their workers began before the position was known
            for pipeline in wrapped:
                pipeline.set_epoch(loop.epoch_progress.current.processed)
            iter(loop._data_fetcher)


def _loaders(trainer: Any) -> list[Any]:
    combined = trainer.fit_loop._combined_loader
    return list(combined.flattened) if combined else []


def _pipeline_of(loader: Any) -> "Pipeline | None":
    """Of one of our loaders, or of a DataLoader that is built on one."""
    if "clipfeed.loader.pipeline" not in sys.modules:
        return None
    from clipfeed.loader.pipeline import Pipeline

    found = (getattr(owner, "_pipeline", None) for owner in (loader, getattr(loader, "batch_sampler", None)))
    return next((x for x in found if isinstance(x, Pipeline)), None)


def _wrapped(trainer: Any) -> list["Pipeline"]:
    """Those of the DataLoaders that Lightning cannot save by itself."""
    return [
        x for loader in _loaders(trainer) if not hasattr(loader, "state_dict") and (x := _pipeline_of(loader))
    ]


def _batches_done(loop: Any) -> int:
    progress = loop.epoch_loop.batch_progress
    return 0 if progress.is_last_batch else int(progress.current.processed)


def _align_batches(loop: Any, pipeline: "Pipeline", length: int) -> None:
    """Lightning counts on from the saved batch to the epoch's length, which other ranks have changed."""
    counts, schedule = loop.epoch_loop.batch_progress.current, pipeline.schedule
    if counts.processed and length == schedule.whole_epoch().steps:  # or else `limit_train_batches` decides
        left = schedule.steps_left(schedule.upcoming) if schedule.upcoming.has_begun else 0
        shift = length - left - counts.processed
        for name in ("ready", "started", "processed", "completed"):
            setattr(counts, name, getattr(counts, name) + shift)


def _mend_epochs(loop: Any) -> None:
    """After a checkpoint of an epoch's last batch, Lightning goes on to the next without counting its start.

    The next checkpoint would then seem to be from an epoch's end.
    """
    progress = loop.epoch_progress
    if loop.restarted_mid_epoch and progress.total.started == progress.total.processed:
        progress.increment_ready()
        progress.increment_started()


def _callback(package: str) -> Any:
    """Each of Lightning's two packages wants a subclass of its own `Callback`."""
    base = importlib.import_module(f"{package}.callbacks").Callback
    members = {"__reduce__": lambda self: (_callback, (package,), vars(self))}  # for a spawned rank
    return type("ResumeClipfeed", (_Resuming, base), members)()


def for_lightning() -> Any:
    return _callback("lightning.pytorch")


def for_pytorch_lightning() -> Any:
    return _callback("pytorch_lightning")
