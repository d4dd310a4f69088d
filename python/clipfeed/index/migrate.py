"""The indexes of earlier releases. No other module knows their versions.

One is checked whole, and is then shown with today's columns. Those releases were wrong about some files,
which a refresh opens again without losing a verdict or a checkpoint.
"""

import itertools
import json
import re
import zlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import pyarrow as pa

from clipfeed.index.checks import check_columns, checksum
from clipfeed.index.table import IndexTable
from clipfeed.records import extras
from clipfeed.records.arrow import (
    BATCH_ROWS,
    BINARY,
    RECORDS,
    TEXT,
    Columns,
    array_of,
    batch_of,
    blanks,
    characters,
    columns_of,
    numbers,
    paths_in,
)
from clipfeed.records.record import Rejection, Result
from clipfeed.sources.jobs import ProbeJob

_FIELDS_1 = [*list(RECORDS)[:2], pa.field("extra", TEXT), *list(RECORDS)[2:18]]
_FIELDS_2 = list(RECORDS)[:26]
_SHAPE = ("num_frames", "width", "height", "aspect")
_CODE = re.compile(r"(missing|unreadable|ambiguous): ")
_FILE_NAMED = re.compile(r"(.*?[/\\].*?): ", re.DOTALL)


def opened(schema: Any, batches: list[Any], about: dict[str, Any], version: int) -> IndexTable:
    """Raises `ValueError` if it is damaged."""
    if version == 1 and list(schema) == _FIELDS_1:
        (whole,) = batches
        found = _checksum_1(about, whole)
        cuts = sorted({*range(0, len(whole), BATCH_ROWS), about["samples"], len(whole)})
        batches = [whole[start:end] for start, end in itertools.pairwise(cuts)]
        about["folders"] = [[0, ""]]  # it does not say which samples a manifest listed
    elif version == 2:
        check_columns(schema, about, _FIELDS_2)
        found = checksum(about, batches)
    else:
        raise ValueError("its columns are not those of its version")
    if found != about["checksum"]:
        raise ValueError("its checksum is wrong")
    batch = cache(lambda number: _converted(columns_of(batches[number]), about["columns"]))
    return IndexTable(batch, list(map(len, batches)), about, version)


def _checksum_1(about: dict[str, Any], batch: Any) -> int:
    crc = zlib.crc32(json.dumps([about["samples"], about["columns"], about["fingerprint"]]).encode())
    for column in batch.columns:
        crc = zlib.crc32(numbers(column).data, crc)
        crc = zlib.crc32(characters(column), crc) if column.type in (TEXT, BINARY) else crc
    return crc


def _converted(columns: Columns, names: list[str]) -> Any:
    length = len(columns["key"])
    if "extra" in columns:  # a JSON object in each row
        rows = [json.loads(text or "{}") for text in columns["extra"].to_pylist()]
        columns |= extras.prefixed({name: extras.typed([row.get(name) for row in rows]) for name in names})
    if characters(columns["reason"]):
        columns |= _rejections(columns["reason"].to_pylist(), paths_in(columns["location"]))
    fields = {name: columns[name] if name in columns else blanks(name, length) for name in RECORDS.names}
    return batch_of(fields | extras.prefixed(extras.among(columns)))


def _rejections(reasons: list[str], locations: list[str]) -> Columns:
    """They had no code, and often named their file only in the reason."""
    codes = []
    for i, reason in enumerate(reasons):
        code, file = _CODE.match(reason), _FILE_NAMED.match(reason)
        codes.append(code[1] if code else "unlisted" if ": not listed in " in reason else "unusable")
        if file and not code and not locations[i]:
            locations[i] = file[1]
    return {"code": array_of("code", codes), "location": array_of("location", locations)}


def is_reusable(table: IndexTable) -> bool:
    """Whether a build may take results from it. Earlier releases misread files of too many kinds."""
    return table.version > 2


def keeping_verdicts(old: IndexTable) -> Callable[[ProbeJob], list[Result]] | None:
    """Runs a job anew. The old index may have been verified, so what it rejected must pass `verify`."""
    if old.version > 2:
        return None
    rejected = list(old.rejections())
    keys = {x.key for x in rejected if x.blob.signature}
    members = {(x.blob.signature, x.blob.member) for x in rejected}
    return partial(_run_anew, keys, members)


def _run_anew(keys: set[str], members: set[tuple[int, str]], job: ProbeJob) -> list[Result]:
    def was_rejected(result: Result) -> bool:
        member = result.blob.member
        key = f"{job.key}/{member}" if member else job.key
        return not isinstance(result, Rejection) and (key in keys or (job.signature, member) in members)

    results = job.run(False)
    if not any(map(was_rejected, results)):
        return results
    verified = job.run(True)
    if len(verified) != len(results):
        return verified
    return [second if was_rejected(first) else first for first, second in zip(results, verified, strict=True)]


def former_identity(old: IndexTable, new: IndexTable) -> dict[str, Any] | None:
    """What lets a state from before the upgrade resume, if only corrections have changed the fingerprint."""
    before, after = old.about, new.about
    if before["fingerprint"] == after["fingerprint"]:
        return before.get("former")
    if old.version > 2:
        return None
    keys = (key for batch in new.batches() for key in batch["key"].to_pylist())
    places, same_shapes = {key: i for i, key in enumerate(keys)}, before["samples"] == after["samples"]
    for i in range(before["samples"]):
        was = old[i]
        if was.key not in places:
            return None
        now, trains = new[places[was.key]], places[was.key] < after["samples"]
        edited = now.blob.size != was.blob.size or (was.text and now.text != was.text)
        if not now.blob.signature or (trains and edited):
            return None
        same_shapes &= places[was.key] == i and all(getattr(now, x) == getattr(was, x) for x in _SHAPE)
    return {"fingerprint": before["fingerprint"], "same_shapes": same_shapes}
