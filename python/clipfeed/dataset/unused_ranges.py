"""Refuses a manifest whose captions describe ranges that nobody has asked to cut."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clipfeed.errors import ClipfeedError
from clipfeed.index.view import IndexView

_START, _END = re.compile("start|begin|^from$|(?<=_)from$|^from(?=_)"), ("end", "stop", "finish", "to")
_OF_PAIRS = re.compile(
    r"(time_?|frame_?)?(timestamp|segment|range|span|interval|cut|window|clip)s?|times|scenes"
)
_LENGTHS = ("manifest_duration", "length", "clip_duration")
_SLACK_SECONDS, _SLACK_SHARE = 0.25, 0.1  # a cut at keyframes is a little longer than its range


class _Columns(NamedTuple):
    names: tuple[str, ...]
    has_length: bool = False  #: in place of the end

    @property
    def unit(self) -> str:
        if re.search("frame|idx|index|^cut", self.names[0]):
            return "frames"
        return "milliseconds" if re.search("ms$|^ms|milli", self.names[0]) else "seconds"


def refuse_unused_ranges(view: IndexView) -> None:
    """Most downloads are cut already and keep their ranges' columns, so the videos' lengths decide."""
    for columns in _candidates(view.index.columns) if len(view) and view.kind == "video" else ():
        if (sample := _first_longer(view, columns)) is None:
            continue
        names, unit = columns.names, columns.unit
        given = f"segments={names if names[1:] else names[0]!r}"
        if unit == "frames":
            given += ", segment_unit='frames'"
        if columns.has_length or unit == "milliseconds":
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
        elif _START.search(name):
            ends = [end for word in _END if (end := _START.sub(word, name, 1)) in columns]
            lengths = [length for length in _LENGTHS if length in columns]
            if ends or lengths:
                yield _Columns((name, (ends or lengths)[0]), has_length=not ends)


def _first_longer(view: IndexView, columns: _Columns) -> int | None:
    from clipfeed.dataset.segments import pairs_of  # Arrow's compute functions take long to import

    shapes, first = view.shapes(), 0
    durations, rates = shapes["duration"], np.maximum(shapes["fps"], 1e-9)
    for start, end, counts, _ in pairs_of(view, columns.names, columns.unit == "frames", strict=False):
        samples = first + np.repeat(np.arange(len(counts)), counts)
        per_second = {"frames": rates[samples], "milliseconds": 1000, "seconds": 1}[columns.unit]
        length = (end if columns.has_length else end - start) / per_second
        inside = (length > 0) & (start / per_second < durations[samples])
        if (longer := inside & (durations[samples] > (1 + _SLACK_SHARE) * length + _SLACK_SECONDS)).any():
            return int(samples[longer.argmax()])
        first += len(counts)
    return None
