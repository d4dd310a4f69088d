"""Keeps test and validation data out of training, where a source has it beside its training split."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed.dataset.options import Condition
from clipfeed.errors import LeftOutWarning, warn
from clipfeed.index.index import Rejected, Row
from clipfeed.index.view import IndexView
from clipfeed.records import extras
from clipfeed.records.arrow import TEXT, characters
from clipfeed.sources.tables.columns import column_name
from clipfeed.storage.paths import base_name
from clipfeed.storage.urls import plain_path

_TRAIN = r"train(?:ing|val)?"
_OTHER = r"(?:test(?:ing)?|val(?:id(?:ation|ate)?)?|eval(?:uation)?|dev|hold-?out|held-?out)"
_PREFIX = r"(?:[^/]{0,40}?[-_])??"  # as in `k400-val`; the training split must have the same
_SUFFIX = r"(?:[-_ ]?(?:set|data|videos|images|clips|split|\d+))?"
# Either names a folder, or a shard such as `test-00000-of-00002.parquet`.
_FOLLOWS = r"(?=/|(?:[-_.][^/]{0,80})?\.(?:tar|zip|parquet)/)"
_TRAINING_PART = rf"({_TRAIN}(?:{_SUFFIX}|[-_][^/.]{{1,40}}?)){_FOLLOWS}"
_HELD_OUT_PART = rf"({_OTHER}{_SUFFIX}){_FOLLOWS}"
_IN_PATH = re.compile(rf"(?<![^/]){_PREFIX}(?:{_TRAINING_PART}|{_HELD_OUT_PART})", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


def _has_word(name: str, pattern: str) -> bool:
    """As `val_seen`, `test-dev` and `testA` have."""
    words = [name, *_WORD.findall(name)]
    return any(re.fullmatch(pattern + _SUFFIX, word, re.IGNORECASE) for word in words)


def _trains(name: str) -> bool:
    return _has_word(name, _TRAIN)


def _is_held_out(name: str) -> bool:
    return _has_word(name, _OTHER) and not _trains(name)


def with_splits(whole: IndexView) -> IndexView:
    """Gives the rows a `split` by their paths, unless that column of theirs says anything."""
    if "split" in whole.index.columns and set(_in_column(whole)[1]) - {"", "None"}:
        return whole
    if not (_may_name(whole, _TRAINING_PART) and _may_name(whole, _HELD_OUT_PART)):
        return whole
    folders: dict[str, int] = {}
    numbers = (
        folders.setdefault(key[: key.rfind("/") + 1], len(folders))
        for piece in whole.column("key")
        for key in piece.to_pylist()
    )
    by_row = np.fromiter(numbers, np.int32, len(whole))
    found = [list(_IN_PATH.finditer(folder)) for folder in folders]
    trained = {x.string[: x.start(1)] for matches in found for x in matches if x[1]}
    splits = [
        next((x[1] or x[2] for x in matches if x.string[: x.start(1 if x[1] else 2)] in trained), "train")
        for matches in found
    ]
    names, codes = np.unique(splits, return_inverse=True)
    if not any(map(_is_held_out, names)):
        return whole
    return replace(whole, splits=(codes.astype(np.int32)[by_row], names.tolist()))


def without_held_out(
    whole: IndexView, view: IndexView, sources: Sequence[Any], where: Sequence[Condition]
) -> IndexView:
    """`view` is what `where` has kept of the `whole`."""
    if not len(view) or not (whole.splits or "split" in whole.index.columns):
        return view
    by_row, names = whole.splits or _in_column(whole)
    splits = view.pick(by_row)
    trains, held = np.array(list(map(_trains, names))), np.array(list(map(_is_held_out, names)))
    read = _read_by(where, view.row(int(held[splits].argmax())))
    if not trains.any() or "split" in read or ("key" in read and not trains[splits].any()):
        return view
    for number in np.flatnonzero(held):
        held[number] = not _is_named(whole, int((by_row == number).argmax()), names[number], sources)
    if not (unwanted := held[splits]).any():
        return view
    advice = "give it as the source, or choose it with where"
    left_out = [
        Rejected(key, f"{key}: it belongs to the split {names[split]!r}; {advice}='split == {names[split]}'")
        for key, split in zip(view.select(unwanted).keys(), splits[unwanted].tolist(), strict=True)
    ]
    warn(
        f"{len(left_out):,} of {len(view):,} samples were left out, as they are held out from training "
        f"(see left_out). The first: {left_out[0].reason}",
        LeftOutWarning,
    )
    return view.select(~unwanted, left_out)


def held_out(view: IndexView) -> IndexView:
    """The rows of its index that belong to a test or validation split, and are not in the view."""
    whole = IndexView(view.index, view.name)
    is_held = np.zeros(len(whole), bool)
    if view.splits or "split" in view.index.columns:
        by_row, names = view.splits or _in_column(whole)
        is_held = np.array(list(map(_is_held_out, names)))[by_row]
        is_held[view.pick(np.arange(len(whole)))] = False
    return whole.select(is_held)


def _may_name(whole: IndexView, part: str) -> bool:
    """Searching the keys' bytes takes a fraction of the time that looking at each key does."""
    pattern = re.compile(part.encode())
    return any(pattern.search(bytes(characters(piece)).lower()) for piece in whole.column("key"))


def _in_column(whole: IndexView) -> tuple[NDArray[np.int32], list[str]]:
    numbers: dict[str, int] = {}
    parts = []
    for piece in whole.column("split"):
        coded = (piece if piece.type == extras.JSON else piece.cast(TEXT)).dictionary_encode("encode")
        names = (str(name).strip() for name in extras.values_of(coded.dictionary))
        known = np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int32)
        parts.append(known[coded.indices.to_numpy()])
    return np.concatenate(parts), list(numbers)


def _is_named(whole: IndexView, row: int, split: str, sources: Sequence[Any]) -> bool:
    """Whether a source spells it out below the folder where the keys start, as `{train,test}/*` does."""
    base = plain_path(whole.record(row).base)
    paths = (plain_path(source) for source in sources if isinstance(source, str))
    word = re.compile(rf"(?<![a-zA-Z0-9]){re.escape(split)}(?![a-zA-Z0-9])")
    if not whole.splits:  # as `["train.csv", "val.csv"]` does
        return len(sources) > 1 and any(word.search(base_name(path)) for path in paths)
    return any(path.startswith(base) and word.search(path[len(base) :]) for path in paths)


def _read_by(where: Sequence[Condition], row: Row) -> set[str]:
    """The columns that the conditions look at. A function is asked about a `row` that has passed it."""
    read: set[str] = set()

    class Watched(Row):
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return super().__getattribute__(name)

        def __getitem__(self, name: str) -> Any:
            read.add(column_name(name))
            return super().__getitem__(name)

    for condition in where:
        if isinstance(condition, str):
            read.add(column_name(re.split("[<>=!]", condition)[0]))
        else:
            condition(Watched(**vars(row)))
    return read
