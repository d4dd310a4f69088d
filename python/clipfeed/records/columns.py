"""From records and rejections to Arrow columns."""

from collections.abc import Sequence

from clipfeed.formats.blob import Blob
from clipfeed.records import extras
from clipfeed.records.arrow import RECORDS, Columns, array_of
from clipfeed.records.record import Record, Rejection, Result


def to_columns(results: Sequence[Result]) -> Columns:
    """Of one or more. The user's own columns come last."""
    rejected = {i: x for i, x in enumerate(results) if isinstance(x, Rejection)}
    records, reasons, codes = list(results), [""] * len(results), [""] * len(results)
    for i, rejection in rejected.items():
        records[i] = Record(rejection.key, blob=rejection.blob)
        reasons[i], codes[i] = rejection.message, rejection.code
    values = dict(zip(Record._fields, zip(*records, strict=True), strict=True))
    values |= zip(Blob._fields, zip(*values["blob"], strict=True), strict=True)
    values |= {"reason": tuple(reasons), "code": tuple(codes)}
    columns = {name: array_of(name, values[name]) for name in RECORDS.names}
    if any(values["extra"]):
        columns |= extras.prefixed(extras.from_rows([x or {} for x in values["extra"]], "the JSON captions"))
    return columns
