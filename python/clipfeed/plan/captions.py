"""Which caption a window gets. It is drawn apart from the window, so a cache of clips can draw it anew."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed.index.index import Row
from clipfeed.index.lists import as_captions
from clipfeed.index.view import IndexView
from clipfeed.plan.options import PlanOptions
from clipfeed.plan.windows import fractions


def caption_choices(view: IndexView, sample: int) -> list[tuple[float, list[str]]]:
    """The weight and the captions of each of the sample's columns that is not empty."""
    row, choices = view.row(sample), []
    if not view.captions:
        return [(1, [row.text])] if row.text else []
    for name, weight in view.captions.items():
        cell = _cell(view, row, name)
        items = [cell] if (listed := as_captions(cell)) is None else listed
        if texts := [text for item in items if item is not None and (text := str(item).strip())]:
            choices.append((weight, texts))
    return choices


def _cell(view: IndexView, row: Row, name: str) -> Any:
    """The index moves a single caption into `text`. Of a list it copies the first, and keeps the column."""
    if name != "text":
        return row.text if row[name] is None and name == view.text_column else row[name]
    lists = (as_captions(row[x]) for x in view.text_columns if x in view.index.columns)
    return next((x for x in lists if x and str(x[0] or "").strip() == row.text), row.text)


def every_caption(view: IndexView, options: PlanOptions, usable: NDArray[np.bool_]) -> Iterator[str]:
    """All that the usable samples may get, with repeats."""
    if options.caption_dropout:
        yield ""
    if not view.captions and view.counts is None:  # far quicker than by rows
        texts = compress((text for piece in view.column("text") for text in piece.to_pylist()), usable)
        yield from (options.caption_prefix + text for text in texts)
        return
    for sample in np.flatnonzero(usable).tolist():
        yield from captions_of(view, options, sample)


def captions_of(view: IndexView, options: PlanOptions, sample: int) -> list[str]:
    """Those that it may get unless its caption is dropped."""
    texts = [text for _, texts in caption_choices(view, sample) for text in texts]
    return [options.caption_prefix + text for text in texts or [""]]


def draws_captions(view: IndexView, options: PlanOptions) -> bool:
    """Otherwise a sample's caption is its record's."""
    return bool(view.captions or view.counts is not None or options.caption_dropout or options.caption_prefix)


def draw_caption(
    view: IndexView, options: PlanOptions, epoch: int, sample: int, key: str, window: int
) -> str:
    dropout, column, item, *_ = fractions(options, epoch, "caption", window, key)
    if dropout < options.caption_dropout:
        return ""
    if not (choices := caption_choices(view, sample)):
        return options.caption_prefix
    left = column * sum(weight for weight, _ in choices)
    texts = next((texts for weight, texts in choices if (left := left - weight) < 0), choices[-1][1])
    return options.caption_prefix + texts[int(item * len(texts))]
