"""From what a build found to the table that it stores, one record batch at a time."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clipfeed.errors import ClipfeedError
from clipfeed.index import extras
from clipfeed.index.arrays import (
    PATHS,
    RECORDS,
    Columns,
    array_of,
    batch_of,
    characters,
    columns_of,
    from_numpy,
    lengths,
    numbers,
    pack,
)
from clipfeed.index.jobs import Chunk, Job
from clipfeed.index.keys import Keys
from clipfeed.index.record import Record
from clipfeed.index.results import Results
from clipfeed.index.secrets import Secrets, in_column
from clipfeed.index.spool import Spool
from clipfeed.index.stored import FIELDS, VERSION
from clipfeed.index.table import IndexTable
from clipfeed.secrets import hide, in_text


class Draft:
    def __init__(self, new_spool: Callable[[], Spool], secrets: Secrets) -> None:
        self._new_spool, self._secrets, self._keys = new_spool, secrets, Keys()
        self._folders: list[list[Any]] = [[0, None]]  # see `IndexTable.folder`
        self._begin()

    def _begin(self) -> None:
        self._spool = self._new_spool()
        self._samples: dict[int, int] = {}  # the length of each batch of the spool
        self._rejected: dict[int, int] = {}
        self._types: dict[str, Any] = {}  # of the extra columns
        self._kinds: dict[bool, str] = {}  # a key of a latent, and one of a video
        self._channels: Counter[int] = Counter()

    def add_chunk(self, chunk: Chunk, results: Results) -> None:
        """The jobs among its items must have their results."""
        items = chunk.items
        self._note_folder(chunk.folder)
        owners, places = results.find(np.array([x.signature * isinstance(x, Job) for x in items], np.int64))
        if plain := [i for i, item in enumerate(items) if isinstance(item, Record)]:
            batch = pack([item for item in items if isinstance(item, Record)])
            held = results.hold(lambda: batch, len(plain))
            order = np.argsort(owners := np.concatenate([owners, plain]), kind="stable")
            owners, places = owners[order], np.concatenate([places, held])[order]
        fields = [
            name
            for name in RECORDS.names
            if name != "key" and not (chunk.listed and name in ("text", "extra"))
        ]
        for start in range(0, len(owners), step := results.rows_at_once):
            self._join(
                chunk, owners[start : start + step], results.take(places[start : start + step], fields)
            )
        if plain:
            results.release(int(held[0]))

    def add_records(self, batch: Any) -> None:
        """Of a stored index. No later build can tell whether they are current."""
        self._note_folder("")
        columns = columns_of(batch)
        columns["key"] = array_of("key", self._keys.unique(batch["key"].to_pylist()))
        self._store(columns | {"signature": from_numpy(np.zeros(len(batch), np.int64))})

    def finish(self, root: str | None) -> tuple[IndexTable, list[list[int]]]:
        """The table, and its columns' checksums."""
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
            return batch_of({field.name: stored[field.name] for field in FIELDS} | own)

        about: dict[str, Any] = {"samples": sum(self._samples.values()), "columns": list(extras.among(types))}
        if len(self._folders) > 1 and True not in self._kinds:
            about["folders"] = self._folders[1:]
        if root:
            about["root"] = self._secrets.hide(root)
        if self._secrets.any_hidden:
            about["secrets"] = "rows" if self._secrets.of_rows else "source"
        table = IndexTable(batch, list(sizes.values()), about, VERSION)
        table.about["fingerprint"] = table.fingerprint()
        return table, table.column_checksums()

    def _note_folder(self, folder: str | None) -> None:
        folder = folder and self._secrets.hide(folder)
        if folder != self._folders[-1][1]:
            self._folders.append([sum(self._samples.values()), folder])

    def _join(self, chunk: Chunk, owners: Any, columns: Columns) -> None:
        items, rows = [chunk.items[i] for i in owners.tolist()], from_numpy(owners)
        keys = [item.key for item in items]
        if not chunk.listed and characters(columns["member"]):
            for i, member in enumerate(columns["member"].to_pylist()):
                keys[i] += f"/{member}" if member and isinstance(items[i], Job) else ""
        columns["key"] = array_of("key", self._keys.unique(keys))
        located = from_numpy(lengths(columns["location"]) > 0)
        for name in PATHS:  # a signed URL may have a new token
            columns[name] = pc.if_else(
                located, array_of(name, [getattr(x, name) for x in items]), columns[name]
            )
        if chunk.listed:
            whole = len(owners) == len(chunk.items)
            columns |= {name: column if whole else column.take(rows) for name, column in chunk.listed.items()}
        else:
            columns["text"] = pc.coalesce(array_of("text", [item.text for item in items]), columns["text"])
            if characters(extra := columns.pop("extra")):
                columns |= {extras.PREFIX + name: column for name, column in extras.from_json(extra).items()}
        self._store(columns)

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
            self._spool.append(batch.select([field.name for field in FIELDS]).filter(from_numpy(bad)))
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
            self._store(columns_of(batch) | {"reason": array_of("reason", reasons), "signature": signatures})
