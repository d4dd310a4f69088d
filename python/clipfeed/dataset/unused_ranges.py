"""Refuses a manifest whose captions describe ranges that nobody has asked to cut."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from clipfeed.errors import ClipfeedError
from clipfeed.index.view import IndexView
from clipfeed.records.arrow import TEXT

if TYPE_CHECKING:
    from clipfeed.dataset.times import Pairs

_START = re.compile("start|begin|onset|first|(?<![a-z])(from|in)(?![a-z])")
_END = ("end", "stop", "finish", "offset", "last", "to", "out")
_OF_PAIRS = re.compile(
    r"(time_?|frame_?)?(timestamp|segment|range|span|interval|cut|window|clip)s?|times?|scenes"
)
_LENGTH = re.compile(r"(manifest_|clip_)?(duration(_\w+)?|length|num_frames)")
# Other ways to write a pair, each with what makes a plain one of it.
_SPELLINGS = {
    r"""["']\w*(?:start|begin|from)\w*["']\s*:([^,]+),\s*["']\w+["']\s*:([^,}]+)[^}]*""": r"\1,\2",
    r"\{": "[",
    r"\}": "]",
    r"([0-9])\s*(?:-->|-|~|to)\s*([0-9])": r"\1,\2",
}
_PER_SECOND = {"seconds": 1, "milliseconds": 1000}
_SLACK_SECONDS, _SLACK_SHARE = 0.25, 0.1  # a cut at keyframes is a little longer than its range


class _Columns(NamedTuple):
    names: tuple[str, ...]
    has_length: bool = False  #: in place of the end
    respelt: bool = False  #: whether its pairs are written in a way that `segments` does not read

    @property
    def units(self) -> tuple[str, ...]:
        """Those that its name allows, the likeliest first."""
        if re.search("frame|idx|index|^cut", self.names[0]):
            return ("frames",)
        if re.search("ms$|^ms|milli", self.names[0]):
            return ("milliseconds",)
        return "seconds", "frames", "milliseconds"


def refuse_unused_ranges(view: IndexView) -> None:
    """Most downloads are cut already and keep their ranges' columns, so the videos' lengths decide."""
    for columns in _candidates(view.index.columns) if len(view) and view.kind == "video" else ():
        if not (found := _first_longer(view, columns)):
            continue
        names, (sample, unit) = columns.names, found
        given = f"segments={names if names[1:] else names[0]!r}"
        if unit == "frames":
            given += ", segment_unit='frames'"
        if columns.has_length or columns.respelt or unit == "milliseconds":
            given = "segments=(start, end), with columns of those in seconds"
        raise ClipfeedError(
            f"{view.name}: {view.row(sample).key} is longer than its range in {' and '.join(names)}, so its "
            f"caption would get frames from other moments. Give Dataset(source, {given}), or segments=False "
            "to train on whole videos"
        )


def _candidates(columns: list[str]) -> Iterator[_Columns]:
    for name in columns:
        if _OF_PAIRS.fullmatch(name):
            yield _Columns((name,))
            yield _Columns((name,), respelt=True)
        elif _START.search(name):
            ends = [end for word in _END if (end := _START.sub(word, name, 1)) in columns]
            lengths = list(filter(_LENGTH.fullmatch, columns)) if re.search("start|begin|onset", name) else []
            if ends or lengths:
                yield _Columns((name, (ends or lengths)[0]), has_length=not ends)


def _first_longer(view: IndexView, columns: _Columns) -> tuple[int, str] | None:
    """A sample that is longer than its range, and the unit in which it is."""
    shapes, first = view.shapes(), 0
    durations, rates = shapes["duration"], np.maximum(shapes["fps"], 1e-9)
    for start, end, counts, _ in _pairs(view, columns):
        samples = first + np.repeat(np.arange(len(counts)), counts)
        first += len(counts)
        end = start + end if columns.has_length else end
        known = end > start
        start, end, samples = start[known], end[known], samples[known]
        for guess, unit in enumerate(columns.units):
            per_second = _PER_SECOND.get(unit, rates[samples])
            length = (end - start) / per_second
            longer = (start / per_second < durations[samples]) & (durations[samples] > _with_slack(length))
            fits = end / per_second <= _with_slack(durations[samples])
            if longer.any() and (not guess or fits.all()):
                return int(samples[longer.argmax()]), unit
            # The ranges of files that are cut already are as long as those, in the right unit.
            if 2 * (length <= _with_slack(durations[samples])).sum() >= len(samples):
                break
    return None


def _with_slack(seconds: Any) -> Any:
    return (1 + _SLACK_SHARE) * seconds + _SLACK_SECONDS


def _pairs(view: IndexView, columns: _Columns) -> Iterator["Pairs"]:
    import pyarrow.compute as pc  # it takes long to import

    from clipfeed.dataset.segments import pairs_of
    from clipfeed.dataset.times import read_pairs

    if not columns.respelt:
        yield from pairs_of(view, columns.names, in_frames=False, strict=False)
        return
    for piece in view.column(columns.names[0]):
        cells = piece.cast(TEXT)
        if pc.any(pc.match_substring_regex(cells, r"[-{~]|to")).as_py():
            for pattern, plain in _SPELLINGS.items():
                cells = pc.replace_substring_regex(cells, pattern, plain)
        else:
            cells = pa.nulls(len(cells), TEXT)
        yield read_pairs(cells, False, lambda *_: None)
