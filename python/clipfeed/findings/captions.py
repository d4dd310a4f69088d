"""Samples that have no caption, or that of another video."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from clipfeed.dataset.keys import file_hashes
from clipfeed.findings.finding import Finding
from clipfeed.findings.groups import groups_of
from clipfeed.index.view import IndexView
from clipfeed.loader.pipeline import LoadedDataset
from clipfeed.plan.captions import caption_choices
from clipfeed.records.arrow import TEXT


def of_captions(part: LoadedDataset) -> Iterator[tuple[str, Finding]]:
    view, usable = part.view, part.planner.assign(0) >= 0
    if "label" in view.index.columns:  # classification needs none
        return
    captions = caption_numbers(view)
    yield "no_caption", Finding.where(usable & (captions == 0))
    if view.features:  # a robot's episodes share their tasks
        return
    captioned = np.flatnonzero(usable & (captions != 0))
    groups = groups_of(captions[captioned])
    _, one_of_each_file = np.unique(groups_of(groups, file_hashes(view)[captioned]), return_index=True)
    files = np.zeros(len(view), np.int64)
    files[captioned] = np.bincount(groups[one_of_each_file], minlength=len(groups))[groups]

    def detail(sample: int) -> str:
        text = next((texts[0] for _, texts in caption_choices(view, sample)), "")
        return f"{files[sample]:,} files have {text[:60] + '...' * (len(text) > 60)!r}"

    # The first of each caption comes before any second, so that the worst show different captions.
    severity = files.copy()
    severity[captioned[np.unique(groups, return_index=True)[1]]] += len(view)
    yield "same_caption", Finding.where(files > 1, severity, detail)


def caption_numbers(view: IndexView) -> NDArray[np.int64]:
    """A hash of all that each sample may draw, or 0 if that is nothing."""
    found = np.zeros(len(view), np.int64)
    for name in view.captions or ["text"]:
        pieces = (pc.utf8_trim(x.cast(TEXT).fill_null(""), ' \t\r\n[]",') for x in view.column(name))
        texts = (text for piece in pieces for text in piece.to_pylist())
        found = 31 * found + np.fromiter(map(hash, texts), np.int64, len(view))  # that of "" is 0
    return found
