"""FFmpeg's demuxers, confined to one source and to formats that hold their own media."""

import struct
from collections.abc import Iterator
from typing import Any

import av
from av.codec.hwaccel import HWAccel
from av.sidedata.sidedata import Type as SideDataType
from av.stream import Disposition

from clipfeed._native import FormatError, media
from clipfeed.storage.source import Source
from clipfeed.video.info import Display, Orientation

# Playlists and the like are left out: they would have FFmpeg open other files and URLs.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,nut,ivf,dv,gif,apng,yuv4mpegpipe,"
    "h264,hevc,obu,m4v,mpegvideo,mjpeg,jpeg_pipe,png_pipe,webp_pipe,bmp_pipe,tiff_pipe,"
    "mp3,wav,flac,aac"  # so that these are refused for having no video
)


class Demuxer:
    """The first video track that is not cover art."""

    def __init__(self, source: Source, hardware: HWAccel | None = None) -> None:
        options = {"format_whitelist": _FORMATS, "max_pixels": str(media.MAX_FRAME_PIXELS)}
        try:
            self.container = av.open(
                source.as_file(), "r", options=options, metadata_errors="ignore", hwaccel=hardware
            )
        except av.FFmpegError as error:
            if hardware:
                raise
            head = source.read(0, 40)
            raise FormatError(
                f"it is not a video or image that FFmpeg can open; it starts with {head!r}"
            ) from error
        try:
            self.stream = self._choose_stream()
        except FormatError:
            self.close()
            raise
        self.format = self.container.format.name.partition(",")[0]
        self.decoder = self.stream.codec_context

    def _choose_stream(self) -> av.VideoStream:
        for stream in self.container.streams.video:
            if not stream.disposition & Disposition.attached_pic:
                if stream.codec_context is None:
                    raise FormatError("FFmpeg has no decoder for its video codec")
                media.check_frame_size(stream.codec_context.width, stream.codec_context.height)
                return stream
        raise FormatError("it has no video track")

    def packets(self) -> Iterator[Any]:
        return (packet for packet in self.container.demux(self.stream) if packet.size)

    def timestamp(self, packet: Any) -> int | None:
        # AVI stores only a packet's position in time; FFmpeg's display times for it are guesses.
        stamp: int | None = packet.dts if self.format == "avi" else packet.pts
        return stamp

    def display(self, first: av.VideoFrame) -> Display:
        media.check_frame_size(first.width, first.height)
        orientation = Orientation()
        if matrix := first.side_data.get(SideDataType.DISPLAYMATRIX):
            a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
            orientation = Orientation.from_matrix((a, b, c, d))
        pixel_aspect = float(self.stream.sample_aspect_ratio or 1)
        return Display(first.width, first.height, pixel_aspect, orientation, first.color_trc)

    def close(self) -> None:
        self.container.close()
