"""A loader that Accelerate treats as it does a DataLoader.

`prepare` looks only at DataLoaders, and offers no way to change how metrics are gathered. Nor can a loader
tell whether it is yet to be prepared, which decides what its length should be. So it takes one explicit call.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from torch.utils.data import DataLoader

from clipfeed.collate import Batch
from clipfeed.errors import ClipfeedError
from clipfeed.integrations.metrics import Gatherer
from clipfeed.loader.resumable import Resumable

if TYPE_CHECKING:
    from accelerate import Accelerator


def for_accelerate(loader: Resumable, accelerator: "Accelerator") -> "DataLoader[Batch]":
    """Wrap a `VideoLoader` or a `LatentCache`, to be given to `accelerator.prepare` like any DataLoader.

    Its length is that of all ranks together until it is prepared, and then one rank's. Its batches come on
    the accelerator's device, `save_state` includes its position, and `gather_for_metrics` takes batches of
    any sizes and leaves out their repeats.
    """
    if not isinstance(loader, Resumable):
        raise TypeError(f"loader must be a VideoLoader or a LatentCache, not {type(loader).__name__}")
    manage(loader, accelerator)
    wrapped = _AcceleratedLoader(loader, accelerator)
    accelerator.skip_first_batches = partial(_skip, accelerator.skip_first_batches)
    return wrapped


def manage(loader: Resumable, accelerator: "Accelerator") -> None:
    """Lets it be iterated under Accelerate."""
    loader._pipeline.schedule.keep_one_length()
    options, config = loader._pipeline.options, getattr(accelerator, "parallelism_config", None)
    sharing = config.non_data_parallel_size if config else 1
    if sharing > 1 and options.rank is None and options.replicas != sharing:
        raise ValueError(
            f"{sharing} ranks share each copy of the model, so give the loader replicas={sharing}"
        )
    loader._pipeline.ranks.is_managed = True


class _AcceleratedLoader(DataLoader[Batch]):
    """It is a DataLoader only so that Accelerate looks at it, and has none of its machinery."""

    _is_accelerate_prepared = True  # it is kept as it is
    use_stateful_dataloader = True  # it is saved and loaded

    def __init__(self, loader: Resumable, accelerator: "Accelerator") -> None:
        self.loader, self._accelerator, self._gatherer = loader, accelerator, Gatherer.of(accelerator)
        self.dataset = loader._pipeline.datasets[0]  # type: ignore[assignment]
        self.batch_size = loader._pipeline.mixture.least_batch_size  # DeepSpeed counts samples by it

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "loader"), name)

    def __len__(self) -> int:
        accelerator = self._accelerator
        return len(self.loader) * (
            1 if self._is_prepared or accelerator.split_batches else accelerator.num_processes
        )

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        return self._placed(iter(self.loader))

    def steps(self, count: int) -> Iterator[Batch]:
        return self._placed(self.loader.steps(count))

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        self.loader.load_state_dict(state, strict)

    @property
    def _is_prepared(self) -> bool:
        return any(self is other for other in self._accelerator._dataloaders)

    def _placed(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        from accelerate.utils import send_to_device

        accelerator = self._accelerator
        if not self._is_prepared:
            raise ClipfeedError("give the result of for_accelerate to accelerator.prepare before you iterate")
        for batch in self._gatherer.watching(batches):
            yield send_to_device(batch, accelerator.device, True) if accelerator.device_placement else batch


def _skip(usual: Any, dataloader: Any, num_batches: int = 0) -> Any:
    """`load_state` has skipped them already, unless the checkpoint lacks the loader."""
    if not isinstance(dataloader, _AcceleratedLoader):
        return usual(dataloader, num_batches)
    schedule = dataloader.loader._pipeline.schedule
    if not schedule.upcoming.has_begun:
        schedule.seek(schedule.upcoming.epoch, num_batches)
    return dataloader
