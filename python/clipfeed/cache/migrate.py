"""Version 1, whose keys have no salt. Its entries stay where they are, and serve while they surely fit."""

import re

import numpy as np

from clipfeed.cache.contents import Contents
from clipfeed.cache.identity import Numbers
from clipfeed.cache.notes import reason_at
from clipfeed.cache.salts import Salts

_PASSING_FAULT = re.compile("has changed since it was indexed|allocate memory")


def unsalted_rows(salts: Salts) -> Numbers:
    """The rows that may use them: their old keys fit one file, and the transform is the first one seen."""
    first = [note["transform"] for note in salts.notebook.on_inputs() if "unsalted" in note]
    if salts.transform.number and first and salts.transform.number not in first:
        return np.empty(0, int)
    return np.flatnonzero(salts.told_by_content())


def claim_for_transform(salts: Salts) -> None:
    """Those keys say only that there was a transform."""
    if salts.transform.number:
        salts.notebook.add_inputs(transform=salts.transform.number, unsalted=True)


def passing_faults(contents: Contents, verdicts: Numbers) -> Numbers:
    """Which of these verdicts were plainly not about the file."""
    passing = [x for x in np.unique(verdicts) if _PASSING_FAULT.search(reason_at(contents, x))]
    return np.isin(verdicts, passing)
