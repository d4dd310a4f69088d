"""A source, and what is to train of it."""

import copy
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any, SupportsIndex, cast

import numpy as np

from clipfeed.arguments import real_number
from clipfeed.dataset.keys import file_hashes
from clipfeed.dataset.options import Condition, DatasetOptions, SelectionOptions
from clipfeed.dataset.spans import with_spans
from clipfeed.dataset.splits import with_splits, without_held_out
from clipfeed.dataset.streams import Attaching, report
from clipfeed.dataset.unused_ranges import refuse_unused_ranges
from clipfeed.errors import printable
from clipfeed.index.api import index_of
from clipfeed.index.index import Index, Rejected, Row
from clipfeed.index.options import BuildOptions
from clipfeed.index.sources import Sources, StoredIndexes, listed
from clipfeed.index.view import IndexView
from clipfeed.options import Options, keywords_of
from clipfeed.plan.captions import caption_choices
from clipfeed.plan.mixing import Share
from clipfeed.plan.options import BucketOptions, WindowOptions, random_seed
from clipfeed.sources.tables.columns import extra_name
from clipfeed.storage.paths import base_name
from clipfeed.storage.urls import plain_path
from clipfeed.streams.kinds import Stream


class Dataset:
    """The samples of a source that are to train: filtered, cut to time ranges, captioned and weighted.

    It has a length, and iterates over its rows. A `VideoLoader` takes one, or a list of them to mix. The
    options for buckets, batch size and windows override the loader's, for this dataset alone.
    """

    @keywords_of(DatasetOptions)
    def __init__(self, source: Sources, **options: Any) -> None:
        """Index the source, and choose its samples. Only files that are new or changed are opened.

        Args:
            source: Anything that `build_index` takes, or an `Index`.
        """
        checked = DatasetOptions(**options)

        def given(*stages: type[Options]) -> dict[str, Any]:
            return {
                x.name: getattr(checked, x.name)
                for stage in stages
                for x in fields(stage)
                if x.name in options
            }

        sources = listed(source)
        building: dict[str, Any] = {"progress": None, **given(BuildOptions)}
        self._building = BuildOptions(**building)
        # With streams, the index would count their files as samples.
        self.index = index_of(
            source if isinstance(source, Index) else sources,
            self._building,
            needs_captions=not checked.captions,
            counts=not checked.streams,
        )
        self.name = checked.name or _name_of(sources[0])
        self._view = _select(
            IndexView(self.index, self.name, text_columns=tuple(map(extra_name, checked.texts))),
            sources,
            checked,
            self._building,
        )
        self._building = replace(self._building, executor=None)  # a loader may be made after it has shut down
        self._overrides = given(BucketOptions, WindowOptions)
        self._settings = {
            name: value for name, value in given(SelectionOptions).items() if name != "where"
        } | self._overrides
        if isinstance(checked.where, list):  # a function may not survive pickling
            self._settings["where"] = [x if isinstance(x, str) else "a function" for x in checked.where]
        self._share = Share(checked.repeats, checked.weight)
        self._cache_folder: str | None = None  # where another trainer's file has its cache

    def __len__(self) -> int:
        return len(self._view)

    def __getitem__(self, position: SupportsIndex) -> Row:
        row = self._view.row(sample := range(len(self))[position])
        if self._view.captions:
            row.text = next((texts[0] for _, texts in caption_choices(self._view, sample)), "")
        return row

    def __iter__(self) -> Iterator[Row]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return printable(f"<Dataset {self.name} of {len(self):,} samples>")

    @property
    def left_out(self) -> list[Rejected]:
        """The files and ranges that cannot train, each with its reason. It omits what `where` drops."""
        return [*self._view.rejected, *self._view.left_out]

    def split(self, fraction: float, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """Hold out about this fraction of the files, and return `(rest, held_out)`.

        A hash of each file's key decides, so a video's ranges stay together and adding files moves none.
        """
        if real_number("fraction", fraction, zero=True) > 1:
            raise ValueError(f"fraction must be from 0 to 1, not {fraction!r}")
        held = (file_hashes(self._view, random_seed("seed", seed)) >> np.uint64(11)) < fraction * 2**53
        rest, held_out = copy.copy(self), copy.copy(self)
        rest._view, held_out._view = self._view.select(~held), self._view.select(held)
        return rest, held_out


def as_datasets(source: Any, **options: Any) -> list[Dataset]:
    """Several plain sources make one dataset. Beside a `Dataset`, each is its own."""
    if isinstance(source, Dataset):
        return [source]
    if isinstance(source, Iterator):
        source = list(source)
    if isinstance(source, list | tuple) and any(isinstance(one, Dataset) for one in source):
        return [one if isinstance(one, Dataset) else Dataset(one, **options) for one in source]
    return [Dataset(source, **options)]


def _select(
    whole: IndexView, sources: list[Any], options: DatasetOptions, building: BuildOptions
) -> IndexView:
    view = whole = with_spans(with_splits(whole))
    attaching = Attaching(view, cast("dict[str, Stream]", options.streams or {}), building)
    # Arrow's compute functions take long to import, so only those who use them do.
    if isinstance(options.captions, dict):
        view = replace(
            view, captions={view.resolve(name): weight for name, weight in options.captions.items() if weight}
        )
    if options.segments:
        if whole.ranges:
            raise ValueError(
                printable(f"{view.name}: its samples are episodes, which are cut already; leave out segments")
            )
        from clipfeed.dataset.segments import cut

        view = cut(view, options.segments, options.segment_unit == "frames", attaching.taken)
    view = attaching.without_partners(view)
    if options.findings:
        from clipfeed.dataset import findings

        view = findings.with_findings(view, str(options.findings))
    if isinstance(options.where, list):
        from clipfeed.dataset.where import filtered

        view = filtered(view, options.where)
    view = without_held_out(whole, view, sources, cast("list[Condition]", options.where or []))
    if options.segments is None and not whole.ranges:
        refuse_unused_ranges(view)
    paired = attaching.attach(view)
    if options.streams:
        report(paired, paired.left_out[len(view.left_out) :])
    return findings.without_unknown(paired, str(options.findings)) if options.findings else paired


def _name_of(source: Any) -> str:
    location = source.index.path if isinstance(source, StoredIndexes) and source.index is not None else source
    return base_name(plain_path(location).rstrip("/")) if isinstance(location, str) else "table"
