"""The entries that a loader needs, and where a cache has them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clipfeed.cache.contents import Contents
from clipfeed.cache.entries import KEY
from clipfeed.cache.identity import Identity, Numbers
from clipfeed.cache.keys import Keys, adopt, caption_keys, number_for, numbers_in, salted
from clipfeed.loader.pipeline import Part, Pipeline
from clipfeed.plan.captions import every_caption


class Clips(NamedTuple):
    """Columns, with a row for each window of each sample of each dataset, for each variant in turn."""

    datasets: Numbers
    variants: Numbers
    samples: Numbers
    windows: Numbers
    buckets: Numbers  #: among the dataset's
    keys: Keys


class Needs:
    def __init__(self, pipeline: Pipeline, variants: int, contents: Contents) -> None:
        """The `contents` say which buckets were drawn before."""
        self.parts, self.variants = pipeline.parts, variants
        self.identities = list(map(Identity, self.parts))
        self._visits = list(map(pipeline.mixture.most_visits, range(len(self.parts))))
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
        # What one decoder refuses, another may read.
        self.verdict_salt = number_for([pipeline.options.decoder, pipeline.options.strict])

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

    def _assign(self, part: Part, identity: Identity, contents: Contents) -> list[Numbers]:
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
        return np.where(assigned >= 0, each * self._visits[dataset], 0)

    def _rows(self, dataset: int, variant: int) -> Numbers:
        firsts = self._firsts[dataset][variant]
        samples = np.repeat(np.arange(len(firsts) - 1), np.diff(firsts))
        windows = np.arange(firsts[0], firsts[-1]) - firsts[samples]
        buckets = self.assigned[dataset][variant][samples]
        return np.array([np.full(len(samples), variant), samples, windows, buckets], np.int32)


class Stock:
    """What a cache held of the needs at one moment."""

    def __init__(self, needs: Needs, contents: Contents) -> None:
        self.needs, self.contents = needs, contents
        held = np.append(contents.clips.keys, salted(contents.verdicts.keys, needs.verdict_salt))
        self.keys = adopt(needs.clips.keys, held)
        #: For each row, its position among the clips, or else among the verdicts; or -1.
        self.clips = contents.clips.find(self.keys)
        self.verdicts = contents.verdicts.find(salted(self.keys, needs.verdict_salt))
        #: Positions among what is needed, of the first that has each missing key.
        self.missing = {
            "clips": _firsts(self.keys, (self.clips < 0) & (self.verdicts < 0)),
            "captions": _firsts(needs.captions, contents.captions.find(needs.captions) < 0),
        }

    def used(self) -> dict[str, Keys]:
        verdicts = salted(self.keys[self.clips < 0], self.needs.verdict_salt)
        return {
            "clips": self.keys,
            "captions": self.needs.captions,
            "verdicts": verdicts,
            "buckets": self.needs.notes,
        }

    def texts(self, positions: Sequence[int]) -> list[str]:
        wanted = set(positions)
        return [text for i, text in enumerate(self.needs.texts()) if i in wanted]


def _firsts(keys: Keys, chosen: Numbers) -> Numbers:
    positions = np.flatnonzero(chosen)
    return np.sort(positions[np.unique(keys[positions], return_index=True)[1]])
