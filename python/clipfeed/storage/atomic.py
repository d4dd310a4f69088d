"""Files that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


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
    draft = (drafts or target.parent) / f".{uuid.uuid4().hex}.partial"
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
