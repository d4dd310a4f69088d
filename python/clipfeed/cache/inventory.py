"""What a cache held of a loader's needs at one moment."""

from collections.abc import Sequence

import numpy as np

from clipfeed.cache import migrate
from clipfeed.cache.contents import Contents, EntryTable
from clipfeed.cache.identity import Numbers
from clipfeed.cache.inputs import Names, salt_of
from clipfeed.cache.keys import Keys, adopt, firsts, salted
from clipfeed.cache.salts import Salts
from clipfeed.cache.workload import Workload


class Inventory:
    """A slot is a row of the workload or, if captions are read with the clips, one of its captions."""

    def __init__(self, workload: Workload, contents: Contents, salts: Salts) -> None:
        self.workload, self.contents, self.salts, self.reads = workload, contents, salts, salts.reads()
        self.by_caption = any("text" in names for names in self.reads)
        counts = self._count_captions() if self.by_caption else np.ones(len(workload.clips.keys), int)
        self.rows = np.repeat(np.arange(len(counts)), counts)  #: for each slot
        self._firsts = counts.cumsum() - counts
        self._keys = salted(workload.clips.keys, salts.of_rows())[self.rows]
        slots = np.arange(len(self.rows))
        #: For each slot, its position among the clips, or else among the verdicts; or -1.
        self.clips, self.verdicts = np.full((2, len(slots)), -1)
        #: The slots with a verdict of version 1, which may have come from a passing fault.
        self.doubted = self._find(slots)
        lacking = slots[(self.clips < 0) & (self.verdicts < 0)]
        every_name = tuple(sorted({name for names in self.reads for name in names}))
        #: The first slot, or position among the captions, that has each missing key.
        self.missing = {
            "clips": firsts(lacking, self.keys(lacking, every_name)),
            "captions": workload.missing_captions(contents),
        }

    def slot(self, row: int, text: str) -> int:
        captions = self.workload.captions_of(*self.sample(self._firsts[row])) if self.by_caption else [text]
        return int(self._firsts[row]) + captions.index(text)

    def sample(self, slot: int) -> tuple[int, int]:
        """Its dataset, and its sample in that."""
        row = self.rows[slot]
        return self.workload.clips.datasets.item(row), self.workload.clips.samples.item(row)

    def caption(self, slot: int) -> str | None:
        if not self.by_caption:
            return None
        return self.workload.captions_of(*self.sample(slot))[int(slot - self._firsts[self.rows[slot]])]

    def keys(self, slots: Numbers, names: Names, texts: Sequence[str] | None = None) -> Keys:
        """Of the entries of a function that reads these names. `texts` are the captions that it was given."""
        if not names:
            return self._keys[slots]
        salts = [
            salt_of(self.workload.parts[dataset], sample, text, names)
            for slot, text in zip(slots, texts or map(self.caption, slots), strict=True)
            for dataset, sample in [self.sample(slot)]
        ]
        return salted(self._keys[slots], np.array(salts, np.int64))

    def verdict_keys(self, slots: Numbers) -> Keys:
        return salted(self._keys[slots], self.workload.verdict_salt)

    def used(self) -> dict[str, Keys]:
        """The notes on files and inputs are small, and always kept."""
        return {
            "clips": self.contents.clips.keys[self.clips[self.clips >= 0]],
            "captions": self.workload.captions,
            "verdicts": self.contents.verdicts.keys[self.verdicts[self.verdicts >= 0]],
            "buckets": self.workload.notes,
        }

    def _count_captions(self) -> Numbers:
        samples = zip(
            self.workload.clips.datasets.tolist(), self.workload.clips.samples.tolist(), strict=True
        )
        return np.array([len(self.workload.captions_of(*sample)) for sample in samples], int)

    def _find(self, slots: Numbers) -> Numbers:
        """Any entry under a slot's own key comes before one that it takes over. Returns the doubted slots."""
        clips, verdicts = (self.contents.clips, self.clips), (self.contents.verdicts, self.verdicts)
        old = slots[np.isin(self.rows, migrate.unsalted_rows(self.salts))]
        old_keys = self.workload.clips.keys[self.rows[old]]
        offers = [(*clips, slots, self.keys(slots, names)) for names in self.reads]
        offers.append((*clips, old, old_keys))
        offers.append((*verdicts, slots, self.verdict_keys(slots)))
        offers.append((*verdicts, old, salted(old_keys, self.workload.verdict_salt)))
        served_by = np.full(len(slots), -1)
        for adopting in (False, True):
            for number, (table, positions, its, keys) in enumerate(offers):
                if (lacking := served_by[its] < 0).any():
                    found = _positions(table, keys, lacking, adopting)
                    served = its[lacking][found >= 0]
                    positions[served], served_by[served] = found[found >= 0], number
        if (served_by == len(self.reads)).any():
            migrate.claim_for_transform(self.salts)
        doubted = slots[served_by == len(offers) - 1]
        passing = migrate.passing_faults(self.contents, self.verdicts[doubted])
        self.verdicts[doubted[passing]] = -1
        remaining: Numbers = doubted[~passing]
        return remaining


def _positions(table: EntryTable, keys: Keys, lacking: Numbers, adopting: bool) -> Numbers:
    if not adopting or not len(table):
        return table.find(keys[lacking])
    return table.find(adopt(keys[lacking], np.setdiff1d(table.keys, keys[~lacking])))
