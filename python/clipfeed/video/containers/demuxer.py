"""FFmpeg's demuxers, confined to one source and to formats that hold their own media."""

import re
import struct
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from functools import cached_property
from typing import Any, cast

import av
from av.codec.hwaccel import HWAccel
from av.filter import Graph
from av.sidedata.sidedata import Type as SideDataType
from av.stream import Disposition

from clipfeed._native import FormatError, media
from clipfeed.storage.source import ByteSource
from clipfeed.video.containers.truncation import is_truncated
from clipfeed.video.info import Display, Orientation

# Playlists and the like are left out: they would have FFmpeg open other files and URLs.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,nut,ivf,dv,gif,apng,yuv4mpegpipe,"
    "h264,hevc,obu,m4v,mpegvideo,mjpeg,jpeg_pipe,png_pipe,webp_pipe,bmp_pipe,tiff_pipe,"
    "mp3,wav,flac,aac"  # so that these are refused for having no video
)


class Demuxer:
    """The first video track that is not cover art."""

    def __init__(self, source: ByteSource, hardware: HWAccel | None = None) -> None:
        options = {"format_whitelist": _FORMATS, "max_pixels": str(media.MAX_FRAME_PIXELS)}
        file = source.as_file()
        self._head = file.read(40)
        file.seek(0)
        # FFmpeg's own guess fails on a photo that has a video appended, as phones write them.
        known = "jpeg_pipe" if self._head.startswith(b"\xff\xd8\xff") else None
        try:
            self.container = av.open(
                file, "r", known, options=options, metadata_errors="ignore", hwaccel=hardware
            )
        except av.FFmpegError as error:
            if hardware:
                raise
            raise FormatError(
                f"it is not a video or image that FFmpeg can open; it starts with {self._head!r}"
            ) from error
        try:
            self.stream = self._choose_stream()
        except FormatError:
            self.close()
            raise
        self.format = self.container.format.name.partition(",")[0]
        is_heif = self._head[4:12] in (b"ftypavif", b"ftypheic", b"ftypheix", b"ftypmif1")
        self.holds_images = is_heif or self.format.endswith("_pipe")
        self.decoder = self.stream.codec_context
        self._source = source

    def _choose_stream(self) -> av.VideoStream:
        for stream in self.container.streams.video:
            if not stream.disposition & Disposition.attached_pic:
                if stream.codec_context is None:
                    raise FormatError("FFmpeg has no decoder for its video codec")
                if stream.disposition & Disposition.dependent:
                    raise FormatError(
                        "it is an image stored in tiles, which is unsupported; convert it to JPEG or PNG"
                    )
                media.check_frame_size(stream.codec_context.width, stream.codec_context.height)
                return stream
        raise FormatError("it has no video track")

    def packets(self) -> Iterator[Any]:
        try:
            # PyAV leaks a packet unless its generator is exhausted or closed.
            with closing(cast(Generator[Any, None, None], self.container.demux(self.stream))) as packets:
                yield from (packet for packet in packets if packet.size)
        except IndexError:
            return  # PyAV's, after the last packet, if a new stream has appeared on the way
        except av.FFmpegError:
            if not self.truncated:
                raise

    @cached_property
    def truncated(self) -> bool:
        if self.format == "mov":
            return any(entry.pos + entry.size > self._source.size for entry in self.stream.index_entries)
        return is_truncated(self._source, self.format)

    def undecodable(self, seen_cut: bool = False) -> FormatError:
        """The error for a file that gives no picture at all."""
        if self._head[8:16] == b"WEBPVP8X" and int.from_bytes(self._head[20:21], "big") & 2:
            return FormatError("it is an animated WebP, which FFmpeg cannot decode")
        cause = "damaged"
        if seen_cut or self.truncated:
            cause = "truncated"
        elif not self.decoder.width:  # FFmpeg forgets a size that it refuses
            cause = f"damaged, or past the limit of {media.MAX_FRAME_PIXELS} pixels"
        return FormatError(f"it is {cause}: none of its frames can be decoded")

    def promised_frames(self) -> int:
        """The header's frame count, or what its duration implies."""
        stream, seconds = self.stream, 0.0
        tick = float(stream.time_base or 0)
        if self.format in ("avi", "ivf"):
            seconds = stream.frames * tick  # it counts ticks, of which a frame may last several
        elif self.format == "mxf":
            seconds = (stream.duration or 0) * tick
        elif self.format in ("matroska", "flv"):
            # The container's duration is that of its longest track. Matroska may give each its own.
            own = re.fullmatch(r"(\d{1,4}):(\d\d):(\d\d(?:\.\d+)?)", stream.metadata.get("DURATION", ""))
            end = (
                3600 * int(own[1]) + 60 * int(own[2]) + float(own[3])
                if own
                else (self.container.duration or 0) / 1e6
            )
            seconds = end - (stream.start_time or 0) * tick
        count = round(seconds * float(stream.guessed_rate or 0)) or stream.frames
        return count if 0 < count <= media.MAX_FRAMES else 0  # a writer to a pipe leaves a huge placeholder

    def timestamp(self, packet: Any) -> int | None:
        # AVI stores only a packet's position in time; FFmpeg's display times for it are guesses.
        stamp: int | None = packet.dts if self.format == "avi" else packet.pts
        return stamp

    def display(self, first: av.VideoFrame) -> Display:
        media.check_frame_size(first.width, first.height)
        orientation = Orientation()
        if matrix := _side_data(first).get(SideDataType.DISPLAYMATRIX):
            a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
            orientation = Orientation.from_matrix((a, b, c, d))
        pixel_aspect = float(self.stream.sample_aspect_ratio or 1)
        return Display(first.width, first.height, pixel_aspect, orientation, first.color_trc)

    def close(self) -> None:
        self.container.close()


def _side_data(frame: av.VideoFrame) -> Any:
    try:
        return frame.side_data
    except ValueError:
        # PyAV 17, the last for Python 3.10, fails on kinds that it has no name for, EXIF among them.
        unnamed = set(range(64)) - {kind.value for kind in SideDataType}
        graph = Graph()
        graph.link_nodes(
            graph.add_buffer(
                width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
            ),
            *(graph.add("sidedata", f"mode=delete:type={kind}") for kind in unnamed),
            graph.add("buffersink"),
        ).configure()
        graph.vpush(frame)
        return graph.vpull().side_data
