"""What a clip depends on that its index does not tell: all the bytes of its files, and the transform."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from clipfeed.cache.files import Files
from clipfeed.cache.fingerprint import Fingerprint, fingerprint
from clipfeed.cache.identity import Numbers
from clipfeed.cache.inputs import Names
from clipfeed.cache.keys import numbers_of
from clipfeed.cache.notes import Notebook
from clipfeed.cache.workload import Workload
from clipfeed.index.view import IndexView

# A transform may count its calls. What a fill has made of one is still that transform.
_before_fill: dict[int, Fingerprint] = {}


class Salts:
    def __init__(self, workload: Workload, files: Files, notebook: Notebook) -> None:
        self._workload, self.files, self.notebook = workload, files, notebook
        options = workload.parts[0].clips.options
        self._function, self.transform = options.transform, Fingerprint()
        self.look_at_transform()
        #: By dataset, a row for each stream and a column for each sample, with its file's number or -1.
        self._files = [
            np.array(list(self._add_files(part.view, assigned[0] >= 0, refreshed)))
            for part, assigned, refreshed in zip(
                workload.parts, workload.assigned, workload.refreshed, strict=True
            )
        ]

    def look_at_transform(self) -> None:
        found = fingerprint(self._function)
        self.transform = _before_fill.get(found.number, found)

    def transform_has_run(self) -> None:
        _before_fill.setdefault(fingerprint(self._function).number, self.transform)

    def of_rows(self) -> Numbers:
        """For each of the workload's rows."""
        checksums = np.append(self.files.known["checksum"], 0)
        salts = []
        for files in self._files:
            distinct, places = np.unique(files, axis=1, return_inverse=True)
            salts.append(numbers_of([self.transform.number, *checksums[distinct]])[places.ravel()])
        return self._by_row(salts)

    def told_by_content(self) -> NDArray[np.bool_]:
        """For each row, whether the index's `content` tells all its files from any others."""
        told = np.append(self.files.told_by_content(), True)
        return self._by_row([told[files].all(0) for files in self._files])

    def files_of(self, rows: Numbers) -> Numbers:
        datasets, samples = self._workload.clips.datasets[rows], self._workload.clips.samples[rows]
        found = np.unique(
            np.concatenate([x[:, samples[datasets == i]].ravel() for i, x in enumerate(self._files)])
        )
        return found[found >= 0]

    def reads(self) -> list[Names]:
        """Each set of names that a fill with this transform has seen being read."""
        notes = self.notebook.on_inputs()
        return [tuple(x["reads"]) for x in notes if "reads" in x and x["transform"] == self.transform.number]

    def note_reads(self, names: Names) -> None:
        self.notebook.add_inputs(transform=self.transform.number, reads=names)

    def knows_only_other_transforms(self) -> bool:
        noted = {note["transform"] for note in self.notebook.on_inputs()}
        return bool(noted) and self.transform.number not in noted

    def _by_row(self, by_sample: list[Numbers]) -> Numbers:
        firsts, clips = np.cumsum([0, *map(len, by_sample)]), self._workload.clips
        values: Numbers = np.concatenate(by_sample)[firsts[clips.datasets] + clips.samples]
        return values

    def _add_files(self, view: IndexView, usable: Numbers, refreshed: bool) -> Iterator[Numbers]:
        for files, places in view.files():
            sizes = np.append(files.stored("size", np.int64), 0)
            numbers, has_file = np.full(len(view), -1), usable & (sizes[places] > 0)
            # A look-alike that this loader leaves out may be the one that filled an entry of version 1.
            wanted, contents = places[has_file], files.stored("content", np.int64)
            alike = np.flatnonzero(np.isin(contents, contents[wanted]))
            numbers[has_file] = self.files.add(files, np.append(wanted, alike), refreshed)[: len(wanted)]
            yield numbers
