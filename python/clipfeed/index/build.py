"""Find the samples of a source, open those that are new or changed, and store the table."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from clipfeed.errors import ClipfeedError, LeftOutWarning, noting, printable, warn
from clipfeed.index import snapshot
from clipfeed.index.assemble import Draft
from clipfeed.index.checks import DamagedIndex
from clipfeed.index.discovery import Sources, discover, expand_all, is_indexed, listed, name_of
from clipfeed.index.discovery.files import look_at
from clipfeed.index.discovery.search import Search
from clipfeed.index.discovery.shards import is_shard
from clipfeed.index.examiner import Examiner
from clipfeed.index.index import Index
from clipfeed.index.jobs import Chunk
from clipfeed.index.options import BuildOptions, SourceOptions
from clipfeed.index.paths import absolute, suffix
from clipfeed.index.progress import Progress
from clipfeed.index.relocation import relocate
from clipfeed.index.rivals import refuse_rival_captions
from clipfeed.index.secrets import Secrets
from clipfeed.index.signatures import cache_name
from clipfeed.index.spool import Spool
from clipfeed.index.stored import VERSION, checksum, read_table
from clipfeed.index.table import IndexTable
from clipfeed.index.tables.memory import InMemory
from clipfeed.index.upgrade import former_identity
from clipfeed.index.workspace import Unwritable, Workspace
from clipfeed.options import keywords_of
from clipfeed.storage import hosts
from clipfeed.storage.settings import cache_folder
from clipfeed.storage.urls import is_url, redact

_SLOW_SECONDS = 10.0
_KINDRED = 4  # earlier indexes of like tables in memory, to take results from


@keywords_of(BuildOptions)
def build_index(source: Sources, **options: Any) -> Index:
    """Index a dataset where it lies. Only files that are new or changed since the last call are opened.

    Args:
        source: A folder, manifest, archive, wids index, media file or stored index, as a path, URL, glob
            or `{000..127}` range; a table in memory; or a list of them. An `Index` is returned unchanged.
    """
    return index_of(source, BuildOptions(**options))


def index_of(source: Sources, options: BuildOptions, captions_chosen: bool = False) -> Index:
    if isinstance(source, Index):
        hosts.name(options.root)
        return Index(source.path, relocate(source._table, options.root)) if options.root else source
    index = Build(source, options, captions_chosen).run()
    if (total := index._table.length) > len(index):
        warn(
            f"{total - len(index):,} of {total:,} samples were left out (see index.rejected, "
            f"or run `clipfeed index`). The first: {index._table[len(index)].reason}",
            LeftOutWarning,
        )
    return index


def warn_of_captions(index: Index, empty: int, samples: int) -> None:
    if 2 * empty > samples and "label" not in index.columns:  # classification needs no captions
        warn(
            f"{empty:,} of {samples:,} samples have no caption. Put `a.txt` beside `a.mp4`, "
            "or give a manifest and its text_column"
        )


class Build:
    """One call of `build_index`, in steps that ranks can share."""

    def __init__(self, source: Sources, options: BuildOptions, captions_chosen: bool = False) -> None:
        """With `captions_chosen`, it does not matter which column becomes `text`."""
        self._sources, self._options, self._progress = listed(source), options, Progress(options.progress)
        first = self._sources[0]
        self._stored = len(self._sources) == 1 and isinstance(first, str) and suffix(first) == ".arrow"
        self._stored &= options.index_path is None and not options.verify
        self._captions_chosen = captions_chosen or bool(options.text_column)
        given = [x for x in (*self._sources, options.root) if isinstance(x, str)]
        hosts.name(*given)
        inherited = (x._table.secrets for x in self._sources if isinstance(x, Index))
        self._secrets = Secrets([*(url for x in inherited if x for url in x.sources.values()), *given])
        self._depends_on = ""  # besides its sources and options
        kind = cache_name(list(map(name_of, self._sources)), options.changed(SourceOptions))
        contents = [x.digest for x in self._sources if isinstance(x, InMemory)]
        self._name(kind, f"{kind}-{cache_name(contents, {})}" if contents else kind)

    def _name(self, kind: str, request: str) -> None:
        """Indexes of one `kind` take results from each other."""
        self._kind, self._request, options = kind, request, self._options
        cached = [cache_folder() / "index" / f"{self._request}.v{x}.arrow" for x in range(VERSION, 0, -1)]
        #: Where the index is kept, then where earlier releases kept it.
        self._paths = [absolute(path) for path in ([options.index_path] if options.index_path else cached)]
        if is_url(self._paths[0]):
            raise ValueError(f"index_path must be a local file, not {redact(self._paths[0])}")
        self.workspace = Workspace(self._paths[0])

    def run(self) -> Index:
        """Bring the index up to date."""
        options = self._options
        if path := str(self._sources[0]) if self._stored else not options.refresh and self._existing():
            table = self._with_secrets(read_table(path, check=options.refresh))
            if self._stored or not _needs_rows(table):
                return Index(path, relocate(table, options.root))
        with closing(self._progress):
            try:
                index = self._take_turn()
            except Unwritable as error:
                if options.index_path:
                    raise
                warn(f"{error}; the index will last only for this run. Set CLIPFEED_CACHE_DIR to keep it")
                self._paths.insert(0, str(Path(_scratch().name, Path(self._paths[0]).name)))
                self.workspace = Workspace(self._paths[0])
                index = self._take_turn()
        self._with_secrets(index._table)
        self._check_captions(index)
        return index

    def _with_secrets(self, table: IndexTable) -> IndexTable:
        table.secrets = self._secrets if "secrets" in table.about else None
        return table

    def _check_captions(self, index: Index) -> None:
        if not self._captions_chosen and not any(map(is_indexed, self._sources)):
            refuse_rival_captions(index)
        if len(index) and not index._table[0].layout:
            warn_of_captions(index, len(index) - index._count_captions(), len(index))

    def examine_share(self, rank: int, ranks: int) -> Spool | None:
        """Open one rank's share of the files. `run` finds the journal, on this machine."""
        with closing(self._progress):
            examiner = self._examiner(_stored(self._existing()))
            for found in self._discover(expand_all(self._sources, self._options), slice(rank, None, ranks)):
                if isinstance(found, Chunk):
                    examiner.examine(found)
        return examiner.journal

    def _take_turn(self) -> Index:
        path, verify = self._paths[0], self._options.verify
        waiting = partial(self._progress.say, f"Waiting for another process that builds {printable(path)}")
        # A build that is under way answers this one too, unless the sources have been touched since.
        request = f"{self._request}-{verify}-{self._depends_on}{_stamps(self._sources)}"
        with closing(self.workspace), self.workspace.turn(request, waiting) as answered:
            if answered and not _needs_rows(table := read_table(path, check=False)):
                return Index(path, table)
            began, existing = time.monotonic(), self._existing()
            self._progress.say(
                "Looking for changes (refresh=False skips this)" if existing else "Finding files"
            )
            index, changed = self._refresh(expand_all(self._sources, self._options))
            if not changed and not verify and (seconds := time.monotonic() - began) > _SLOW_SECONDS:
                warn(f"finding no change took {seconds:.0f} s; refresh=False trusts the stored index")
            return index

    def _refresh(self, sources: list[Any]) -> tuple[Index, bool]:
        """The index, and whether it has changed."""
        old, workspace = _stored(path := self._existing()), self.workspace
        asked = [
            self._request + self._depends_on,
            cache_name([f"{kind} {name_of(one)}" for kind, one in sources], {}),
        ]
        hosts.name(*(one for _, one in sources))
        if old is not None and old.checks and not self._options.verify:
            said = snapshot.still_holds(workspace.snapshot, [*asked, old.about["checksum"]], look_at)
            if said is not None and not any(workspace.unfinished(verify=True)):
                for message in said:
                    warn(message)
                workspace.tidy()
                return Index(path, old), False
        with noting() as warnings, snapshot.recording(workspace.snapshot) as keep:
            table = self._assemble(sources, old)
            if changed := old is None or not old.checks or old.about != table.about:
                del old  # Windows cannot replace a file that is mapped
                workspace.publish(table)
                old = read_table(path := self._paths[0], check=False)
            keep([*asked, table.about["checksum"]], list(warnings.values()))
        workspace.tidy()
        assert old is not None
        return Index(path, old), changed

    def _assemble(self, sources: list[Any], old: IndexTable | None) -> IndexTable:
        examiner, draft = self._examiner(old), Draft(self.workspace.spool, self._secrets)
        for found in self._discover(sources, slice(None)):
            if isinstance(found, Chunk):
                examiner.examine(found)
                draft.add_chunk(found, examiner.results)
            else:
                draft.add_records(found)
        if not examiner.settled or self._secrets.of_rows:
            snapshot.give_up()
        table, checksums = draft.finish(self._options.root)
        if not table.about["samples"] and all(is_shard(record.key) for record in table):
            # Shards of which not one can be read are a mistake in the source, not bad samples.
            raise ClipfeedError(table[0].reason if table.length else "the source holds no samples")
        if old is not None:
            self._compare(old, table)
        table.about["checksum"] = checksum(table.about, checksums)
        return table

    def _discover(self, sources: list[Any], share: slice) -> Iterator[Any]:
        search = Search(self._options, self.workspace.spool, share, self._progress.expect)
        return discover(sources, search, self._options.verify)

    def _examiner(self, old: IndexTable | None) -> Examiner:
        return Examiner(self.workspace, self._options.verify, self._progress, old, self._others())

    def _others(self) -> Iterator[IndexTable]:
        others = [self.workspace.aside]
        if self._kind != self._request:
            with suppress(OSError):
                kindred = Path(self._paths[0]).parent.glob(f"{self._kind}-*.v{VERSION}.arrow")
                others += map(str, sorted(kindred, key=lambda path: -path.stat().st_mtime)[:_KINDRED])
        return (table for table in map(_stored, others) if table is not None)

    def _compare(self, old: IndexTable, new: IndexTable) -> None:
        """Carry over what the old index knows, in case the data is only out of reach."""
        before, after = old.about["samples"], new.about["samples"]
        if before and not after and not any(record.signature for record in new):
            raise ClipfeedError(
                f"none of the {before:,} indexed samples can be reached, so the index is left as it is. "
                f"Is the data mounted? The first: {new[0].reason}"
            )
        if 2 * after <= before and old.version == VERSION:
            self.workspace.set_aside()
        if former := former_identity(old, new):
            new.about["former"] = former

    def _existing(self) -> str:
        return next(filter(os.path.exists, self._paths), "")


def _needs_rows(table: IndexTable) -> bool:
    """Whether rows have secrets of their own, which only reading the source gives."""
    return table.about.get("secrets") == "rows"


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="clipfeed-")


def _stored(path: str) -> IndexTable | None:
    """An index to take results from. Raises for a file that is not ours to replace."""
    try:
        return read_table(path) if os.path.exists(path) else None  # noqa: PTH110 (pathlib's may raise)
    except DamagedIndex:
        warn(f"{path}: the index is damaged, so it is built again")
        return None


def _stamps(sources: list[Any]) -> str:
    stamps = []
    for source in sources:
        with suppress(OSError, ValueError, TypeError):
            stamps.append(Path(source).stat().st_mtime_ns)
    return hashlib.sha256(str(stamps).encode()).hexdigest()[:16]
