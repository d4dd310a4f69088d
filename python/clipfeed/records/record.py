"""All that the index keeps about one sample, whether it can train or not."""

import os
from typing import Any, Literal, NamedTuple

from clipfeed.formats.blob import Blob
from clipfeed.media.framing import WHOLE, Region
from clipfeed.storage.urls import is_http

Code = Literal["missing", "unreadable", "ambiguous", "unlisted", "unusable"]


class Placing(NamedTuple):
    """How a partner's frames or rows go with its sample's."""

    by_number: bool = False  #: one by one, and not by their times
    first: int | None = None  #: by number, the one that goes with the sample's first
    start: float | None = None  #: by time, the second at which the sample begins
    steady_fps: float = 0.0  #: the video's, if its frames are to be counted because their times may drift


class Record(NamedTuple):
    """Its fields and its blob's are the columns of the stored file, which docs/formats.md describes."""

    key: str = ""
    text: str = ""
    blob: Blob = Blob()
    num_frames: int = 0
    width: int = 0
    height: int = 0
    fps: float = 0.0
    duration: float = 0.0
    aspect: float = 0.0
    layout: str = ""  #: what a tensor's axes are; empty for videos and images
    channels: int = 0
    embeddings: str = ""  #: the location of a latent's text embeddings, if they have a file of their own
    sound: bytes = b""  #: what reading its audio needs; empty if it has none
    traits: int = 0  #: the `Trait` flags of its pictures
    timing: int = 0  #: a checksum of its frames' times and its keyframes, which `content` may miss
    #: Its first frame and their number, if the source says which of the file's frames are the sample.
    span_start: int = 0
    span_frames: int = 0
    extra: dict[str, Any] | None = None  #: the user's own cells, on their way into columns
    placing: Placing = Placing()  #: of a partner in a loader
    region: Region = WHOLE  #: in a loader, the part of its pictures that is kept

    @property
    def file(self) -> Blob:
        """Its blob, with a signature that all spans of the file share."""
        return (
            self.blob._replace(signature=self.blob.content ^ self.timing) if self.span_frames else self.blob
        )

    @property
    def base(self) -> str:
        """Its location without its key. It ends in a separator."""
        location, member = self.blob.location, self.blob.member
        key = self.key.rpartition(f"/{member}")[0] if member else self.key
        address = location.partition("?")[0] if is_http(location) else location
        return address[: len(address.replace(os.sep, "/").rsplit("/", key.count("/") + 1)[0]) + 1]


class Rejection(NamedTuple):
    """Why a sample is left out."""

    code: Code
    message: str  #: for users. It names the file and the cause
    blob: Blob = Blob()  #: its file, as far as that is known
    key: str = ""
    may_pass: bool = False  #: whether it may end although no file changes, as when access is granted

    def of(self, key: str) -> "Rejection":
        return self._replace(key=key)


Result = Record | Rejection
