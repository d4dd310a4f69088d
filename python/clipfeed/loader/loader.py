"""The loader's public face."""

import os
from collections.abc import Generator
from typing import Any, NoReturn

from clipfeed.arguments import whole_number
from clipfeed.collate import Batch
from clipfeed.dataset.dataset import Dataset, as_datasets
from clipfeed.index.sources import Sources
from clipfeed.loader.adapter import BatchSampler, ClipDataset
from clipfeed.loader.config import read_config
from clipfeed.loader.options import LoaderOptions
from clipfeed.loader.pipeline import Pipeline
from clipfeed.loader.resumable import Resumable
from clipfeed.options import keywords_of


class VideoLoader(Resumable):
    """Bucketed batches of clips, planned from an index so that only what trains is decoded.

    A batch is a dict of `video` [B,T,3,H,W], `text`, `key`, `frame_indices` [B,T], `repeat` [B] and the
    `columns` asked for.
    """

    @keywords_of(LoaderOptions)
    def __init__(self, source: Sources | Dataset, **options: Any) -> None:
        """Index the source and plan its first epoch.

        Args:
            source: A `Dataset`, a list of them to mix, or anything that `build_index` takes.
        """
        checked = LoaderOptions(**options)
        datasets = as_datasets(source, refresh=checked.refresh)
        self.index = datasets[0].index  #: of the first dataset
        self._pipeline = Pipeline(datasets, checked)
        self.buckets = list(dict.fromkeys(self._pipeline.mixture.buckets))
        self.stats = self._pipeline.stats
        self.dataset = ClipDataset(self._pipeline.sources, self.stats)
        self.collate_fn = self.dataset.collate

    @classmethod
    def from_config(
        cls, path: str | os.PathLike[str], *, model: str | None = None, **overrides: Any
    ) -> "VideoLoader":
        """Make the loader that a TOML file describes. `overrides` take the place of its keys.

        Its keys are the loader's keywords, with a `[[datasets]]` table of `source` and keywords for each
        `Dataset`. Relative paths start at the file's folder. A dataset file of musubi-tuner or diffusion-pipe
        gives the clips that its trainer would.

        Args:
            model: "wan", "hunyuan_video", "ltx" or "cogvideox". It gives the frame rate, the multiple of the
                sizes and the valid lengths.
        """
        datasets, options = read_config(path, overrides | {"model": model})
        return cls(datasets, **options)

    def __iter__(self) -> Generator[Batch, None, None]:
        yield from self._pipeline.batches(self.num_workers)

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(
            "a VideoLoader gives whole batches, so iterate over it directly. For worker processes, use "
            "DataLoader(loader.dataset, batch_sampler=loader.batch_sampler, collate_fn=loader.collate_fn)"
        )

    @property
    def num_workers(self) -> int:
        return self._pipeline.num_workers

    @num_workers.setter
    def num_workers(self, count: int) -> None:
        self._pipeline.options.num_workers = whole_number("num_workers", count, least=0, most=1024)

    @property
    def batch_sampler(self) -> BatchSampler:
        """With `dataset` and `collate_fn`, the arguments that give torch's DataLoader the same plan."""
        # Not kept, since a cycle would keep a dropped loader's threads alive.
        return BatchSampler(self._pipeline, self)
