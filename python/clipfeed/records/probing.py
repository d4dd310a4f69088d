"""What a video, image or latent says about itself."""

import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clipfeed._native import clip
from clipfeed.errors import ClipfeedError
from clipfeed.formats.blob import Blob
from clipfeed.media.audio import AUDIO_SUFFIXES, describe_sound, verify_sound
from clipfeed.media.containers import MEDIA_SUFFIXES, open_video
from clipfeed.media.containers.base import Video
from clipfeed.media.containers.demuxed import SeekableVideo
from clipfeed.media.containers.tabled import TabledVideo
from clipfeed.media.decoders import cpu
from clipfeed.records.content import content_of, sampled
from clipfeed.records.latents import LATENT_SUFFIXES, find_embeddings, find_latent
from clipfeed.records.record import Record, Result
from clipfeed.records.traits import traits_of
from clipfeed.storage.paths import suffix
from clipfeed.storage.source import ByteSource

if TYPE_CHECKING:
    from clipfeed.formats.tensors import StoredTensor

_HEAD_BYTES = 4096  # beside a packet table, a header serves only to recognise the file


def _never_inline(_cell: Any) -> None:
    return None


class Probe(NamedTuple):
    """How the index examines one kind of file."""

    name: str  #: in signatures, so that a file is examined again for another kind
    examine: Callable[[ByteSource, bool], Record]  #: of the bytes, and whether to verify all of them
    suffixes: Sequence[Collection[str]]  #: what a `*` may find, the preferred first
    #: The record of a table's cell that holds the data itself, or None if it is a path.
    inline: Callable[[Any], Result | None] = _never_inline


def examine_sample(source: ByteSource, probe: Probe, verify: bool, place: Blob | None = None) -> Record:
    """`place` says where the source lies, unless it is a whole file."""
    record = probe.examine(source, verify)
    found, place = record.blob, place or Blob(file_size=source.size)
    header_size = found.header_size or min(source.size, clip.DIGESTED_BYTES)
    blob = place._replace(
        size=source.size,
        packets=found.packets,
        header_offset=found.header_offset,
        header_size=header_size,
        digest=clip.digest(source, found.header_offset, header_size),
        content=found.content,
    )
    return record._replace(blob=blob)


def is_latent(name: str) -> bool:
    return suffix(name) in LATENT_SUFFIXES


def probe_for(name: str, layout: str) -> Probe:
    """For a sample's own file. `layout` is the order of a latent's axes."""
    return latent_probe(layout) if is_latent(name) else VIDEO


@cache
def latent_probe(layout: str) -> Probe:
    return Probe(layout, partial(_examine_latent, layout), [LATENT_SUFFIXES])


def examine_video(source: ByteSource, verify: bool) -> Record:
    with open_video(source) as video:
        info = video.info
        if info.truncated:
            raise ClipfeedError(f"{source.name}: the file is truncated")
        if verify:
            cpu.verify(video)
        blob = _shortcut(video)._replace(content=content_of(video))
        traits = traits_of(video)
        sound = video.sound if info.num_frames > 1 else b""
    return Record(
        blob=blob,
        num_frames=info.num_frames,
        width=info.width,
        height=info.height,
        fps=info.fps,
        duration=info.duration,
        aspect=info.aspect,
        sound=sound,
        traits=traits,
        timing=zlib.crc32(info.times.astype("<f8").tobytes() + np.array(info.keyframes, "<u4").tobytes()),
    )


def _examine_sound(source: ByteSource, verify: bool) -> Record:
    sound, duration = describe_sound(source)
    if verify:
        verify_sound(source, sound, duration)
    return Record(blob=Blob(content=sampled(source)), duration=duration, sound=sound)


def _shortcut(video: Video) -> Blob:
    """What lets a clip open the video without a scan, or with one request."""
    table = video.table() if isinstance(video, SeekableVideo) else b""
    if isinstance(video, TabledVideo) and video.source.remote:
        knows_more = clip.find_parameter_sets(video.source, video.track)
        if not knows_more and (header := clip.find_sufficient_header(video.source, video.track)):
            return Blob(header_offset=header[0], header_size=header[1])
        table = video.track.table()
    return Blob(packets=table, header_size=min(_HEAD_BYTES, video.source.size) if table else 0)


def _examine_latent(layout: str, source: ByteSource, verify: bool) -> Record:
    from clipfeed.formats.tensors import describe_tensors  # imports torch, which videos do without

    tensors = describe_tensors(source)
    latent = find_latent(tensors, source.name)
    embeddings = find_embeddings(tensors, source.name, alone=False)
    check_tensors(source, (latent, *embeddings.values()) if verify else ())
    axes = dict(zip(layout, latent.shape[-4:], strict=True))
    return Record(
        num_frames=axes["T"],
        width=axes["W"],
        height=axes["H"],
        aspect=axes["W"] / axes["H"],
        layout=layout,
        channels=axes["C"],
    )


def check_tensors(source: ByteSource, tensors: Iterable["StoredTensor"]) -> None:
    from clipfeed.formats.tensors import read_tensor

    if not all(read_tensor(source, tensor).double().isfinite().all() for tensor in tensors):
        raise ClipfeedError(f"{source.name}: holds values that are NaN or infinite")


VIDEO = Probe("", examine_video, [MEDIA_SUFFIXES])
AUDIO = Probe("sound", _examine_sound, [AUDIO_SUFFIXES, MEDIA_SUFFIXES])
