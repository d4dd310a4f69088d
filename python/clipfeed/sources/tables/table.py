"""A manifest that has been read, whatever its format."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from clipfeed.records import extras
from clipfeed.records.arrow import BATCH_ROWS, Columns, Numbers, batch_of, columns_of, from_numpy, numbers
from clipfeed.records.spool import Spool
from clipfeed.sources.tables.columns import TEXT_COLUMNS, Rows, column_names

_PLACE = " "  # no column's name has a space


def _is_number_or_missing(cell: Any) -> bool:
    return cell.strip() in extras.MISSING if isinstance(cell, str) else isinstance(cell, int | float | None)


class Table:
    """Its rows wait in a spool, under the names that `column_name` gives and in the types of `extras`."""

    def __init__(self, name: str, unit: str, spool: Spool | list[Any]) -> None:
        """`unit` is what the rows' places count, such as lines."""
        self.name, self.unit, self._spool = name, unit, spool
        self.names: dict[str, None] = {}
        self.length = 0
        #: For the columns whose type is known only at the end.
        self.conversions: dict[str, Callable[[Any], Any]] = {}

    def add(self, places: Numbers, columns: Columns) -> None:
        batch = batch_of({_PLACE: from_numpy(places), **columns})
        for start in range(0, len(batch), BATCH_ROWS):
            self._spool.append(batch[start : start + BATCH_ROWS])
        self.names |= dict.fromkeys(columns)
        self.length += len(batch)

    def add_rows(self, rows: Rows) -> None:
        for start in range(0, len(rows), BATCH_ROWS):
            places, cells = zip(*rows[start : start + BATCH_ROWS], strict=True)
            columns = extras.from_rows(cells, self.name)
            for name in [x for x in columns if columns[x].type == extras.JSON and x not in TEXT_COLUMNS]:
                if all(_is_number_or_missing(row.get(name)) for row in cells):  # as a CSV has such a column
                    values = (row.get(name) for row in cells)
                    columns[name] = extras.typed([None if isinstance(x, str) else x for x in values])
            self.add(np.array(places, np.int64), columns)

    def add_arrow(self, batch: Any) -> None:
        """The next rows, with columns of any names and types."""
        names, columns = column_names(batch.schema.names, self.name), map(extras.from_arrow, batch.columns)
        self.add(np.arange(len(batch)) + self.length + 1, dict(zip(names, columns, strict=True)))

    def chunks(self, share: slice = slice(None), only: Any = None) -> Iterator[tuple[Numbers, Columns]]:
        """The places and columns of some rows at a time; of those, a `share`, and `only` some columns."""
        for batch in self._spool:
            columns = columns_of(
                batch.take(from_numpy(np.arange(len(batch))[share])) if share.step else batch
            )
            places = numbers(columns.pop(_PLACE))
            wanted = (name for name in columns if name in (self.names if only is None else only))
            yield (
                places,
                {x: self.conversions[x](columns[x]) if x in self.conversions else columns[x] for x in wanted},
            )
