"""The cache's public face."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal, NamedTuple

import numpy as np

from clipfeed.arguments import check_choice, switch, whole_number
from clipfeed.cache import upkeep
from clipfeed.cache.batches import Batches
from clipfeed.cache.contents import Contents
from clipfeed.cache.encoder import Encoder
from clipfeed.cache.encoding import Encoding
from clipfeed.cache.entries import key_list
from clipfeed.cache.feed import CacheFeed
from clipfeed.cache.files import Files
from clipfeed.cache.filling import storing
from clipfeed.cache.folder import Folder
from clipfeed.cache.inputs import Watch
from clipfeed.cache.inventory import Inventory
from clipfeed.cache.keys import Keys
from clipfeed.cache.notes import Notebook, note
from clipfeed.cache.outputs import Tensors
from clipfeed.cache.packs import LONGEST_ENCODER
from clipfeed.cache.salts import Salts
from clipfeed.cache.steps import ClipEncoder, encode_texts
from clipfeed.cache.workload import Workload
from clipfeed.cache.writer import Writer
from clipfeed.collate import Batch
from clipfeed.distributed.group import RankGroup, rank_group
from clipfeed.errors import ClipfeedError
from clipfeed.executors.workers import Workers, check_executor
from clipfeed.loader.loader import VideoLoader
from clipfeed.loader.resumable import Resumable
from clipfeed.plan.models import model_named
from clipfeed.storage.urls import local_path

_CAPTIONS_AT_ONCE = 16
#: By name, since they stand on this package.
_EXPORTS = {"musubi": "clipfeed.integrations.musubi_export:export"}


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
        self._workload = Workload(loader._pipeline, variants, self._contents)
        self._pipeline = loader._pipeline.with_variants(self._workload.assigned)
        self._salts: Salts | None = None
        self._inventory: Inventory | None = None
        self.stats = self._pipeline.stats

    def __iter__(self) -> Generator[Batch, None, None]:
        pipeline, batches = self._pipeline, Batches(self._look(), self._text_length)
        yield from pipeline.batches(pipeline.num_workers, partial(CacheFeed, batches, pipeline.options))

    def missing(self) -> Missing:
        """How many `clips` and `captions` are still to encode. It hashes new files, and decodes nothing."""
        return Missing(*map(len, self._look().missing.values()))

    def encode_clips(
        self, fn: Callable[[Batch], Tensors] | type, *, encoder: str, executor: Executor | None = None
    ) -> int:
        """Encode the missing clips, and say how many this rank did. Every rank must call it.

        Args:
            fn: From a batch of the loader to a dict of tensors, batch first. It runs without gradients.
                A class is instantiated first, once in each process that has work.
            encoder: A name for what `fn` computes. A cache holds the clips of only one.
            executor: Hash, decode, transform and encode there. Only the results come back.
        """
        options, workers = self._pipeline.options, _workers_of(executor)
        replace(options, executor=executor)  # which checks it against the device
        with self._filling("clips", encoder) as groups:
            salts = self._hashed(groups[0], workers)
            watch = Watch(options.columns, salts.transform.strings)
            own = ClipEncoder(Encoder(fn), watch, self._taken("captions"), options.transform, options.columns)
            encoding = Encoding(self._pipeline, own, encoder, workers)
            try:
                for group in groups:
                    for inventory in self._passes(group, workers):
                        self._note_buckets(group)
                        encoding.run(inventory, group)
            finally:
                salts.transform_has_run()
            encoding.report()
        return encoding.count

    def encode_captions(
        self,
        fn: Callable[[list[str]], Sequence[Tensors]] | type,
        *,
        encoder: str,
        executor: Executor | None = None,
    ) -> int:
        """Encode the missing captions, and say how many this rank did. Every rank must call it.

        Args:
            fn: From up to 16 texts to a dict of unpadded tensors for each. It runs without gradients.
                A class is instantiated first, once in each process that has work.
            encoder: A name for what `fn` computes. A cache holds the captions of only one.
            executor: Encode there.
        """
        count, own, workers = 0, Encoder(fn), _workers_of(executor)
        with self._filling("captions", encoder) as groups:
            for group in groups:
                self._contents = Contents(self._folder, group.from_first(self._folder.listing))
                missing, taken = self._workload.missing_captions(self._contents), self._taken("clips")
                if len(missing):
                    self._folder.check_writable()
                # Like lengths need little padding, and a lack of memory shows at once.
                texts = sorted(
                    self._workload.texts_at(group.share(missing, missing).tolist()), key=len, reverse=True
                )
                batches = (texts[i : i + _CAPTIONS_AT_ONCE] for i in range(0, len(texts), _CAPTIONS_AT_ONCE))
                encode = partial(encode_texts, own, taken)
                encoded = (
                    workers.map(encode, batches, given={"encoder": fn}) if workers else map(encode, batches)
                )
                with storing(self._folder, "captions", encoder, group, len(texts), len(missing)) as store:
                    for entries in encoded:
                        store(entries)
                count += len(texts)
        return count

    def prune(self, *, dry_run: bool = False, force: bool = False) -> int:
        """Delete the clips and captions that this loader and `variants` do not use, and say how many.

        Args:
            dry_run: Only say how many would go.
            force: Go on even if that is more than half of the clips or of the captions.
        """
        salts = self._hashed(RankGroup())
        if salts.files.faults and not (dry_run or force):
            raise ClipfeedError(
                f"{self._folder.name}: nothing was pruned, as it cannot tell which entries a file uses: "
                f"{next(iter(salts.files.faults.values()))}. Give force=True to go on"
            )

        def used(contents: Contents) -> dict[str, Keys]:
            salts.notebook.read(contents)
            return Inventory(self._workload, contents, salts).used()

        return upkeep.prune(self._folder, used, switch("dry_run", dry_run), switch("force", force))

    def export(self, folder: str | os.PathLike[str] | None = None, *, format: str, model: str) -> int:
        """Write the filled cache as another trainer reads it, and say how many files that took.

        Only what has changed is written, and what an earlier export left there is removed.

        Args:
            folder: Where to. For a loader from that trainer's file, the default is each dataset's
                `cache_directory`, and naming one of those exports only its datasets.
            format: "musubi", for musubi-tuner.
            model: "wan" or "hunyuan_video".
        """
        check_choice("format", format, Literal[tuple(_EXPORTS)])
        own = dict(enumerate(dataset._cache_folder for dataset in self._pipeline.datasets))
        folders = {number: Path(path).resolve() for number, path in own.items() if path}
        if folder is not None:
            if (path := local_path(os.fspath(folder))) is None:
                raise ValueError("an export goes to a local folder")
            target = Path(path).expanduser().resolve()
            folders = {number: x for number, x in folders.items() if x == target} or dict.fromkeys(
                own, target
            )
        elif len(folders) < len(own):
            raise ValueError("give the folder, as not every dataset has a cache_directory")
        inventory = self._look()
        for kind, missing in inventory.missing.items():
            if len(missing):
                raise ClipfeedError(
                    f"{self._folder.name}: {len(missing):,} {kind} are missing; call encode_{kind} first"
                )
        return int(resolve_name(_EXPORTS[format])(inventory, folders, model_named(model)))

    def _look(self) -> Inventory:
        """At the folder as it is now. The files are looked at once, and then only by a fill."""
        salts = self._salts if self._salts and self._salts.files.has_looked else self._hashed(RankGroup())
        self._read_folder()
        if not self._inventory or self._inventory.contents is not self._contents:
            self._inventory = Inventory(self._workload, self._contents, salts)
        return self._inventory

    def _read_folder(self) -> None:
        if (listing := self._folder.listing()) != self._contents.listing:
            self._contents = Contents(self._folder, listing, self._contents)
        self._notebook.read(self._contents)

    def _hashed(self, group: RankGroup, workers: Workers | None = None) -> Salts:
        """Looks at the files and the transform as they are now. An empty cache needs no hashes."""
        self._salts = salts = self._salts or Salts(
            self._workload, Files(self._notebook, self._read_folder), self._notebook
        )
        salts.look_at_transform()
        self._read_folder()
        if group.from_first(lambda: len(self._contents.clips) + len(self._contents.verdicts)):
            salts.files.update(group, workers)
        self._inventory = None
        return salts

    def _passes(self, group: RankGroup, workers: Workers | None) -> Iterator[Inventory]:
        """Rows with the same clip share an entry, until a pass shows that the function tells them apart."""
        inventory = self._inventory_for(group)
        if group.from_first(lambda: len(inventory.missing["clips"])):
            self._folder.check_writable()
        elif not group.from_first(lambda: len(inventory.doubted) and self._folder.is_writable()):
            return
        wanted = inventory.rows[np.append(inventory.missing["clips"], inventory.doubted)]
        inventory.salts.files.update(group, workers, inventory.salts.files_of(wanted))
        reads = None
        while (inventory := self._inventory_for(group)).reads != reads:
            reads = inventory.reads
            yield inventory

    def _inventory_for(self, group: RankGroup) -> Inventory:
        """The same on every rank."""
        listing = group.from_first(self._folder.listing)
        assert self._salts
        self._contents = Contents(self._folder, listing)
        self._notebook.read(self._contents)
        self._inventory = Inventory(self._workload, self._contents, self._salts)
        return self._inventory

    @contextmanager
    def _filling(self, kind: str, encoder: str) -> Iterator[list[RankGroup]]:
        """Gives the groups in which this process is to work, one after the other."""
        if not isinstance(encoder, str) or not 0 < len(encoder) <= LONGEST_ENCODER:
            raise ValueError(f"encoder must be a name of up to {LONGEST_ENCODER} characters, not {encoder!r}")
        options = self._pipeline.options
        with rank_group(f"encode_{kind}", options.rank, options.world_size, options.timeout) as group:
            self._folder.check_encoder(kind, encoder)
            yield [group, RankGroup()] if group.helps_others else [group]
        if group.agrees and group.size > 1 and (count := self._count_missing(kind)):
            raise ClipfeedError(
                f"{self._folder.name}: rank {group.rank} finds {count:,} {kind} missing after the fill. "
                "All ranks need the same folder, variants and transform"
            )

    def _count_missing(self, kind: str) -> int:
        self._read_folder()
        return len(
            self._look().missing[kind] if kind == "clips" else self._workload.missing_captions(self._contents)
        )

    def _note_buckets(self, group: RankGroup) -> None:
        lacking = np.flatnonzero(self._contents.buckets.find(self._workload.notes) < 0)
        keys = key_list(self._workload.notes[group.share(lacking, lacking)])
        with Writer(self._folder, "buckets", "", len(keys)) as writer:
            for key in keys:
                writer.add(note(key))

    def _taken(self, other: str) -> set[str]:
        """The names that a batch has without the tensors of the function at hand."""
        names = {field.name for form in self._contents.tables[other].forms for field in form}
        of_packs = ("grid", "cu_seqlens") if self._pipeline.options.pack else ()
        return names | {
            "text",
            "key",
            "frame_indices",
            "repeat",
            "times",
            *of_packs,
            *self._pipeline.options.columns,
        }


def _workers_of(executor: Executor | None) -> Workers | None:
    return None if executor is None else Workers(check_executor("executor", executor))
