"""Builds and refreshes the index of one stream's partners, with the machinery of the main one."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from clipfeed.index.build import Build
from clipfeed.index.discovery import name_of
from clipfeed.index.discovery.search import Search
from clipfeed.index.index import Index
from clipfeed.index.options import BuildOptions
from clipfeed.index.partners.search import PartnerSearch, column_of
from clipfeed.index.partners.table import Partners
from clipfeed.index.probing import AUDIO, VIDEO, Probe
from clipfeed.index.signatures import cache_name
from clipfeed.index.stored import read_table
from clipfeed.index.table import IndexTable
from clipfeed.storage import hosts


def find_partners(index: Index, source: str, options: BuildOptions, probe: Probe = VIDEO) -> Partners:
    """Only files that are new or changed are opened. `options` are those that built the index."""
    hosts.name(source)
    by_column = column_of(index._table, source, probe) is not None
    return Partners(_PartnerBuild(index, source, options, probe).run(), by_column)


class _PartnerBuild(Build):
    def __init__(self, index: Index, source: str, options: BuildOptions, probe: Probe) -> None:
        self._table, self._source, self._probe = index._table, source, probe
        # The names of stored files follow from these.
        kind = {"sound": probe is AUDIO} if probe in (VIDEO, AUDIO) else {"probe": probe.name}
        stream = cache_name([source], kind)
        beside = options.index_path and f"{options.index_path}.{stream[:16]}.partners"
        super().__init__(index, replace(options, index_path=beside, root=None))
        self._name(stream, f"{stream}-{cache_name([name_of(index)], {})}")
        about = self._table.about
        self._depends_on = cache_name([str(about["checksum"]), *(self._table.moved or ())], {})
        if not options.refresh and (path := self._existing()):  # it is trusted only with its own main index
            self._options.refresh = read_table(path, check=False).about.get("of") != self._depends_on

    def _check_captions(self, index: Index) -> None:
        """Partners have none."""

    def _assemble(self, sources: list[Any], old: IndexTable | None) -> IndexTable:
        table = super()._assemble(sources, old)
        table.about["of"] = self._depends_on
        return table

    def _discover(self, sources: list[Any], share: slice) -> Iterator[Any]:
        search = Search(self._options, self.workspace.spool, share, self._progress.expect)
        return PartnerSearch(self._table, self._source, self._probe, search).chunks()

    def _others(self) -> Iterator[IndexTable]:
        return itertools.chain([self._table] * (self._table.version > 1), super()._others())
