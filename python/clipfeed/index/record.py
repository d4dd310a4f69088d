"""All that the index keeps about one sample."""

from typing import NamedTuple


class Record(NamedTuple):
    """The fields are the columns of the stored file, which docs/formats.md describes."""

    key: str = ""
    text: str = ""
    extra: str = ""  # the other columns as a JSON object, on their way to columns of their own
    num_frames: int = 0
    width: int = 0
    height: int = 0
    fps: float = 0.0
    duration: float = 0.0
    aspect: float = 0.0
    location: str = ""
    file_size: int = 0
    member: str = ""  # the name inside the shard at `location`
    offset: int = 0
    size: int = 0
    layout: str = ""  # the order of a latent's axes; empty for videos and images
    channels: int = 0
    embeddings: str = ""  # the location of a latent's text embeddings, if they have a file of their own
    signature: int = 0  # of the job that made the record; 0 if every build must look again
    reason: str = ""  # why the sample is left out
    # Since version 2.
    header_offset: int = 0  # within the sample, of the bytes that opening it needs
    header_size: int = 0  # 0 in a row from version 1
    digest: int = 0  # of the header; which tells the file from another of its size
    packing: str = ""  # how the sample is stored, unless it is a plain range of its file
    stored_size: int = 0  # of a sample that is packed
    packets: bytes = b""  # the packet table of a video that cannot be opened cheaply
    sound: bytes = b""  # what reading its audio needs; empty if it has none
    content: int = 0  # a hash of a video or image that does not depend on where it lies
