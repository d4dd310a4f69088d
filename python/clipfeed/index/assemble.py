"""From what a build found to the table that it stores."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

from clipfeed.errors import ClipfeedError
from clipfeed.index.jobs import Found
from clipfeed.index.record import Record
from clipfeed.index.stored import IndexTable
from clipfeed.index.workspace import Results


def assemble(found: Iterable[Found], results: Results) -> IndexTable:
    records = _with_one_channel_count(list(_records(found, results)))
    samples = [record for record in records if not record.reason]
    _check_one_kind(samples)
    columns = dict.fromkeys(name for record in samples if record.extra for name in json.loads(record.extra))
    return IndexTable.pack(samples, [record for record in records if record.reason], list(columns))


def _records(found: Iterable[Found], results: Results) -> Iterator[Record]:
    """Each record with its key. A key that is taken gets `#2`, `#3` and so on."""
    uses: dict[str, int] = {}

    def unique(name: str) -> str:
        key = name = unicodedata.normalize("NFC", name)  # macOS spells accents another way
        while key in uses:
            uses[name] += 1
            key = f"{name}#{uses[name]}"
        uses[key] = 1
        return key

    for item in found:
        if isinstance(item, Record):
            yield Record(unique(item.key), *item[1:])
            continue
        for record in results[item.signature]:
            if record.location and (record.location, record.embeddings) != (item.location, item.embeddings):
                record = record._replace(location=item.location, embeddings=item.embeddings)  # a new token
            yield Record(
                unique(f"{item.key}/{record.member}" if record.member else item.key),
                record.text if item.text is None else item.text,
                record.extra if item.extra is None else item.extra,
                *record[3:],
            )


def _check_one_kind(samples: list[Record]) -> None:
    kinds = {bool(record.layout): record.key for record in samples}
    if len(kinds) > 1:
        raise ClipfeedError(
            f"one index cannot hold both latents ({kinds[True]}) and videos or images ({kinds[False]})"
        )


def _with_one_channel_count(records: list[Record]) -> list[Record]:
    """Reject latents that could not share a batch with most others, which also exposes a wrong layout."""
    counts = Counter(record.channels for record in records if record.channels and not record.reason)
    if len(counts) < 2:
        return records
    usual = counts.most_common(1)[0][0]
    misfits = [record for record in records if record.channels not in (0, usual) and not record.reason]
    stale = {record.signature for record in misfits}  # the verdict rests on other files, so it is not kept

    def judged(record: Record) -> Record:
        if record.signature in stale:
            record = record._replace(signature=0)
        if record.channels in (0, usual) or record.reason:
            return record
        return record._replace(
            reason=f"{record.key}: {record.channels} channels where most latents have {usual}; "
            f"if the axes are not {record.layout}, give latent_layout"
        )

    return [judged(record) for record in records]
