"""What a build saw of local storage. While all of it looks the same, the index is current.

The snapshot holds a number for each look, and no rows. It only saves time: without it, or after any change,
the source is read again.
"""

import json
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from clipfeed.records.arrow import BATCH_ROWS, array_of, batch_of, paths_in
from clipfeed.records.spool import Spool
from clipfeed.storage.atomic import draft_name
from clipfeed.storage.urls import is_remote

Marks = dict[str, int]  #: by location, a number that changes with what was seen there


class Snapshot:
    def __init__(self, spool: Spool | None = None) -> None:
        self._spool, self.is_sealed = spool, False
        self._unsaved: dict[str, Marks] = {}
        self._lock = threading.Lock()  # slow folders are listed in threads

    def wants(self, *locations: str) -> bool:
        """Whether what is seen there is to be noted. A remote location ends the snapshot."""
        if self._spool is not None and any(map(is_remote, locations)):
            self.give_up()
        return self._spool is not None

    def give_up(self) -> None:
        """The build rests on something that no snapshot shows."""
        self._spool = None

    def note(self, kind: str, marks: Marks) -> None:
        with self._lock:
            self._unsaved.setdefault(kind, {}).update(marks)
            if len(self._unsaved[kind]) >= BATCH_ROWS // 2:
                self._save(kind, self._unsaved.pop(kind))

    def seal(self, seal: Any, kept: Any) -> None:
        """The `seal` names its index. What is `kept` comes back from `still_holds`."""
        for kind, marks in self._unsaved.items():
            self._save(kind, marks)
        self._save("seal", {json.dumps([seal, kept]): 0})
        self.is_sealed = self._spool is not None

    def _save(self, kind: str, marks: Marks) -> None:
        if self._spool is None:
            return
        columns = {kind: array_of("location", list(marks)), "mark": array_of("size", list(marks.values()))}
        try:
            self._spool.append(batch_of(columns))
        except OSError:
            self.give_up()


@contextmanager
def recording(path: Path) -> Iterator[Snapshot]:
    """It takes the place of the one at the path, and stays if it is sealed."""
    draft = path.with_name(draft_name(uuid.uuid4().hex, ".seen"))
    try:
        path.unlink(missing_ok=True)
        file = draft.open("xb", buffering=0)
    except OSError:
        yield Snapshot()
        return
    try:
        with file:
            snapshot = Snapshot(Spool(file, kept=True))
            yield snapshot
        if snapshot.is_sealed:
            with suppress(OSError):
                draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def still_holds(path: Path, seal: Any, look: Callable[[str, list[str]], list[int]]) -> Any:
    """What was kept with it, or None if anything has changed. `look(kind, locations)` gives their marks."""
    with suppress(OSError), path.open("rb") as file:
        spool = Spool.recover(file)
        if not len(spool) or spool[-1].schema.names[0] != "seal":
            return None
        sealed, kept = json.loads(spool[-1][0][0].as_py())
        seen = map(spool.__getitem__, range(len(spool) - 1))
        if sealed == seal and all(look(x.schema.names[0], paths_in(x[0])) == x[1].to_pylist() for x in seen):
            return kept
    return None
