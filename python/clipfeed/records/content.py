"""A hash that tells one file's content from another's, wherever it lies. Latent caches are keyed by it.

The header's digest would not do: which bytes it covers depends on where the file is, and two uncompressed
files may start alike. Changing what is hashed here has every cached clip encoded again.
"""

import hashlib
import struct
import zlib
from collections.abc import Iterable, Iterator

from clipfeed.media.containers.base import SlicedVideo, Video
from clipfeed.media.containers.demuxed import ScannedVideo
from clipfeed.media.containers.frames import FrameFolder
from clipfeed.media.containers.sound import Sound
from clipfeed.media.containers.still import StillImage
from clipfeed.storage.source import ByteSource

_HEAD_BYTES = 4096
_PIECES, _PIECE_BYTES = 16, 1024
_TELLING_SIZES = 8  # with fewer different sizes of packets, the rate may be constant


def content_of(video: Video) -> int:
    """Of a video that has been probed. For ordinary remote files it takes no further request."""
    info = video.info
    shown = struct.pack(
        "<2q3?2d", info.width, info.height, *video.display.orientation, info.aspect, info.duration
    )
    return hashed([video.source.size.to_bytes(8, "little"), shown, *_telling(video), *_telling_sound(video)])


def is_telling(video: Video) -> bool:
    """Whether its `content` follows from every picture, as the sizes of packets do, and not from a few."""
    if isinstance(video, SlicedVideo):
        return len(set(video.track.sizes.tolist())) >= _TELLING_SIZES
    return isinstance(video, FrameFolder | StillImage)


def sampled(source: ByteSource) -> int:
    """Of any other file."""
    return hashed([source.size.to_bytes(8, "little"), *pieces_of(source)])


def hashed(parts: Iterable[bytes]) -> int:
    digest = hashlib.blake2b(b"".join(parts), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True) or 1


def pieces_of(source: ByteSource) -> Iterator[bytes]:
    """Evenly spread, from the first byte to the last."""
    for i in range(_PIECES):
        yield source.read(max(0, source.size - _PIECE_BYTES) * i // (_PIECES - 1), _PIECE_BYTES)


def _telling(video: Video) -> Iterator[bytes]:
    if isinstance(video, FrameFolder):
        yield from (struct.pack("<2I", size, crc) for _, size, crc in video.source.listed["frames"])
        return
    yield video.source.read(0, _HEAD_BYTES)
    if isinstance(video, StillImage):
        yield zlib.crc32(video.packet).to_bytes(4, "little")
    elif isinstance(video, SlicedVideo) and is_telling(video):
        yield video.track.sizes.astype("<u4").tobytes()
    else:
        yield from pieces_of(video.source)


def _telling_sound(video: Video) -> Iterator[bytes]:
    """Dubs of one video have one size if their sound has a constant rate, which AAC has not."""
    if not video.sound:
        return
    tables = Sound.unpack(video.sound).where
    if isinstance(video, ScannedVideo) and not tables.header_size:
        yield video.scan.heard.checksum.to_bytes(4, "little")
    elif b"mp4a" not in video.source.read(tables.header_offset, tables.header_size):
        yield from pieces_of(video.source)
