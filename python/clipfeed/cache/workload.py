"""The clips and captions that a loader needs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clipfeed.cache.contents import Contents
from clipfeed.cache.entries import KEY
from clipfeed.cache.identity import Identity, Numbers
from clipfeed.cache.keys import Keys, adopt, caption_keys, firsts, number_for, numbers_in
from clipfeed.loader.pipeline import LoadedDataset, Pipeline
from clipfeed.plan.captions import captions_of, every_caption
from clipfeed.properties import cached_property


class Clips(NamedTuple):
    """Columns, with a row for each window of each sample of each dataset, for each variant in turn."""

    datasets: Numbers
    variants: Numbers
    samples: Numbers
    windows: Numbers
    buckets: Numbers  #: among the dataset's
    keys: Keys


class Workload:
    def __init__(self, pipeline: Pipeline, variants: int, contents: Contents) -> None:
        """The `contents` say which buckets were drawn before."""
        self.parts, self.variants = pipeline.parts, variants
        self.refreshed = [x._building.refresh and pipeline.options.refresh for x in pipeline.datasets]
        self.identities = list(map(Identity, self.parts))
        self._visits = list(map(pipeline.mixture.most_visits, range(len(self.parts))))
        _check_count(variants * sum(len(part.view) for part in self.parts))
        #: The keys that record the drawn buckets.
        self.notes: Keys = np.empty(0, KEY)
        #: By dataset and variant, each sample's bucket.
        self.assigned = [
            self._assign(*each, contents) for each in zip(self.parts, self.identities, strict=True)
        ]
        # By dataset and variant, each sample's first row, and then the end.
        self._firsts: list[list[Numbers]] = [[] for _ in self.parts]
        end = 0
        for variant, dataset in np.ndindex(variants, len(self.parts)):
            self._firsts[dataset].append(end + np.append(0, self._counts(dataset, variant).cumsum()))
            end = self._firsts[dataset][-1][-1]
            _check_count(end)
        # What one decoder refuses, another may read.
        options = pipeline.options
        on_gpu = [options.device.type] if options.device.type != "cpu" else []
        self.verdict_salt = number_for([options.decoder, options.strict, *on_gpu])

    def row(self, dataset: int, variant: int, sample: int, window: int) -> int:
        """A sample that stands in for another may have fewer windows."""
        first, end = self._firsts[dataset][variant][sample : sample + 2].tolist()
        return int(first + window % (end - first))

    @cached_property
    def clips(self) -> Clips:
        each = []
        for dataset, identity in enumerate(self.identities):
            variants, samples, windows, buckets = np.hstack(
                [self._rows(dataset, x) for x in range(self.variants)]
            )
            keys = identity.clips(variants, samples, windows, buckets)
            each.append((np.full(len(keys), dataset, np.int32), variants, samples, windows, buckets, keys))
        joined = Clips(*map(np.concatenate, zip(*each, strict=True)))
        order = joined.variants.argsort(kind="stable")
        return Clips(*(column[order] for column in joined))

    @cached_property
    def captions(self) -> Keys:
        """Of the `texts`, which are too large to keep."""
        return caption_keys(self.texts())

    def texts(self) -> Iterator[str]:
        for (view, _, reader), assigned, visits in zip(self.parts, self.assigned, self._visits, strict=True):
            yield from every_caption(view, reader.options, assigned[0] >= 0) if visits else ()

    def missing_captions(self, contents: Contents) -> Numbers:
        """Positions among the `texts`."""
        unknown = np.flatnonzero(contents.captions.find(self.captions) < 0)
        return firsts(unknown, self.captions[unknown])

    def texts_at(self, positions: Sequence[int]) -> list[str]:
        wanted = set(positions)
        return [text for i, text in enumerate(self.texts()) if i in wanted]

    def captions_of(self, dataset: int, sample: int) -> list[str]:
        """All that it may draw, each once."""
        view, _, reader = self.parts[dataset]
        texts = captions_of(view, reader.options, sample)
        return list(dict.fromkeys([*texts, ""] if reader.options.caption_dropout else texts))

    def _assign(self, part: LoadedDataset, identity: Identity, contents: Contents) -> list[Numbers]:
        assigned = list(map(part.planner.assign, range(self.variants)))
        if part.planner.weights:
            samples = np.flatnonzero(assigned[0] >= 0)
            for variant, buckets in enumerate(assigned):
                notes = adopt(identity.buckets(samples, variant, buckets[samples]), contents.buckets.keys)
                buckets[samples], self.notes = numbers_in(notes), np.append(self.notes, notes)
        return assigned

    def _counts(self, dataset: int, variant: int) -> Numbers:
        """The most windows that an epoch takes of each sample."""
        planner, assigned = self.parts[dataset].planner, self.assigned[dataset][variant]
        each = planner.options.clips_per_video if (tiles := planner.tiles(assigned)) is None else tiles
        return np.where(assigned >= 0, np.int64(self._visits[dataset]) * np.asarray(each, np.int64), 0)

    def _rows(self, dataset: int, variant: int) -> Numbers:
        starts = self._firsts[dataset][variant]
        samples = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        windows = np.arange(starts[0], starts[-1]) - starts[samples]
        buckets = self.assigned[dataset][variant][samples]
        return np.array([np.full(len(samples), variant), samples, windows, buckets], np.int32)


def _check_count(clips: int) -> None:
    if clips > 2**31:
        raise ValueError("repeats, windows and variants ask for more than the limit of 2^31 clips in a cache")
