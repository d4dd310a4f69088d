"""The cache's public face."""

import itertools
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

import numpy as np
import torch

from clipfeed.arguments import whole_number
from clipfeed.cache import upkeep
from clipfeed.cache.backlog import Backlog
from clipfeed.cache.batches import Batches
from clipfeed.cache.contents import Contents
from clipfeed.cache.entries import key_list
from clipfeed.cache.filling import storing
from clipfeed.cache.folder import Folder, Listing
from clipfeed.cache.keys import caption_keys, salted
from clipfeed.cache.needs import Needs, Stock
from clipfeed.cache.notes import note
from clipfeed.cache.outputs import Tensors, caption_entries, clip_entries
from clipfeed.cache.packs import LONGEST_ENCODER
from clipfeed.cache.read_ahead import read_ahead
from clipfeed.cache.team import Team, team_for
from clipfeed.cache.writer import Writer
from clipfeed.collate import Batch
from clipfeed.errors import ClipfeedError, warn
from clipfeed.loader import accelerate
from clipfeed.loader.faults import FailureBudget
from clipfeed.loader.loader import VideoLoader
from clipfeed.loader.resumable import Resumable

_CAPTIONS_AT_ONCE = 16


class Missing(NamedTuple):
    clips: int
    captions: int


class LatentCache(Resumable):
    """A loader's batches with their clips and captions encoded, each once, and stored in a folder.

    A batch has `text`, `key`, `frame_indices`, `repeat`, the loader's `columns`, and the stored tensors.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        loader: VideoLoader,
        *,
        variants: int = 1,
        text_length: int | None = None,
    ) -> None:
        """Open the cache. Nothing is written before something is encoded.

        Args:
            folder: A path, or the URL of a cache that is filled.
            loader: It gives the order, the windows and the options. Its position does not move.
            variants: Epoch e has the windows and drawn buckets of epoch `e % variants`.
            text_length: Pad the captions' tensors to this length, and not to the batch's longest.
        """
        if not isinstance(loader, VideoLoader):
            raise TypeError(f"loader must be a VideoLoader, not {type(loader).__name__}")
        self._text_length = None if text_length is None else whole_number("text_length", text_length)
        self._folder, variants = Folder.at(folder), whole_number("variants", variants)
        self._contents = Contents(self._folder)
        self._needs = Needs(loader._pipeline, variants, self._contents)
        self._pipeline = loader._pipeline.with_variants(self._needs.assigned)
        self._stock: Stock | None = None
        self.stats = self._pipeline.stats

    def __iter__(self) -> Generator[Batch, None, None]:
        pipeline, batches = self._pipeline, Batches(self._look(), self._text_length)
        run, budget = pipeline.begin(), FailureBudget(self.stats, pipeline.options.max_failure_rate)
        ahead = read_ahead(self._contents, pipeline, run, batches.prepare)
        with closing(ahead):
            for batch in pipeline.schedule.hand_out(run, itertools.starmap(budget.counted, ahead)):
                with accelerate.step(run.handed_out == len(run.steps)):
                    yield batch

    def missing(self) -> Missing:
        """How many `clips` and `captions` are still to encode. It decodes nothing."""
        return Missing(*map(len, self._look().missing.values()))

    def encode_clips(self, fn: Callable[[Batch], Tensors], *, encoder: str) -> int:
        """Encode the missing clips, and say how many this rank did. Every rank must call it.

        Args:
            fn: From a batch of the loader to a dict of tensors, batch first. It runs without gradients.
            encoder: A name for what `fn` computes. A cache holds the clips of only one.
        """
        needs, count, reasons = self._needs, 0, list[str]()
        with self._filling("clips", encoder) as (team, stock):
            rows, taken = stock.missing["clips"], self._taken("captions")
            if not len(rows):
                return 0
            self._note_buckets(team)
            backlog = Backlog(self._pipeline, needs, rows, team)
            with (
                closing(backlog.decode()) as decoded,
                Writer(self._folder, "verdicts", "", backlog.clips) as verdicts,
                storing(self._folder, "clips", encoder, team, backlog.clips, len(rows)) as store,
            ):
                for batch, stored, sound, labels, failures in decoded:
                    bad = key_list(salted(stock.keys[[*failures]], needs.verdict_salt))
                    for key, reason in zip(bad, failures.values(), strict=True):
                        verdicts.add(note(key, reason))
                    if sound:
                        store(clip_entries(fn(batch), stored, key_list(stock.keys[sound]), labels, taken))
                    count, reasons = count + len(sound), reasons or [*failures.values()]
        if reasons:
            warn(
                f"{backlog.clips - count:,} clip(s) could not be decoded, and will be replaced: {reasons[0]}"
            )
        return count

    def encode_captions(self, fn: Callable[[list[str]], Sequence[Tensors]], *, encoder: str) -> int:
        """Encode the missing captions, and say how many this rank did. Every rank must call it.

        Args:
            fn: From up to 16 texts to a dict of unpadded tensors for each. It runs without gradients.
            encoder: A name for what `fn` computes. A cache holds the captions of only one.
        """
        with self._filling("captions", encoder) as (team, stock):
            missing, taken = stock.missing["captions"], self._taken("clips")
            # Like lengths need little padding, and a lack of memory shows at once.
            texts = sorted(stock.texts(team.share(missing, missing).tolist()), key=len, reverse=True)
            with storing(self._folder, "captions", encoder, team, len(texts), len(missing)) as store:
                for first in range(0, len(texts), _CAPTIONS_AT_ONCE):
                    some = texts[first : first + _CAPTIONS_AT_ONCE]
                    store(caption_entries(fn(list(some)), key_list(caption_keys(some)), some, taken))
        return len(texts)

    def prune(self) -> int:
        """Delete the clips and captions that this loader and `variants` do not use, and say how many."""
        return upkeep.prune(self._folder, lambda contents: Stock(self._needs, contents).used())

    def _look(self, listing: Listing | None = None) -> Stock:
        """At the folder as it is now. With a `listing`, its packs are read anew, as one may be damaged."""
        if listing is not None:
            self._contents = Contents(self._folder, listing)
        elif (listing := self._folder.listing()) != self._contents.listing:
            self._contents = Contents(self._folder, listing, self._contents)
        if not self._stock or self._stock.contents is not self._contents:
            self._stock = Stock(self._needs, self._contents)
        return self._stock

    @contextmanager
    def _filling(self, kind: str, encoder: str) -> Iterator[tuple[Team, Stock]]:
        if not isinstance(encoder, str) or not 0 < len(encoder) <= LONGEST_ENCODER:
            raise ValueError(f"encoder must be a name of up to {LONGEST_ENCODER} characters, not {encoder!r}")
        with team_for(f"encode_{kind}", self._pipeline.options) as team, torch.no_grad():
            self._folder.check_encoder(kind, encoder)
            stock = self._look(team.from_first(self._folder.listing))
            if len(stock.missing[kind]):
                self._folder.check_writable()
            yield team, stock
        if team.agrees and team.size > 1 and (count := len(self._look().missing[kind])):
            raise ClipfeedError(
                f"{self._folder.name}: rank {team.rank} finds {count:,} {kind} missing after the fill. "
                "All ranks need the same folder and the same variants"
            )

    def _note_buckets(self, team: Team) -> None:
        lacking = np.flatnonzero(self._contents.buckets.find(self._needs.notes) < 0)
        keys = key_list(self._needs.notes[team.share(lacking, lacking)])
        with Writer(self._folder, "buckets", "", len(keys)) as writer:
            for key in keys:
                writer.add(note(key))

    def _taken(self, other: str) -> set[str]:
        """The names that a batch has without the tensors of the function at hand."""
        names = {field.name for form in self._contents.tables[other].forms for field in form}
        return names | {"text", "key", "frame_indices", "repeat", "times", *self._pipeline.options.columns}
