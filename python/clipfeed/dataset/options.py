"""The keywords of `Dataset`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from clipfeed.arguments import real_number
from clipfeed.index.index import Row
from clipfeed.index.options import BuildOptions
from clipfeed.options import Options, option
from clipfeed.plan.options import BucketOptions, WindowOptions
from clipfeed.storage.paths import absolute
from clipfeed.streams.kinds import Stream, check_streams, parse_streams

Condition = str | Callable[[Row], object]


def _conditions(name: str, given: Any) -> list[Condition]:
    conditions = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(x, str) or callable(x) for x in conditions):
        raise TypeError(
            f"{name} must be a comparison, a function of the row or a list of them, not {given!r}"
        )
    return conditions


def _segments(name: str, given: Any) -> list[str]:
    """No columns stand for whole videos."""
    columns = list(given) if isinstance(given, list | tuple) else [given]
    if columns in ([False], ["false"], ["False"], []):  # as Python, TOML and a flag give it
        return []
    if len(columns) not in (1, 2) or not all(isinstance(x, str) for x in columns):
        raise ValueError(f"{name} must name two columns, start and end, or one of pairs, not {given!r}")
    return columns


def _captions(name: str, given: Any) -> dict[str, float]:
    columns = given if isinstance(given, Mapping | list | tuple) else [given]
    if not all(isinstance(x, str) for x in columns):
        raise ValueError(f"{name} must be a column, a list of them or a dict of their weights, not {given!r}")
    weights = columns if isinstance(columns, Mapping) else dict.fromkeys(columns, 1)
    checked = {x: real_number(f"each weight of {name}", weight, zero=True) for x, weight in weights.items()}
    if not any(checked.values()):
        raise ValueError(f"{name} gives no column a weight")
    return checked


@dataclass(kw_only=True)
class SelectionOptions(Options):
    title = "Choosing samples"

    name: str | None = option(
        None, "For reports and the `dataset` column; by default the source's name.", lambda _, x: str(x)
    )
    where: Condition | Sequence[Condition] | None = option(
        None,
        "Keep the rows for which this holds: a comparison such as `score >= 5`, a function of the row, or a "
        "list that must all hold. A missing value fails.",
        _conditions,
        repeated="COMPARISON",
    )
    findings: str | os.PathLike[str] | None = option(
        None,
        "A file from `clipfeed plan --save-findings`, whose columns `where` and `crop` can then name.",
        lambda _, x: absolute(x),
    )
    segments: str | Sequence[str] | Literal[False] | None = option(
        None,
        "Make each time range a sample. Name two columns, start and end, or one of pairs or lists of pairs. "
        "With `False`, whole videos train although the rows have ranges.",
        _segments,
        example="start,end",
    )
    segment_unit: Literal["seconds", "frames"] = option(
        "seconds", "What the ranges count. Seconds may be written `H:MM:SS.mmm`."
    )
    captions: str | Sequence[str] | Mapping[str, float] | None = option(
        None,
        "A column, a list of them or a dict of their weights. Each window draws one that is not empty, "
        "and one item where a cell is a list.",
        _captions,
        example="long:7,short:3",
    )
    streams: Mapping[str, Stream | str] | None = option(
        None,
        "What goes with each video, by its name in the batch: a `Stream`, or the source of one.",
        check_streams,
        parse=parse_streams,
        form="NAME[:SETTING...]=SOURCE",
    )
    repeats: float = option(
        1.0, "Visits to each sample in an epoch, each with its own window. It may be fractional.", real_number
    )
    weight: float | None = option(
        None,
        "Its share of an epoch's clips. Give it to all datasets or none.",
        partial(real_number, zero=True),
    )


@dataclass(kw_only=True)
class DatasetOptions(WindowOptions, BucketOptions, BuildOptions, SelectionOptions):
    first = ("where", "segments", "captions", "streams")
