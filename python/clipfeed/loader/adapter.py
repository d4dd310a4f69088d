"""The loader's plan and clips, for torch's DataLoader."""

import warnings
from collections.abc import Iterator, Sequence

import torch

from clipfeed.collate import Batch, Sample
from clipfeed.loader.batch import assemble
from clipfeed.loader.clips import Clip, ClipReader
from clipfeed.loader.pipeline import Pipeline
from clipfeed.plan.schedule import ClipRequest


class ClipDataset(torch.utils.data.Dataset[Sample]):
    def __init__(self, clips: ClipReader) -> None:
        self._clips = clips

    def __len__(self) -> int:
        return len(self._clips.stream.view)

    def __getitem__(self, request: ClipRequest) -> Sample:
        """The DataLoader's workers can tell of a bad file only by a warning."""
        if not isinstance(request, ClipRequest):
            raise TypeError("this dataset is indexed by the loader's batch_sampler, not by numbers")
        (clip,) = self._clips.read([request], [{}])
        for reason in clip.failures.values():
            warnings.warn(f"a sample was replaced: {reason}", stacklevel=1)
        return clip.sample | {"repeat": clip.repeat}

    def collate(self, samples: Sequence[Sample]) -> Batch:
        clips = [Clip({k: v for k, v in s.items() if k != "repeat"}, s["repeat"], {}) for s in samples]
        return assemble(self._clips, clips, {})


class BatchSampler:
    def __init__(self, pipeline: Pipeline, loader: object) -> None:
        self._pipeline, self.set_epoch = pipeline, pipeline.schedule.set_epoch
        self.sampler = loader  # frameworks also look for `set_epoch` here

    def __iter__(self) -> Iterator[list[ClipRequest]]:
        run = self._pipeline.begin()
        yield from self._pipeline.schedule.hand_out(run, map(run.batch, run.steps))

    def __len__(self) -> int:
        return self._pipeline.schedule.whole_epoch().steps

    @property
    def drop_last(self) -> bool:
        """Only wrappers that deal batches among ranks ask, which would lose most of each rank's share."""
        if self._pipeline.ranks.share()[1] > 1:
            raise ValueError(
                "this batch sampler is already this rank's share, and may not be sharded again: "
                "leave its DataLoader out of Accelerate's prepare(), or use the VideoLoader itself"
            )
        return False
