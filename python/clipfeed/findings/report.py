"""All the findings of a loader's datasets."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from clipfeed.dataset.findings import BOX, PREFIX, identities
from clipfeed.findings.captions import of_captions
from clipfeed.findings.duplicates import of_duplicates
from clipfeed.findings.finding import KINDS, Finding
from clipfeed.findings.inspection import Inspection, Inspector, Seen
from clipfeed.findings.sampling import choose
from clipfeed.findings.shapes import of_shapes
from clipfeed.index.view import IndexView
from clipfeed.loader.pipeline import Pipeline
from clipfeed.plan.summary import same_windows
from clipfeed.records.arrow import TEXT
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.retry import retrying_for

_SAMPLED_FRAMES = 150  # of each video, unless all are decoded
_MOSTLY_BLACK = 0.5


class Case(NamedTuple):
    dataset: int
    sample: int
    detail: str


class Report:
    def __init__(self, pipeline: Pipeline, decoded: int | None, validation: Sequence[IndexView] = ()) -> None:
        """It decodes parts of so many samples, or with None all of all."""
        self._pipeline, self._parts = pipeline, pipeline.parts
        #: By kind and by dataset.
        self._found: dict[str, dict[int, Finding]] = {name: {} for name in KINDS}
        self.inspectors = {i: Inspector(x) for i, x in enumerate(self._parts) if x.view.kind == "video"}
        #: By dataset and by sample.
        self.seen = self._inspect(decoded)
        for i in self.inspectors:
            for name, finding in (
                *of_shapes(self._parts[i]),
                *of_captions(self._parts[i]),
                *self._of_pixels(i),
            ):
                self._found[name][i] = finding
        for i, name, finding in of_duplicates(self._parts, validation, decoded):
            self._found[name][i] = finding
        self.decoded = sum(map(len, self.seen))
        self.decodable = sum(pipeline.mixture.usable[i] for i in self.inspectors)

    def counts(self) -> dict[str, int]:
        """Of the kinds that were found, the gravest first."""
        counts = {name: sum(len(x.samples) for x in own.values()) for name, own in self._found.items()}
        return {name: count for name, count in counts.items() if count}

    def worst(self, name: str, count: int) -> list[Case]:
        own = self._found[name]
        ranked = sorted(
            (-x.severity[at], dataset, int(x.samples[at]))
            for dataset, x in own.items()
            for at in (-x.severity).argsort(kind="stable")[:count]
        )
        return [Case(dataset, sample, own[dataset].detail(sample)) for _, dataset, sample in ranked[:count]]

    def keys(self, name: str) -> list[str]:
        """Of every sample that has it."""
        views = (self._parts[i].view.select(self._has(name, i)) for i in self._found[name])
        return [key for view in views for key in view.keys()]  # noqa: SIM118 (a view is no dict)

    def same_windows(self) -> int:
        """How many videos are known to give the same windows in every epoch."""
        count = 0
        for part, seen in zip(self._parts, self.seen, strict=True):
            same = same_windows(part.planner)
            same[[sample for sample, x in seen.items() if x.has_one_start]] = True
            count += int(same.sum())
        return count

    def table(self) -> Any:
        """A row for each sample. What was sought in only some has no column: a filter would miss cases."""
        is_complete = self.decoded == self.decodable
        names = [name for name, kind in KINDS.items() if is_complete or not kind.needs_decoding]
        tables = []
        for i, (view, _, _) in enumerate(self._parts):
            columns = {"dataset": pa.repeat(pa.scalar(view.name, TEXT), len(view))} | identities(view)
            columns |= {PREFIX + name: self._has(name, i) for name in names}
            tables.append(pa.table(columns | ({BOX: self._boxes(i)} if is_complete else {})))
        return pa.concat_tables(tables)

    def _has(self, name: str, dataset: int) -> np.ndarray:
        has = np.zeros(len(self._parts[dataset].view), bool)
        if dataset in self._found[name]:
            has[self._found[name][dataset].samples] = True
        return has

    def _boxes(self, dataset: int) -> Any:
        """What to keep of each whole picture. A box that the sample has already is narrowed."""
        view = self._parts[dataset].view
        boxes = {} if view.boxes is None else dict(enumerate(view.boxes.tolist()))
        for sample, seen in self.seen[dataset].items():
            if seen.box:
                left, top, *_ = boxes.get(sample, (0, 0))
                boxes[sample] = [left + seen.box[0], top + seen.box[1], *seen.box[2:]]
        return pa.array([" ".join(map(str, boxes.get(i, ()))) for i in range(len(view))], TEXT)

    def _inspect(self, most: int | None) -> list[dict[int, Seen]]:
        pipeline = self._pipeline
        chosen = [(i, x) for i, own in enumerate(choose(self._parts, most)) for x in own.tolist()]
        inspections = (self.inspectors[i].of(sample) for i, sample in chosen)
        run = partial(Inspection.run, most_frames=None if most is None else _SAMPLED_FRAMES)
        seen: list[dict[int, Seen]] = [{} for _ in self._parts]
        with retrying_for(pipeline.options.timeout):
            if pipeline.workers:
                results = pipeline.workers.map(run, inspections)
            else:
                results = overlapped(run, inspections, max(1, pipeline.num_workers))
            shown = tqdm(results, "Decoding", len(chosen), leave=False, unit="video", disable=None)
            for (i, sample), result in zip(chosen, shown, strict=True):
                seen[i][sample] = result
        return seen

    def _of_pixels(self, dataset: int) -> Iterator[tuple[str, Finding]]:
        seen, shapes = self.seen[dataset], self._parts[dataset].planner.shapes
        width, height = shapes["width"], shapes["height"]
        barred = {i: 1 - x.box[2] * x.box[3] / width[i] / height[i] for i, x in seen.items() if x.box}

        def finding(severities: dict[int, Any], detail: Any) -> Finding:
            found = {sample: x for sample, x in severities.items() if x}
            return Finding(np.array(list(found), np.int64), np.array(list(found.values()), float), detail)

        def cuts(i: int) -> str:
            frames = ", ".join(map(str, seen[i].cuts[:5])) + ", ..." * (len(seen[i].cuts) > 5)
            return f"at frame {frames}, in {seen[i].cut_share:.0%} of the windows that were seen"

        black = {i: x.black for i, x in seen.items() if x.black >= _MOSTLY_BLACK}
        yield "damaged", finding({i: bool(x.damage) for i, x in seen.items()}, lambda i: seen[i].damage)
        yield "black", finding(black, lambda i: f"{black[i]:.0%} of the frames that were seen")
        yield "static", finding({i: x.is_static for i, x in seen.items()}, lambda _: "")
        yield "cut", finding({i: x.cut_share for i, x in seen.items()}, cuts)
        yield "bars", finding(barred, lambda i: f"{barred[i]:.0%} of the picture; keep {seen[i].box}")
