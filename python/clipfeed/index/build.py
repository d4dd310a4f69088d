"""Scan the sources, open the files that are new or changed, and store the table."""

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from clipfeed.errors import ClipfeedError, printable, warn
from clipfeed.index import migrate
from clipfeed.index.assemble import Assembly
from clipfeed.index.checks import DamagedIndex, checksum
from clipfeed.index.examiner import Examiner
from clipfeed.index.index import Index
from clipfeed.index.options import BuildOptions
from clipfeed.index.places import IndexPlace
from clipfeed.index.progress import Progress
from clipfeed.index.relocation import relocate
from clipfeed.index.secrets import Secrets
from clipfeed.index.sources import Given, StoredIndexes, is_indexed, name_of
from clipfeed.index.stored import VERSION, read_table
from clipfeed.index.table import IndexTable
from clipfeed.index.workspace import Unwritable, Workspace
from clipfeed.records.spool import Spool
from clipfeed.sources import snapshot
from clipfeed.sources.base import Scan, SourceBatch
from clipfeed.sources.kinds import KINDS, claim, locations_of
from clipfeed.sources.shards import is_archive
from clipfeed.sources.signatures import cache_name
from clipfeed.sources.tree import Tree, look_again
from clipfeed.storage import hosts, memo

_SLOW_SECONDS = 10.0


class Build:
    """One call of `build_index`, in steps that ranks can share."""

    def __init__(
        self,
        sources: Sequence[Given],
        options: BuildOptions,
        place: IndexPlace | None = None,
        known: Sequence[IndexTable] = (),
        needs_captions: bool = True,
    ) -> None:
        """The `known` tables may have probed some of the files already."""
        self.sources, self.options, self._known, self._needs_captions = (
            sources,
            options,
            known,
            needs_captions,
        )
        self._place, self._progress = place or IndexPlace.of(sources, options), Progress(options.progress)
        self.workspace = Workspace(self._place.path)
        self.trusted = False  #: whether `run` gave a stored index without a look at the sources
        self._depends_on = "".join(x.depends_on for x in sources if not isinstance(x, str))
        locations = [x for x in (*sources, options.root) if isinstance(x, str)]
        hosts.name(*locations)
        tables = [
            *known,
            *(x.index._table for x in sources if isinstance(x, StoredIndexes) and x.index is not None),
        ]
        inherited = (url for table in tables if table.secrets for url in table.secrets.sources.values())
        self._secrets = Secrets([*inherited, *locations])

    def run(self) -> Index:
        """Bring the index up to date."""
        index = self._as_stored()
        self.trusted = index is not None
        if index is not None:
            return index
        with closing(self._progress):
            try:
                return self._take_turn()
            except Unwritable as error:
                if self.options.index_path:
                    raise
                warn(f"{error}; the index will last only for this run. Set CLIPFEED_CACHE_DIR to keep it")
                self._place = self._place.temporary()
                self.workspace = Workspace(self._place.path)
                return self._take_turn()

    def examine_share(self, rank: int, ranks: int) -> Spool | None:
        """Open one rank's share of the files. `run` finds the journal, on this machine."""
        with closing(self._progress):
            examiner = self._examiner(_earlier(self._place.existing()))
            scan = self._scan(Tree(), slice(rank, None, ranks))
            for batch in self._batches(self._expand(), scan):
                examiner.examine(batch, scan)
        return examiner.journal

    def _as_stored(self) -> Index | None:
        """The index that is the only source, or the one that `refresh=False` trusts."""
        options, first = self.options, self.sources[0]
        is_source = (
            len(self.sources) == 1 and is_indexed(first) and not (options.index_path or options.verify)
        )
        if is_source and isinstance(first, str):
            return Index(
                first, relocate(self._with_secrets(read_table(first, check=options.refresh)), options.root)
            )
        if options.refresh or not (path := self._place.existing()):
            return None
        table = self._with_secrets(read_table(path, check=False))
        if _needs_rows(table) or table.about.get("of", "") != self._depends_on:
            return None
        return Index(path, relocate(table, options.root))

    def _with_secrets(self, table: IndexTable) -> IndexTable:
        table.secrets = self._secrets if "secrets" in table.about else None
        return table

    def _take_turn(self) -> Index:
        path, verify = self._place.path, self.options.verify
        waiting = partial(self._progress.say, f"Waiting for another process that builds {printable(path)}")
        # A build that is under way answers this one too, unless the sources have been touched since.
        request = f"{self._place.name}-{verify}-{self._depends_on}{_stamps(self.sources)}"
        with closing(self.workspace), self.workspace.turn(request, waiting) as answered:
            if answered and not _needs_rows(table := read_table(path, check=False)):
                return Index(path, self._with_secrets(table))
            began, existing = time.monotonic(), self._place.existing()
            self._progress.say(
                "Looking for changes (refresh=False skips this)" if existing else "Finding files"
            )
            table, changed = self._refresh(self._expand())
            self.workspace.tidy()
            if not changed and not verify and (seconds := time.monotonic() - began) > _SLOW_SECONDS:
                warn(f"finding no change took {seconds:.0f} s; refresh=False trusts the stored index")
            return Index(path if changed else existing or path, self._with_secrets(table))

    def _expand(self) -> list[Given]:
        memo.forget()  # redirects and listings of an earlier build would hide changes
        expanded: list[Given] = []
        for source in self.sources:
            expanded += locations_of(source, self.options) if isinstance(source, str) else [source]
        if self.options.verify and any(map(is_indexed, expanded)):
            raise ValueError("verify needs the dataset itself, not a stored index of it")
        hosts.name(*expanded)
        return expanded

    def _refresh(self, sources: list[Given]) -> tuple[IndexTable, bool]:
        """The table, and whether it has changed."""
        old = _earlier(self._place.existing())
        asked = [self._place.name + self._depends_on, cache_name(list(map(name_of, sources)), {})]
        if old is not None and self._is_current(old, asked):
            return old, False
        with snapshot.recording(self.workspace.snapshot) as seen:
            scan = self._scan(Tree(seen))
            table = self._assemble(sources, scan, old)
            changed = old is None or old.version != VERSION or old.about != table.about
            if changed:
                old = None  # Windows cannot replace a file that is mapped
                self.workspace.publish(table)
                if "secrets" in table.about:  # which they did not hide
                    self._place.remove_earlier()
            seen.seal([*asked, table.about["checksum"]], list(scan.notices.values()))
        return read_table(self._place.path, check=False) if old is None else old, changed

    def _is_current(self, old: IndexTable, asked: list[str]) -> bool:
        """Whether nothing has changed since its build, whose warnings it then repeats."""
        if old.version != VERSION or self.options.verify:
            return False
        notices = snapshot.still_holds(self.workspace.snapshot, [*asked, old.about["checksum"]], look_again)
        if notices is None or any(self.workspace.unfinished(verify=True)):
            return False
        scan = self._scan(Tree())
        for notice in notices:
            scan.warn(*notice)
        return True

    def _assemble(self, sources: list[Given], scan: Scan, old: IndexTable | None) -> IndexTable:
        examiner, assembly = self._examiner(old), Assembly(self.workspace.spool, self._secrets)
        for batch in self._batches(sources, scan):
            examiner.examine(batch, scan)
            assembly.add(batch, examiner.results)
        if not examiner.settled or self._secrets.of_rows:
            scan.tree.give_up()
        table = assembly.finish(self.options.root)
        if self._depends_on:
            table.about["of"] = self._depends_on
        if scan.features:
            table.about["features"] = scan.features
        if not table.about["samples"] and all(is_archive(x.key) for x in table.rejections()):
            # Shards of which not one can be read are a mistake in the source, not bad samples.
            raise ClipfeedError(table.rejection(0).message if table.length else "the source holds no samples")
        if old is not None:
            self._compare(old, table)
        table.about["checksum"] = checksum(table.about, table.batches())
        return table

    def _scan(self, tree: Tree, share: slice = slice(None)) -> Scan:
        return Scan(
            self.options, tree, self.workspace.spool, self._progress.expect, share, self._needs_captions
        )

    def _batches(self, sources: list[Given], scan: Scan) -> Iterator[SourceBatch]:
        for source in claim(sources, scan, [StoredIndexes, *KINDS]):
            yield from source.scan(scan)

    def _examiner(self, old: IndexTable | None) -> Examiner:
        def others() -> Iterator[IndexTable]:
            yield from self._known
            stored = map(_earlier, [self.workspace.aside, *self._place.relatives()])
            yield from (table for table in stored if table is not None)

        return Examiner(self.workspace, self.options, self._progress, old, others())

    def _compare(self, old: IndexTable, new: IndexTable) -> None:
        """Carry over what the old index knows, in case the data is only out of reach."""
        before, after = old.about["samples"], new.about["samples"]
        if before and not after and all(x.may_pass for x in new.rejections()):
            raise ClipfeedError(
                f"none of the {before:,} indexed samples can be reached, so the index is left as it is. "
                f"Is the data mounted? The first: {new.rejection(0).message}"
            )
        if 2 * after <= before:
            self.workspace.set_aside()
        if former := migrate.former_identity(old, new):
            new.about["former"] = former


def _needs_rows(table: IndexTable) -> bool:
    """Whether rows have secrets of their own, which only reading the source gives."""
    return table.about.get("secrets") == "rows"


def _earlier(path: str | None) -> IndexTable | None:
    """An index to take results from. Raises for a file that is not ours to replace."""
    try:
        return read_table(path) if path and os.path.exists(path) else None  # noqa: PTH110 (pathlib's may raise)
    except DamagedIndex:
        warn(f"{path}: the index is damaged, so it is built again")
        return None


def _stamps(sources: Sequence[Given]) -> str:
    stamps = []
    for source in sources:
        with suppress(OSError, ValueError):
            stamps.append(Path(name_of(source)).stat().st_mtime_ns)
    return hashlib.sha256(str(stamps).encode()).hexdigest()[:16]
