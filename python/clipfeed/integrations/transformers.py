"""The mixin for the `Trainer` of transformers.

The Trainer resumes by its own count of steps, and how it sets the epoch differs among its releases. So it is
given one unbroken stream of batches, whose position is kept in the Trainer's state.
"""

import itertools
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import IterableDataset

from clipfeed.collate import Batch
from clipfeed.integrations.accelerate import manage
from clipfeed.integrations.metrics import Gatherer
from clipfeed.loader.resumable import Resumable

_KEY = "clipfeed"  # among the states of the callbacks


class TrainerMixin:
    """Lets a `Trainer` take a `VideoLoader` or a `LatentCache` as `train_dataset` and as `eval_dataset`.

    Put it first: `class VideoTrainer(clipfeed.TrainerMixin, Trainer)`. The loaders choose the batch sizes.
    """

    def get_train_dataloader(self: Any) -> Any:
        if not isinstance(self.train_dataset, Resumable):
            return super().get_train_dataloader()  # type: ignore[misc]
        manage(self.train_dataset, self.accelerator)
        return _Training(self, self.train_dataset)

    def get_eval_dataloader(self: Any, eval_dataset: Any = None) -> Any:
        loader = self.eval_dataset if eval_dataset is None else eval_dataset
        loader = self.eval_dataset[loader] if isinstance(loader, str) else loader
        if not isinstance(loader, Resumable):
            return super().get_eval_dataloader(eval_dataset)  # type: ignore[misc]
        return _Evaluation(self, loader)

    def get_test_dataloader(self: Any, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Resumable):
            return super().get_test_dataloader(test_dataset)  # type: ignore[misc]
        return _Evaluation(self, test_dataset)

    def prediction_step(
        self: Any, model: Any, inputs: Any, prediction_loss_only: bool, **options: Any
    ) -> Any:
        clips = Gatherer.of(self.accelerator).clips
        has_labels = self.label_names and all(name in inputs for name in self.label_names)
        if clips and not has_labels and _has_own_loss(self):
            with torch.no_grad(), self.compute_loss_context_manager():
                return self.compute_loss(model, self._prepare_inputs(inputs)).mean().expand(clips), None, None
        loss, *outputs = super().prediction_step(model, inputs, prediction_loss_only, **options)  # type: ignore[misc]
        return (loss.expand(clips) if clips and loss is not None else loss), *outputs

    def _save_checkpoint(self: Any, *arguments: Any, **options: Any) -> None:
        if isinstance(self.train_dataset, Resumable):
            self.state.stateful_callbacks[_KEY] = self.train_dataset.state_dict()
        super()._save_checkpoint(*arguments, **options)  # type: ignore[misc]


def _has_own_loss(trainer: Any) -> bool:
    from transformers import Trainer

    return type(trainer).compute_loss is not Trainer.compute_loss


def _for_model(trainer: Any, batch: Batch) -> Batch:
    """The Trainer's own loss calls the model with every key."""
    if _has_own_loss(trainer) or not trainer.args.remove_unused_columns:
        return batch
    trainer._set_signature_columns_if_needed()
    return {name: value for name, value in batch.items() if name in trainer._signature_columns}


class _Training:
    batch_size, drop_last = None, False  # as `skip_first_batches` passes them on

    def __init__(self, trainer: Any, loader: Resumable) -> None:
        self._trainer, self._loader, self._has_begun = trainer, loader, False
        self.dataset, self.prefetch_factor, self.collate_fn = _Resumed(self), None, _unchanged

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        return self.batches(len(self))

    @property
    def samples(self) -> int:
        return sum(self._loader._pipeline.mixture.visits)

    def counted(self) -> tuple[int, int]:
        """The epoch and the batches in it, by the Trainer's count of steps."""
        accumulated = self._trainer.args.gradient_accumulation_steps
        epoch, updates = divmod(self._trainer.state.global_step, -(-len(self) // accumulated))
        return epoch, updates * accumulated

    def batches(self, count: int) -> Iterator[Batch]:
        schedule = self._loader._pipeline.schedule
        if not self._has_begun:
            self._has_begun = True
            if state := self._trainer.state.stateful_callbacks.get(_KEY):
                self._loader.load_state_dict(state)
            else:
                schedule.seek(*self.counted())
        schedule.stay_in_epoch()
        for batch in self._loader.steps(schedule.upcoming.steps + count):
            yield _for_model(self._trainer, batch)


class _Resumed(IterableDataset[Any]):
    """To resume, the Trainer iterates over a loader's `dataset` and throws the first batches away."""

    def __init__(self, training: _Training) -> None:
        self._training = weakref.proxy(training)

    def __len__(self) -> int:
        return int(self._training.samples)

    def __iter__(self) -> Iterator[Any]:
        _, skipped = self._training.counted()
        return itertools.chain([None] * skipped, self._training.batches(len(self._training) - skipped))


def _unchanged(batch: Any) -> Any:
    return batch


class _Evaluation:
    """Each evaluation has the same clips. Its loss is the mean over them, whatever the batches' sizes."""

    def __init__(self, trainer: Any, loader: Resumable) -> None:
        manage(loader, trainer.accelerator)
        self._trainer, self._loader = trainer, loader
        self.dataset = range(sum(loader._pipeline.mixture.visits))  # only its length is used
        trainer.gather_function = Gatherer.of(trainer.accelerator)
        trainer.args.per_device_eval_batch_size = 1  # the Trainer repeats each loss so many times

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        for batch in Gatherer.of(self._trainer.accelerator).watching(self._first_epoch()):
            yield _for_model(self._trainer, batch)

    def _first_epoch(self) -> Iterator[Batch]:
        if self._loader is self._trainer.train_dataset and self._trainer.is_in_train:
            raise ValueError("eval_dataset is the loader that trains; give it a loader of its own")
        self._loader._pipeline.schedule.seek(0, 0)
        return iter(self._loader)
