"""Files that appear whole or not at all.

Note [Other machines]: on many clusters a file lock holds on one machine only, so a free lock does not prove
that a draft's writer is dead. Each draft's name tells its machine, and the others leave it alone for a day.
"""

import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from clipfeed.system import machine

_MACHINE = re.compile(r"@([0-9a-f]{8})\b")
_ABANDONED_SECONDS = 24 * 3600


def draft_name(stem: str, suffix: str) -> str:
    return f"{stem}@{machine()}{suffix}"


def is_in_use_elsewhere(draft: Path) -> bool:
    """Whether another machine may still be writing it. See Note [Other machines]."""
    named = _MACHINE.search(draft.name)
    if not named or named[1] == machine():
        return False
    try:
        return time.time() - draft.stat().st_mtime < _ABANDONED_SECONDS
    except FileNotFoundError:
        return True  # it has just been finished


def remove_leftovers(folder: Path, pattern: str) -> None:
    """The caller holds the lock that their writers would."""
    for draft in folder.glob(pattern):
        if not is_in_use_elsewhere(draft):
            with suppress(OSError):
                draft.unlink()


@contextmanager
def atomic_write(
    path: str | os.PathLike[str], *, durable: bool = True, drafts: Path | None = None
) -> Iterator[BinaryIO]:
    """Open a new file that replaces `path` when the block ends without an error. Makes missing folders.

    Without `durable` it does not wait for the disk, so a power cut soon after may lose the contents.
    """
    if Path(path).exists() and not Path(path).is_file():
        with Path(path).open("wb") as file:  # a pipe or a device is written to, never replaced
            yield file
        return
    target = Path(path).resolve()  # a symbolic link keeps pointing at the file
    (drafts or target.parent).mkdir(parents=True, exist_ok=True)
    draft = (drafts or target.parent) / draft_name(f".{uuid.uuid4().hex}", ".partial")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
