"""From what a build found to the table that it stores, one record batch at a time."""

from collections import Counter
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clipfeed.errors import ClipfeedError
from clipfeed.index.keys import UniqueKeys
from clipfeed.index.results import Results
from clipfeed.index.secrets import Secrets, in_column
from clipfeed.index.stored import VERSION
from clipfeed.index.table import IndexTable
from clipfeed.records import extras
from clipfeed.records.arrow import (
    PATHS,
    RECORDS,
    TEXT,
    Columns,
    Numbers,
    array_of,
    batch_of,
    characters,
    columns_of,
    from_numpy,
    lengths,
    numbers,
)
from clipfeed.records.columns import to_columns
from clipfeed.records.record import Result
from clipfeed.records.spool import Spool
from clipfeed.secrets import hide, in_text
from clipfeed.sources.base import SourceBatch


class Assembly:
    def __init__(self, new_spool: Callable[[], Spool], secrets: Secrets) -> None:
        self._new_spool, self._secrets, self._keys = new_spool, secrets, UniqueKeys()
        self._folders: list[list[Any]] = [[0, None]]  # see `IndexTable.folder`
        self._begin()

    def _begin(self) -> None:
        self._spool = self._new_spool()
        self._samples: dict[int, int] = {}  # the length of each batch of the spool
        self._rejected: dict[int, int] = {}
        self._types: dict[str, Any] = {}  # of the extra columns
        self._kinds: dict[bool, str] = {}  # a key of a latent, and one of a video
        self._channels: Counter[int] = Counter()

    def add(self, batch: SourceBatch, results: Results) -> None:
        """The batch's jobs must have their results."""
        self._note_folder(batch.folder)
        if batch.found is None:
            self._store(batch.columns | {"key": self._keys.unique(batch.columns["key"])})
            return
        signatures = numbers(batch.columns["signature"])
        rows, places = results.find(signatures)
        settled = np.flatnonzero(signatures == 0)
        if len(settled):
            known = batch_of(to_columns([cast(Result, batch.found[i]) for i in settled.tolist()]))
            held = results.hold(lambda: known, len(settled))
            rows, places = np.concatenate([rows, settled]), np.concatenate([places, held])
            order = np.argsort(rows, kind="stable")
            rows, places = rows[order], places[order]
        for start in range(0, len(rows), results.rows_at_once):
            part = slice(start, start + results.rows_at_once)
            self._join(batch, rows[part], results.take(places[part], batch.listed))
        if len(settled):
            results.release(int(held[0]))

    def finish(self, root: str | None) -> IndexTable:
        """The table, which has no checksum yet."""
        if len(self._kinds) > 1:
            latent, video = self._kinds[True], self._kinds[False]
            raise ClipfeedError(
                f"one index cannot hold both latents ({latent}) and videos or images ({video})"
            )
        if len(self._channels) > 1:
            self._keep_one_channel_count()
        sizes, spool, types = self._samples | self._rejected, self._spool, self._types
        order = list(sizes)

        def batch(number: int) -> Any:
            stored = columns_of(spool[order[number]])
            missing = pa.nulls(sizes[order[number]])
            own = {name: extras.conform(stored.get(name, missing), kind) for name, kind in types.items()}
            return batch_of({name: stored[name] for name in RECORDS.names} | own)

        about: dict[str, Any] = {"samples": sum(self._samples.values()), "columns": list(extras.among(types))}
        if len(self._folders) > 1 and True not in self._kinds:
            about["folders"] = self._folders[1:]
        if root:
            about["root"] = self._secrets.hide(root)
        if self._secrets.any_hidden:
            about["secrets"] = "rows" if self._secrets.of_rows else "source"
        table = IndexTable(batch, list(sizes.values()), about, VERSION)
        table.about["fingerprint"] = table.fingerprint()
        return table

    def _note_folder(self, folder: str | None) -> None:
        folder = folder and self._secrets.hide(folder)
        if folder != self._folders[-1][1]:
            self._folders.append([sum(self._samples.values()), folder])

    def _join(self, batch: SourceBatch, rows: Numbers, probed: Columns) -> None:
        """What the source says of some rows, with what their files gave."""
        own = batch.columns
        if not np.array_equal(rows, np.arange(len(own["key"]))):
            own = columns_of(batch_of(own).take(from_numpy(rows)))
        keys = own["key"]
        if not batch.listed and characters(probed["member"]):
            inside = from_numpy((lengths(probed["member"]) > 0) & (numbers(own["signature"]) != 0))
            joined = pc.binary_join_element_wise(keys, probed["member"], pa.scalar("/", TEXT))
            keys = pc.if_else(inside, joined, keys)
        text = pc.coalesce(own["text"], probed["text"]) if "text" in probed else own["text"]
        self._store(
            probed | own | {"key": self._keys.unique(keys), "text": text, "signature": probed["signature"]}
        )

    def _store(self, columns: Columns) -> None:
        for name in columns:
            if name in PATHS or name.startswith(extras.PREFIX):
                columns[name] = in_column(self._secrets.hide, columns[name])
        if (bad := lengths(columns["reason"]) > 0).any():
            reasons = [in_text(hide, reason) for reason in columns["reason"].to_pylist()]
            columns["reason"] = array_of("reason", reasons)
        batch = batch_of(columns)
        if bad.any():
            self._rejected[len(self._spool)] = int(bad.sum())
            self._spool.append(batch.select(RECORDS.names).filter(from_numpy(bad)))
            batch = batch.filter(from_numpy(~bad))
        if not len(batch):
            return
        self._samples[len(self._spool)] = len(batch)
        self._spool.append(batch)
        for name, column in columns_of(batch).items():
            if name.startswith(extras.PREFIX):
                self._types[name] = extras.common_type([self._types.get(name, pa.null()), column.type])
        for is_latent, first in zip(*np.unique(lengths(batch["layout"]) > 0, return_index=True), strict=True):
            self._kinds.setdefault(bool(is_latent), batch["key"][int(first)].as_py())
        if (channels := numbers(batch["channels"])).any():
            self._channels.update(channels.tolist())

    def _keep_one_channel_count(self) -> None:
        """Reject latents that could not share a batch with most others, which also exposes a wrong layout."""
        usual, spool = self._channels.most_common(1)[0][0], self._spool

        def misfits(batch: Any) -> Any:
            return (numbers(batch["channels"]) != usual) & (lengths(batch["reason"]) == 0)

        # The verdict rests on other files, so it is not kept.
        stale = np.concatenate([numbers(batch["signature"])[misfits(batch)] for batch in spool])
        self._begin()
        for batch in spool:
            reasons, signatures = batch["reason"].to_pylist(), numbers(batch["signature"])
            for i in np.flatnonzero(misfits(batch)).tolist():
                key, channels, layout = (batch[name][i].as_py() for name in ("key", "channels", "layout"))
                reasons[i] = (
                    f"{key}: {channels} channels where most latents have {usual}; "
                    f"if the axes are not {layout}, give latent_layout"
                )
            signatures = from_numpy(np.where(np.isin(signatures, stale), 0, signatures))
            codes = pc.if_else(from_numpy(misfits(batch)), pa.scalar("unusable", TEXT), batch["code"])
            verdicts = {"reason": array_of("reason", reasons), "code": codes, "signature": signatures}
            self._store(columns_of(batch) | verdicts)
