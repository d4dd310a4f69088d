"""The columns that options name: each sample's box to keep, and its extra tokens."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from clipfeed.errors import ClipfeedError, printable
from clipfeed.index.index import Rejected
from clipfeed.index.view import IndexView
from clipfeed.records.arrow import TEXT, numbers

_NUMBER = r"(-?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]{1,2})?)"
_BLANK = r"""(?i)^[\s\[\]()"']*(none|null|nan)?["\s]*$"""


def with_boxes(view: IndexView, column: str) -> IndexView:
    """An empty cell keeps the whole picture. A box that is not inside it leaves its sample out."""
    given = _numbers_in(view, column, 4, "box of left, top, width and height")
    size = np.column_stack([view.stored(name, np.int32) for name in ("width", "height")])
    boxes = np.where(np.isnan(given), np.hstack([0 * size, size]), given.round())
    inside = (boxes[:, :2] >= 0) & (boxes[:, 2:] >= 1) & (boxes[:, :2] + boxes[:, 2:] <= size)
    usable, left_out = np.asarray(inside.all(1)), []
    for sample in np.flatnonzero(~usable).tolist():
        key, box = view.record(sample).key, ", ".join(f"{x:g}" for x in given[sample])
        why = "its picture is {}x{}".format(*size[sample])
        left_out.append(Rejected(key, f"{key}: {why}, so its left, top, width and height cannot be {box}"))
    if len(view) and not usable.any() and (given <= 1).all():
        raise ClipfeedError(printable(f"{view.name}: the boxes in {column!r} must be in pixels, not shares"))
    return replace(view, boxes=boxes.clip(0, 2**30).astype(np.int32)).select(usable, left_out)


def with_extra_tokens(view: IndexView, column: str) -> IndexView:
    """Leaves out the samples that have no count."""
    counts = _numbers_in(view, column, 1, "number of tokens")[:, 0]
    if (is_fraction := counts % 1 > 0).any():  # such as 1.200, where a point parts the thousands
        key, count = view.record(int(is_fraction.argmax())).key, counts[is_fraction][0]
        raise ClipfeedError(f"{view.name}: in the row of {key}, {count:g} is no whole number of tokens")
    usable, left_out = counts >= 0, []
    for sample in np.flatnonzero(~usable).tolist():
        key, why = view.record(sample).key, "is empty" if np.isnan(counts[sample]) else "is negative"
        left_out.append(Rejected(key, f"{key}: its count of tokens in {column!r} {why}"))
    whole = np.nan_to_num(counts).clip(0, 2**31 - 1).astype(np.int32)
    return replace(view, extra_tokens=whole).select(usable, left_out)


def _numbers_in(view: IndexView, column: str, count: int, what: str) -> NDArray[np.float64]:
    """A row of `count` for each sample, with NaN for an empty cell. Any usual separator parts them."""
    named = (_NUMBER.replace("(", f"(?P<n{i}>", 1) for i in range(count))
    pattern = r"""^[\s\[("']*""" + r"""["']?[\s,;:]+["']?""".join(named) + r"""[\s\])"']*$"""
    parts: list[Any] = [np.empty((0, count))]
    for cells in view.column(view.resolve(column)):
        text = cells.cast(TEXT).fill_null("")
        found = pc.extract_regex(text, pattern)
        odd = numbers(pc.and_not(found.is_null(), pc.match_substring_regex(text, _BLANK)))
        if odd.any():
            key, cell = view.record(sum(map(len, parts)) + int(odd.argmax())).key, text[odd.argmax()].as_py()
            raise ClipfeedError(printable(f"{view.name}: in the row of {key}, {cell!r:.80} is no {what}"))
        parts.append(np.column_stack([numbers(x.cast("float64").fill_null(np.nan)) for x in found.flatten()]))
    return np.concatenate(parts)
