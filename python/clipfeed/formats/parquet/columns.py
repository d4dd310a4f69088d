"""Whole columns of a Parquet file, and their cells as numbers."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clipfeed.errors import ClipfeedError
from clipfeed.formats.parquet.expansion import unpacked_size
from clipfeed.formats.parquet.row_groups import open_parquet, parquet_errors
from clipfeed.storage.source import ByteSource

_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)


def read_columns(source: ByteSource, is_wanted: Callable[[str], bool]) -> Any:
    file = open_parquet(source)
    with parquet_errors(source.name):
        names = list(filter(is_wanted, file.schema_arrow.names))
        leaves = [x.path for x in file.schema if any(f"{x.path}.".startswith(f"{name}.") for name in names)]
        unpacked_size(source, file.metadata, leaves)  # it raises past a limit
        # Arrow takes a name for the start of a path, so `action` also brings `action.gripper`.
        return file.read(names, use_threads=False).select(names)


def as_numbers(cells: Any, what: str) -> NDArray[Any]:
    """With a row for each cell, which is a number or lists of them. What is missing among floats is NaN."""
    shape = [len(cells)]
    while isinstance(cells := getattr(cells, "storage", cells), _LISTS):
        lengths = pc.min_max(pc.list_value_length(cells)).as_py()
        if cells.null_count or lengths["min"] != lengths["max"]:
            raise ClipfeedError(f"{what}: its rows differ in their shapes")
        cells = cells.flatten()
        shape.append(lengths["max"] or 0)
    numbers: NDArray[Any] = cells.to_numpy(zero_copy_only=False)
    if numbers.dtype.kind not in "biuf" or not numbers.size:
        raise ClipfeedError(f"{what}: it does not hold numbers")
    return numbers.reshape(shape)
