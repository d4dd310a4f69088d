import io
import sys
import tarfile
import threading
import warnings
from pathlib import Path

import pyarrow as pa

from clipfeed import build_index


def build(source, **options):
    """`build_index` without its warning about rejected samples."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* samples were left out")
        return build_index(source, **options)


def rows(index):
    return [(row.key, row.text, row.num_frames) for row in index]


def stored_table(path):
    """A copy, so that the file is not mapped."""
    return pa.ipc.open_file(Path(path).read_bytes()).read_all()


def stored_column(index, name):
    """Without the rejected rows."""
    return stored_table(index.path)[name].to_pylist()[: len(index)]


def before_open(patch, call):
    """Calls it with each local file that is about to be opened."""
    real = Path.open
    patch.setattr(Path, "open", lambda path, *x, **options: (call(path), real(path, *x, **options))[1])


class Builders(io.StringIO):
    """Builds of one source, watched through what they say on standard error."""

    def __init__(self, source, patch):
        super().__init__()
        self.source, self.lengths, self.threads, self.waiting = source, [], [], threading.Semaphore(0)
        self.looks, self.on_look = 0, lambda: None
        patch.setattr(sys, "stderr", self)

    def write(self, text):
        if text.startswith("Waiting for another process"):
            self.waiting.release()
        elif text.startswith(("Finding files", "Looking for changes")):
            self.looks += 1
            self.on_look()
        return len(text)

    def build(self):
        return len(build_index(self.source, progress=True))

    def queue(self, count):
        """The first call starts more builds, and returns when they all wait."""
        for _ in range(0 if self.threads else count):
            self.threads.append(threading.Thread(target=lambda: self.lengths.append(self.build())))
            self.threads[-1].start()
            assert self.waiting.acquire(timeout=60)

    def join(self):
        for thread in self.threads:
            thread.join()
        return self.lengths


def write_tar(path, members, mode="w", format=tarfile.PAX_FORMAT):
    """`members` are pairs of a name and text, bytes or a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode, format=format) as archive:
        for name, content in members:
            data = content.encode() if isinstance(content, str) else content
            data = data if isinstance(data, bytes) else data.read_bytes()
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path
