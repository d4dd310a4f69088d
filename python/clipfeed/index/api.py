"""`build_index`, and what it says about a dataset."""

from typing import Any

from clipfeed.errors import LeftOutWarning, warn
from clipfeed.index.build import Build
from clipfeed.index.index import Index
from clipfeed.index.options import BuildOptions
from clipfeed.index.relocation import relocate
from clipfeed.index.rivals import refuse_rival_captions
from clipfeed.index.sources import Sources, is_indexed, listed
from clipfeed.options import keywords_of
from clipfeed.storage import hosts


@keywords_of(BuildOptions)
def build_index(source: Sources, **options: Any) -> Index:
    """Index a dataset where it lies. Only files that are new or changed since the last call are opened.

    Args:
        source: A folder, manifest, archive, wids index, media file or stored index, as a path, URL, glob
            or `{000..127}` range; a table in memory; or a list of them. An `Index` is returned unchanged.
    """
    return index_of(source, BuildOptions(**options))


def index_of(
    source: Sources, options: BuildOptions, needs_captions: bool = True, counts: bool = True
) -> Index:
    """Without `counts`, it is left to the caller to warn of how many samples lack something."""
    if isinstance(source, Index):
        hosts.name(options.root)
        return Index(source.path, relocate(source._table, options.root)) if options.root else source
    build = Build(listed(source), options, needs_captions=needs_captions)
    index = build.run()
    if needs_captions:
        check_captions(build, index, counts)
    rejected = index._table.length - len(index)
    if counts and rejected:
        warn(
            f"{rejected:,} of {index._table.length:,} samples were left out (see index.rejected, "
            f"or run `clipfeed index`). The first: {index._table.rejection(len(index)).message}",
            LeftOutWarning,
        )
    return index


def check_captions(build: Build, index: Index, counts: bool = True) -> None:
    if build.trusted:  # which must be quick
        return
    if not build.options.text_column and not any(map(is_indexed, build.sources)):
        refuse_rival_captions(index)
    if counts and len(index) and not index._table[0].layout:
        warn_of_captions(index, len(index) - index._count_captions(), len(index))


def warn_of_captions(index: Index, empty: int, samples: int) -> None:
    if 2 * empty > samples and "label" not in index.columns:  # classification needs no captions
        warn(
            f"{empty:,} of {samples:,} samples have no caption. Put `a.txt` beside `a.mp4`, "
            "or give a manifest and its text_column"
        )
