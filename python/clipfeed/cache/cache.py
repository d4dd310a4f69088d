"""The cache's public face."""

import itertools
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

import numpy as np
import torch

from clipfeed.arguments import switch, whole_number
from clipfeed.cache import upkeep
from clipfeed.cache.batches import Batches
from clipfeed.cache.contents import Contents
from clipfeed.cache.encoding import Encoding
from clipfeed.cache.entries import key_list
from clipfeed.cache.files import Files
from clipfeed.cache.filling import storing
from clipfeed.cache.folder import Folder
from clipfeed.cache.inputs import Watch
from clipfeed.cache.keys import Keys, caption_keys
from clipfeed.cache.needs import Needs
from clipfeed.cache.notes import Notebook, note
from clipfeed.cache.outputs import Tensors, caption_entries
from clipfeed.cache.packs import LONGEST_ENCODER
from clipfeed.cache.read_ahead import read_ahead
from clipfeed.cache.salts import Salts
from clipfeed.cache.stock import Stock
from clipfeed.cache.team import Team, team_for
from clipfeed.cache.writer import Writer
from clipfeed.collate import Batch
from clipfeed.errors import ClipfeedError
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
        """Open the cache. A new folder is made only when something is encoded.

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
        self._contents, self._notebook = Contents(self._folder), Notebook(self._folder)
        self._needs = Needs(loader._pipeline, variants, self._contents)
        self._pipeline = loader._pipeline.with_variants(self._needs.assigned)
        self._salts: Salts | None = None
        self._stock: Stock | None = None
        self.stats = self._pipeline.stats

    def __iter__(self) -> Generator[Batch, None, None]:
        pipeline, batches = self._pipeline, Batches(self._look(), self._text_length)
        run, budget = pipeline.begin(), FailureBudget(self.stats, pipeline.options.max_failure_rate)
        ahead = read_ahead(self._contents, pipeline, run, batches.prepare)
        with (
            closing(ahead),
            closing(pipeline.hand_out(run, itertools.starmap(budget.counted, ahead))) as counted,
        ):
            for batch in counted:
                with accelerate.step(run.handed_out == len(run.steps)):
                    yield batch

    def missing(self) -> Missing:
        """How many `clips` and `captions` are still to encode. It hashes new files, and decodes nothing."""
        return Missing(*map(len, self._look().missing.values()))

    def encode_clips(self, fn: Callable[[Batch], Tensors], *, encoder: str) -> int:
        """Encode the missing clips, and say how many this rank did. Every rank must call it.

        Args:
            fn: From a batch of the loader to a dict of tensors, batch first. It runs without gradients.
            encoder: A name for what `fn` computes. A cache holds the clips of only one.
        """
        with self._filling("clips", encoder) as teams:
            salts = self._hashed(teams[0])
            watch = Watch(self._pipeline.options.columns, salts.transform.strings)
            encoding = Encoding(self._pipeline, fn, encoder, self._taken("captions"), watch)
            try:
                for team in teams:
                    for stock in self._passes(team):
                        self._note_buckets(team)
                        encoding.run(stock, team)
            finally:
                salts.transform_has_run()
            encoding.report()
        return encoding.count

    def encode_captions(self, fn: Callable[[list[str]], Sequence[Tensors]], *, encoder: str) -> int:
        """Encode the missing captions, and say how many this rank did. Every rank must call it.

        Args:
            fn: From up to 16 texts to a dict of unpadded tensors for each. It runs without gradients.
            encoder: A name for what `fn` computes. A cache holds the captions of only one.
        """
        count = 0
        with self._filling("captions", encoder) as teams:
            for team in teams:
                self._contents = Contents(self._folder, team.from_first(self._folder.listing))
                missing, taken = self._needs.missing_captions(self._contents), self._taken("clips")
                if len(missing):
                    self._folder.check_writable()
                # Like lengths need little padding, and a lack of memory shows at once.
                texts = sorted(
                    self._needs.texts_at(team.share(missing, missing).tolist()), key=len, reverse=True
                )
                with storing(self._folder, "captions", encoder, team, len(texts), len(missing)) as store:
                    for first in range(0, len(texts), _CAPTIONS_AT_ONCE):
                        some = texts[first : first + _CAPTIONS_AT_ONCE]
                        store(caption_entries(fn(list(some)), key_list(caption_keys(some)), some, taken))
                count += len(texts)
        return count

    def prune(self, *, dry_run: bool = False, force: bool = False) -> int:
        """Delete the clips and captions that this loader and `variants` do not use, and say how many.

        Args:
            dry_run: Only say how many would go.
            force: Go on even if that is more than half of the clips or of the captions.
        """
        salts = self._hashed(Team())
        if salts.files.faults and not (dry_run or force):
            raise ClipfeedError(
                f"{self._folder.name}: nothing was pruned, as it cannot tell which entries a file uses: "
                f"{next(iter(salts.files.faults.values()))}. Give force=True to go on"
            )

        def used(contents: Contents) -> dict[str, Keys]:
            salts.notebook.read(contents)
            return Stock(self._needs, contents, salts).used()

        return upkeep.prune(self._folder, used, switch("dry_run", dry_run), switch("force", force))

    def _look(self) -> Stock:
        """At the folder as it is now. The files are looked at once, and then only by a fill."""
        salts = self._salts if self._salts and self._salts.files.has_looked else self._hashed(Team())
        self._read_folder()
        if not self._stock or self._stock.contents is not self._contents:
            self._stock = Stock(self._needs, self._contents, salts)
        return self._stock

    def _read_folder(self) -> None:
        if (listing := self._folder.listing()) != self._contents.listing:
            self._contents = Contents(self._folder, listing, self._contents)
        self._notebook.read(self._contents)

    def _hashed(self, team: Team) -> Salts:
        """Looks at the files and the transform as they are now. An empty cache needs no hashes."""
        self._salts = salts = self._salts or Salts(
            self._needs, Files(self._notebook, self._read_folder), self._notebook
        )
        salts.look_at_transform()
        self._read_folder()
        if team.from_first(lambda: len(self._contents.clips) + len(self._contents.verdicts)):
            salts.files.update(team)
        self._stock = None
        return salts

    def _passes(self, team: Team) -> Iterator[Stock]:
        """Rows with the same clip share an entry, until a pass shows that the function tells them apart."""
        stock = self._stock_for(team)
        if team.from_first(lambda: len(stock.missing["clips"])):
            self._folder.check_writable()
        elif not team.from_first(lambda: len(stock.doubted) and self._folder.is_writable()):
            return
        wanted = stock.rows[np.append(stock.missing["clips"], stock.doubted)]
        stock.salts.files.update(team, stock.salts.files_of(wanted))
        reads = None
        while (stock := self._stock_for(team)).reads != reads:
            reads = stock.reads
            yield stock

    def _stock_for(self, team: Team) -> Stock:
        """The same on every rank."""
        listing = team.from_first(self._folder.listing)
        assert self._salts
        self._contents = Contents(self._folder, listing)
        self._notebook.read(self._contents)
        self._stock = Stock(self._needs, self._contents, self._salts)
        return self._stock

    @contextmanager
    def _filling(self, kind: str, encoder: str) -> Iterator[list[Team]]:
        """Gives the teams in which this process is to work, one after the other."""
        if not isinstance(encoder, str) or not 0 < len(encoder) <= LONGEST_ENCODER:
            raise ValueError(f"encoder must be a name of up to {LONGEST_ENCODER} characters, not {encoder!r}")
        with team_for(f"encode_{kind}", self._pipeline.options) as team, torch.no_grad():
            self._folder.check_encoder(kind, encoder)
            yield [team, Team()] if team.helps_others else [team]
        if team.agrees and team.size > 1 and (count := self._count_missing(kind)):
            raise ClipfeedError(
                f"{self._folder.name}: rank {team.rank} finds {count:,} {kind} missing after the fill. "
                "All ranks need the same folder, variants and transform"
            )

    def _count_missing(self, kind: str) -> int:
        self._read_folder()
        return len(
            self._look().missing[kind] if kind == "clips" else self._needs.missing_captions(self._contents)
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
