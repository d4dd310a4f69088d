"""Where a sample's bytes lie, and how to tell that they are still the same."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

from clipfeed._native import clip
from clipfeed.errors import ChangedFileError, VideoError
from clipfeed.formats.frames import FrameFiles
from clipfeed.formats.inflate import inflate
from clipfeed.storage import locations
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import ByteSource, MemorySource, Part, Unpacked
from clipfeed.storage.urls import local_path, redact

FRAMES = "frames"  #: the `packing` of a folder of frames
INLINE = "inline"  #: that of bytes that have no file, and lie in `packets`


def in_row_group(column: int, group: int, row: int) -> str:
    return f"parquet {column} {group} {row}"


class Blob(NamedTuple):
    """A file, a range of one, a deflated member, a Parquet cell or a folder of frames.

    Its fields are columns of the index, which docs/formats.md describes. It has three identities, from the
    cheapest to check to the one that survives most:

    - `signature` changes with the file's size or time, and tells a build whether to open it again;
    - `digest` covers its header, and is checked each time that it is opened;
    - `content` does not depend on where it lies, and is what caches and states know it by.
    """

    location: str = ""
    file_size: int = 0
    member: str = ""  #: its name inside the shard at `location`
    offset: int = 0
    size: int = 0
    packing: str = ""  #: a method and its numbers, unless it is a plain range of its file
    stored_size: int = 0  #: if it is packed
    packets: bytes = b""  #: what spares a scan: a video's packet table, or the list of a folder's frames
    header_offset: int = 0
    header_size: int = 0  #: 0 if no digest was taken
    signature: int = 0  #: 0 if every build must look again
    digest: int = 0
    content: int = 0

    @property
    def name(self) -> str:
        """For messages and for users."""
        shown = redact(self.location)
        return f"{shown}/{self.member}" if self.member else shown

    @property
    def is_folder(self) -> bool:
        return self.packing == FRAMES

    @property
    def path(self) -> str | None:
        """That of its file, if that is on this machine."""
        return local_path(self.location)

    @property
    def is_in_place(self) -> bool:
        """Whether native code can read it from its `path`."""
        return not self.packing and self.path is not None

    @contextmanager
    def open(self, file: ByteSource | None = None) -> Iterator[ByteSource]:
        """Its bytes, if they still are those that were indexed. `file` is what `open_file` has given."""
        with nullcontext(file) if file else self.open_file() as opened:
            source = self.within(opened) if self.member and not self.packing else opened
            if self.header_size and not self.is_folder:  # each frame is checked as it is read
                source.fetch(self.header_offset, self.header_size)
                if clip.digest(source, self.header_offset, self.header_size) != self.digest:
                    raise ChangedFileError.of(source.name)
            yield source

    def open_file(self) -> AbstractContextManager[ByteSource]:
        """The file or shard. A packed blob is a file of its own, of which opening reads nothing."""
        if not self.packing:
            return open_source(self.location, size=self.file_size)
        if self.packing == INLINE:
            return nullcontext(MemorySource(self.packets))
        if self.is_folder:
            return nullcontext(FrameFiles(self.location, self.size, self.packets))
        return nullcontext(Unpacked(self.name, self.size, partial(self._unpack, self.location, self.name)))

    def version(self) -> str:
        """That of its files as they are now. It is empty if nothing tells."""
        if not self.is_folder or self.member:  # frames with a member lie in a table
            return locations.version_of(self.location)
        frames = [(entry.size, entry.stamp) for entry in locations.walk(self.location)]
        return hashlib.sha256(str(frames).encode()).hexdigest()

    def within(self, shard: ByteSource) -> ByteSource:
        """Its bytes in a shard that is open. It reads and checks nothing."""
        name = f"{shard.name}/{self.member}"
        if self.packing:
            return Unpacked(name, self.size, partial(self._unpack, shard, name))
        return Part(shard, self.offset, self.size, name)

    def as_opened(self) -> "Blob":
        """As it lies in what `open_file` gives, which is what a native job gets."""
        if self.is_folder:  # a job can only copy these from the frame cache
            return self._replace(size=0, header_size=0, packets=b"")
        return self._replace(offset=0, file_size=self.size) if self.packing else self

    def _unpack(self, file: ByteSource | str, name: str) -> bytes:
        method, *numbers = self.packing.split()
        with open_source(file, size=self.file_size) as source:
            if method in ("deflate", "deflate64"):
                stored = Part(source, self.offset, self.stored_size, name)
                return inflate(stored, method, self.size, int(numbers[0]))
            if method == "parquet":
                from clipfeed.formats.parquet.row_groups import cached_value  # it is slow to import

                return cached_value(source, self.size, *map(int, numbers))
        raise VideoError(f"{name}: it is packed as {method!r}, which needs a newer version of clipfeed")
