"""What a video, image or latent says about itself."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from clipfeed._native import clip
from clipfeed.errors import ClipfeedError
from clipfeed.index.content import content_of, hashed, pieces_of
from clipfeed.index.jobs import Job
from clipfeed.index.latents import LATENT_SUFFIXES, find_embeddings, find_latent
from clipfeed.index.paths import suffix
from clipfeed.index.record import Record
from clipfeed.index.signatures import file_signature
from clipfeed.index.tables.captions import read_captions
from clipfeed.media.audio import AUDIO_SUFFIXES, describe_sound, verify_sound
from clipfeed.media.containers import MEDIA_SUFFIXES, open_video
from clipfeed.media.containers.base import Video
from clipfeed.media.containers.demuxed import SeekableVideo
from clipfeed.media.containers.mp4 import Mp4Video
from clipfeed.media.decoders import libavcodec
from clipfeed.storage.locations import Entry
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import ByteSource

if TYPE_CHECKING:
    from clipfeed.formats.tensors import StoredTensor

_HEAD_BYTES = 4096  # beside a packet table, a header serves only to recognise the file


class Probe(NamedTuple):
    """How the index examines one kind of file."""

    name: str  #: in signatures, so that a file is examined again for another kind
    examine: Callable[[ByteSource, bool], Record]  #: of the bytes, and whether to verify all of them
    suffixes: Sequence[Collection[str]]  #: what a `*` may find, the preferred first
    #: The record of a table's cell that holds the data itself, or None if it is a path.
    inline: Callable[[Any], Record | None] = lambda _: None


def file_job(
    key: str,
    file: Entry,
    probe: Probe,
    embeddings: Entry | None,
    sidecars: Sequence[Entry],
    texts: Sequence[str],
    encoding: str | None = None,
) -> Job:
    """A sample in a file of its own."""
    signature = file_signature(file, probe.name, embeddings, sidecars, texts, encoding if sidecars else None)
    beside = embeddings.location if embeddings else ""
    examine = partial(_examine_file, file.location, probe, beside, sidecars, texts, encoding)
    return Job(key, signature, examine, file.location, beside)


def _examine_file(
    location: str,
    probe: Probe,
    embeddings: str,
    sidecars: Sequence[Entry],
    texts: Sequence[str],
    encoding: str | None,
    verify: bool,
) -> list[Record]:
    with open_source(location) as source:
        record = examine_sample(source, probe, verify)
    if embeddings:
        from clipfeed.formats.tensors import describe_tensors

        with open_source(embeddings) as source:
            found = find_embeddings(describe_tensors(source), source.name, alone=True)
            _check_tensors(source, found.values() if verify else ())
    text, extra = read_captions(
        [(sidecar.location, suffix(sidecar.location)) for sidecar in sidecars], texts, encoding
    )
    record = record._replace(location=location, file_size=record.size, embeddings=embeddings)
    return [record._replace(text=text, extra=extra)]


def examine_sample(source: ByteSource, probe: Probe, verify: bool) -> Record:
    record = probe.examine(source, verify)
    size = record.header_size or min(source.size, clip.DIGESTED_BYTES)
    return record._replace(header_size=size, digest=clip.digest(source, record.header_offset, size))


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
            libavcodec.verify(video)
        shortcut = _shortcut(video)._replace(content=content_of(video))
        sound = video.sound if info.num_frames > 1 else b""
    return shortcut._replace(
        num_frames=info.num_frames,
        width=info.width,
        height=info.height,
        fps=info.fps,
        duration=info.duration,
        aspect=info.aspect,
        sound=sound,
        size=source.size,
    )


def _examine_sound(source: ByteSource, verify: bool) -> Record:
    sound, duration = describe_sound(source)
    if verify:
        verify_sound(source, sound, duration)
    return Record(
        duration=duration,
        sound=sound,
        size=source.size,
        content=hashed([source.size.to_bytes(8, "little"), *pieces_of(source)]),
    )


def _shortcut(video: Video) -> Record:
    """What lets a clip open the video without a scan, or with one request."""
    table = video.table() if isinstance(video, SeekableVideo) else b""
    if isinstance(video, Mp4Video) and video.source.remote:
        knows_more = clip.find_parameter_sets(video.source, video.track)
        if not knows_more and (header := clip.find_sufficient_header(video.source, video.track)):
            return Record(header_offset=header[0], header_size=header[1])
        table = video.track.table()
    return Record(packets=table, header_size=min(_HEAD_BYTES, video.source.size) if table else 0)


def _examine_latent(layout: str, source: ByteSource, verify: bool) -> Record:
    from clipfeed.formats.tensors import describe_tensors  # imports torch, which videos do without

    tensors = describe_tensors(source)
    latent = find_latent(tensors, source.name)
    embeddings = find_embeddings(tensors, source.name, alone=False)
    _check_tensors(source, (latent, *embeddings.values()) if verify else ())
    axes = dict(zip(layout, latent.shape[-4:], strict=True))
    return Record(
        num_frames=axes["T"],
        width=axes["W"],
        height=axes["H"],
        aspect=axes["W"] / axes["H"],
        size=source.size,
        layout=layout,
        channels=axes["C"],
    )


def _check_tensors(source: ByteSource, tensors: Iterable["StoredTensor"]) -> None:
    from clipfeed.formats.tensors import read_tensor

    if not all(read_tensor(source, tensor).double().isfinite().all() for tensor in tensors):
        raise ClipfeedError(f"{source.name}: holds values that are NaN or infinite")


VIDEO = Probe("", examine_video, [MEDIA_SUFFIXES])
AUDIO = Probe("sound", _examine_sound, [AUDIO_SUFFIXES, MEDIA_SUFFIXES])
