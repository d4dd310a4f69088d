"""Builds the index of one stream's partners, which has a row for each sample of the main one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from clipfeed.index.build import Build
from clipfeed.index.index import Index
from clipfeed.index.options import BuildOptions
from clipfeed.index.partners import Partners
from clipfeed.index.places import IndexPlace
from clipfeed.index.sources import StoredIndexes
from clipfeed.index.table import IndexTable
from clipfeed.records import extras
from clipfeed.records.probing import AUDIO, VIDEO, Probe
from clipfeed.sources.base import Source
from clipfeed.sources.kinds import KINDS
from clipfeed.sources.pairing.features import FeaturePairing
from clipfeed.sources.pairing.source import Owner, Pairing, column_of
from clipfeed.sources.signatures import cache_name
from clipfeed.storage import hosts


def find_partners(index: Index, written: str, options: BuildOptions, probe: Probe = VIDEO) -> Partners:
    """`written` is a feature, a column or a pattern, and `options` are those that built the index."""
    hosts.name(written)
    table = index._table
    source: Source
    if written in table.about.get("features", ()):
        offering = next(kind for kind in KINDS if kind.sample_column)
        column: str | None = offering.sample_column
        source = FeaturePairing(partial(_owners, table, column), len(index), offering, written, probe)
    else:
        column = column_of(index.columns, written, probe, table.about.get("features", ()))
        source = Pairing(partial(_owners, table, column), len(index), column, written, probe)
    source.name = StoredIndexes(index=index).name
    source.depends_on = cache_name([str(table.about["checksum"]), *(table.moved or ())], {})
    # The names of stored files follow from these.
    kind = cache_name(
        [written], {"sound": probe is AUDIO} if probe in (VIDEO, AUDIO) else {"probe": probe.name}
    )
    path = options.index_path and f"{options.index_path}.{kind[:16]}.partners"
    place = IndexPlace.named(kind, cache_name([source.name], {}), path)
    return Partners(Build([source], replace(options, root=None), place, [table]).run(), column is not None)


def _owners(table: IndexTable, column: str | None) -> Iterator[Owner]:
    row = 0
    for piece in table.column(extras.PREFIX + column if column else "key"):
        for cell in extras.values_of(piece) if column else [None] * len(piece):
            yield Owner(table.record(row, with_text=False), table.folder(row) if column else None, cell)
            row += 1
