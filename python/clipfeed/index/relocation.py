"""Lets a stored index serve data that has moved."""

import os

from clipfeed.index.table import IndexTable
from clipfeed.secrets import hide
from clipfeed.sources.shards import is_shard
from clipfeed.storage.urls import join, parent


def relocate(table: IndexTable, root: str | None) -> IndexTable:
    """`root` takes the place of the folder where the samples' keys start."""
    if (
        not root
        or not table.about["samples"]
        or (hide(root) == hide(table.about.get("root", "")) and not table.moved)
    ):
        return table
    table = table.relocated(None)
    return table.relocated((_old_root(table), parent(root) if is_shard(root) else root))


def _old_root(table: IndexTable) -> str:
    """That of the first sample, or the deepest folder above it that holds them all."""
    import pyarrow.compute as pc

    # The key of a span is no path.
    root = join(folder, "_")[:-1] if table[0].span_frames and (folder := table.folder(0)) else table[0].base
    for piece in table.column("location"):
        ends = pc.min_max(piece)
        root = os.path.commonprefix([root, *(os.fsdecode(ends[x].as_py()) for x in ("min", "max"))])  # noqa: RUF071
    return root[: root.replace(os.sep, "/").rfind("/") + 1]
