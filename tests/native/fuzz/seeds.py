"""Writes the fuzz targets' first inputs: `python -m tests.native.fuzz.seeds FOLDER`."""

import io
import struct
import sys
import tarfile
import tempfile
from pathlib import Path

import av
import numpy as np

from clipfeed._native import media, rendition
from clipfeed.media import libav
from clipfeed.storage.source import MemorySource
from clipfeed.streams.renditions.proxies import encoding
from tests.sounds import write_sound
from tests.video.kinds import KINDS

CODECS = ["h264", "hevc", "mpeg4", "vp8", "vp9", "av1"]  # as in nal_fuzz.cpp
SOUNDS = {
    "tabled.mp4": ("aac", "libx264", "faststart"),
    "fragments.mp4": ("aac", "libx264", "frag_keyframe+empty_moov"),
    "both.mov": ("pcm_u8", "libx264", "frag_keyframe"),
    "alone.m4a": ("aac", None, "faststart"),
}


def archive(format, name):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=format, pax_headers={"comment": "global"}) as tar:
        for path, kind, size in [
            ("folder", tarfile.DIRTYPE, 0),
            (name, tarfile.REGTYPE, 600),
            ("hard", tarfile.LNKTYPE, 0),
            ("soft", tarfile.SYMTYPE, 0),
            ("empty", tarfile.REGTYPE, 0),
        ]:
            member = tarfile.TarInfo(path)
            member.type, member.size, member.pax_headers = kind, size, {"size": str(size)} if size else {}
            member.linkname = name[: 100 if format == tarfile.USTAR_FORMAT else None]
            tar.addfile(member, io.BytesIO(b"x" * size))
        end = tar.offset + 2 * tarfile.BLOCKSIZE
    return data.getvalue()[:end]


def archives():
    for format in (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        for length, name in {"short": "é.mp4", "long": "folder/" * 20 + "a.mp4"}.items():
            yield f"{length}{format}.tar", archive(format, name)


def stream(path):
    """The packets in nal_fuzz.cpp's framing; none for a codec that it does not take."""
    with av.open(str(path)) as container:
        decoder = container.streams.video[0].codec_context
        if decoder.codec.canonical_name not in CODECS:
            return None
        extradata = decoder.extradata or b""
        data = struct.pack(">BH", CODECS.index(decoder.codec.canonical_name), len(extradata)) + extradata
        packets = [packet for packet in container.demux(video=0) if packet.size][:16]
    stamps = [i if packet.pts is None else packet.pts for i, packet in enumerate(packets)]
    display_indices = [sorted(stamps).index(stamp) for stamp in stamps]
    for packet, display_index, previous in zip(packets, display_indices, [0, *display_indices], strict=False):
        data += struct.pack(">BbH", packet.is_keyframe, display_index - previous, packet.size) + bytes(packet)
    return data


def renditions(scratch):
    """Of the shape that stored_fuzz.cpp expects."""
    timeline = rendition.Timeline(0, "0" * 32, [i / 25 for i in range(12)], [0, 8])
    raw, lossy = (
        rendition.stretches_of(rendition.Recipe(form, "seed", 4, 2, 12), timeline, [0])[0]
        for form in (rendition.Form.raw, rendition.Form.lossy)
    )
    (path := scratch / "raw").touch()
    makers = (
        rendition.RawMaker(raw, path),
        rendition.ProxyMaker(libav.library(), lossy, encoding(lossy.recipe.form)),
    )
    for frame in range(12):
        for maker in makers:
            maker.add(frame, np.full(24, frame, np.uint8))
    assert makers[0].finish()
    return {"timeline": timeline.write(), "raw": path.read_bytes(), "proxy": makers[1].finish()}.items()


def seeds(scratch):
    """Each seed's target, name and bytes."""
    for name, data in archives():
        yield "tar", name, data
    for name, data in renditions(scratch):
        yield "stored", name, data
    for name, (codec, video, flags) in SOUNDS.items():
        path = write_sound(scratch / name, codec, 8000, "mono", 1.5, video=video, muxer={"movflags": flags})
        yield "sound", name, path.read_bytes()
    for name, make in KINDS.items():
        path = make(scratch / name)
        if path.suffix in (".mp4", ".mov"):
            yield "mp4", name, path.read_bytes()
            if track := media.read_mp4(MemorySource(path.read_bytes())):
                yield "stored", name, track.table()
        if data := stream(path):
            yield "nal", name, data


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        for target, name, data in seeds(Path(scratch)):
            (folder / target).mkdir(parents=True, exist_ok=True)
            (folder / target / name).write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
