"""From earlier releases, which were wrong about some files, without losing a verdict or a checkpoint."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clipfeed.formats.archives import is_zip
from clipfeed.index.jobs import Job
from clipfeed.index.record import Record
from clipfeed.index.table import IndexTable

_DOUBTED = [Record._fields.index(name) for name in ("text", "location", "signature")]
_SHAPE = ("num_frames", "width", "height", "aspect")


def in_doubt(table: IndexTable) -> set[int]:
    """The signatures of what 0.2 may have misread: captions that it took for Windows-1252, and zips."""
    found: set[int] = set()
    for i in () if table.checks else np.flatnonzero(table.unlisted(unknown=True)).tolist():
        text, location, signature = table.cells(i, _DOUBTED)
        guessed = not text.isascii() and text.encode("cp1252", "replace").decode("cp1252") == text
        if guessed or is_zip(location):
            found.add(signature)
    return found


def keeping_verdicts(old: IndexTable) -> Callable[[Job], list[Record]]:
    """Runs a job anew. The old index may have been verified, so what it rejected must pass `verify`."""
    rejected = [old[i] for i in range(old.about["samples"], old.length)]
    keys = {record.key for record in rejected if record.signature}
    members = {(record.signature, record.member) for record in rejected}

    def run(job: Job) -> list[Record]:
        def was_rejected(record: Record) -> bool:
            key = f"{job.key}/{record.member}" if record.member else job.key
            return not record.reason and (key in keys or (job.signature, record.member) in members)

        records = job.run(False)
        if not any(map(was_rejected, records)):
            return records
        verified = job.run(True)
        if len(verified) != len(records):
            return verified
        return [
            second if was_rejected(first) else first for first, second in zip(records, verified, strict=True)
        ]

    return run


def former_identity(old: IndexTable, new: IndexTable) -> dict[str, Any] | None:
    """What lets a state from before the upgrade resume, if only corrections have changed the fingerprint."""
    before, after = old.about, new.about
    if before["fingerprint"] == after["fingerprint"]:
        return before.get("former")
    if old.version > 1:
        return None
    keys = (key for batch in new.batches() for key in batch["key"].to_pylist())
    places, same_shapes = {key: i for i, key in enumerate(keys)}, before["samples"] == after["samples"]
    for i in range(before["samples"]):
        was = old[i]
        if was.key not in places or (not (record := new[places[was.key]]).reason and record.size != was.size):
            return None
        if not record.signature or (was.text and not record.reason and record.text != was.text):
            return None
        same_shapes = (
            same_shapes
            and places[was.key] == i
            and all(getattr(record, x) == getattr(was, x) for x in _SHAPE)
        )
    return {"fingerprint": before["fingerprint"], "same_shapes": same_shapes}
