"""FFmpeg's demuxers, restricted so that they never open another file, as a playlist would."""

import itertools
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from typing import Any, cast

import av
from av.container import InputContainer
from av.stream import Disposition

from clipfeed._native import FormatError, media
from clipfeed._native import sound as native_sound
from clipfeed.media.containers.side_data import orientation_of
from clipfeed.media.containers.sound_scan import SoundScan
from clipfeed.media.containers.truncation import is_truncated
from clipfeed.media.info import Display
from clipfeed.media.traits import frame_traits
from clipfeed.properties import cached_property
from clipfeed.storage.source import ByteSource

# Playlists and the like are left out: they would have FFmpeg open other files and URLs.
FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,nut,ivf,dv,gif,apng,yuv4mpegpipe,"
    "h264,hevc,obu,m4v,mpegvideo,mjpeg,jpeg_pipe,png_pipe,webp_pipe,bmp_pipe,tiff_pipe,"
    # Sound alone.
    "mp3,wav,flac,aac,loas,ac3,eac3,dts,dtshd,truehd,mlp,aiff,caf,w64,au,voc,sox,ircam,nistsphere,"
    "wv,tta,tak,ape,mpc,mpc8,amr,dsf,oma,xwma"
)
_LOOK_AHEAD = 1000  # packets
# Tags need not be UTF-8. PyAV 19 lets that pass unasked.
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)


class Demuxer:
    """The first video track that is neither cover art nor a poster."""

    def __init__(self, source: ByteSource) -> None:
        self._source, self._head = source, source.read(0, 40)
        try:
            self.container = open_container(source, self._head)
        except av.FFmpegError as error:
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

    def _choose_stream(self) -> av.VideoStream:
        streams = [
            each for each in self.container.streams.video if not each.disposition & Disposition.attached_pic
        ]
        if not streams:
            raise FormatError("it has no video track")
        stream = self._first_moving(streams) if len(streams) > 1 else streams[0]
        if stream.codec_context is None:
            raise FormatError("FFmpeg has no decoder for its video codec")
        if stream.disposition & Disposition.dependent:
            raise FormatError(
                "it is an image stored in tiles, which is unsupported; convert it to JPEG or PNG"
            )
        media.check_frame_size(stream.codec_context.width, stream.codec_context.height)
        return stream

    def _first_moving(self, streams: list[av.VideoStream]) -> av.VideoStream:
        """A track of one picture is a poster. Few containers count their frames, so we look ahead."""
        counts = dict.fromkeys((stream.index for stream in streams), 0)
        with (
            open_container(self._source, self._head) as ahead,
            suppress(av.FFmpegError, IndexError),
            demux(ahead, *counts) as packets,
        ):
            for packet in itertools.islice(packets, _LOOK_AHEAD):
                counts[packet.stream.index] += packet.size > 0
                if counts[streams[0].index] > 1:
                    break
        return next((stream for stream in streams if counts[stream.index] > 1), streams[0])

    def sound_scan(self) -> SoundScan:
        found = None
        if self.format == "mov" and self.container.streams.audio:
            with suppress(FormatError):  # FFmpeg's demuxer may still read it
                found = native_sound.read_mp4(self._source)
        return SoundScan(self.container, self._source.size, found[0] if found else None)

    def packets(self, sound: SoundScan | None = None) -> Iterator[Any]:
        """The video's packets. Those of the default audio track, which FFmpeg reads anyway, go to `sound`."""
        video, audio = self.stream.index, [sound.stream] if sound and sound.stream is not None else []
        try:
            with demux(self.container, video, *audio) as packets:
                for packet in packets:
                    if packet.size and packet.stream_index == video:
                        if sound:
                            sound.add_picture(packet)
                        yield packet
                    elif packet.size and sound:
                        sound.add(packet)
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
        orientation = orientation_of(first, self.decoder.name)
        pixel_aspect = float(self.stream.sample_aspect_ratio or 1)
        return Display(
            first.width, first.height, pixel_aspect, orientation, first.color_trc, frame_traits(first)
        )

    def close(self) -> None:
        self.container.close()


def open_container(source: ByteSource, head: bytes) -> InputContainer:
    options = {"format_whitelist": FORMATS, "max_pixels": str(media.MAX_FRAME_PIXELS)}
    # FFmpeg's own guess fails on a photo that has a video appended, as phones write them.
    known = "jpeg_pipe" if head.startswith(b"\xff\xd8\xff") else None
    file = source.as_file()
    return cast(InputContainer, av.open(file, "r", known, options=options, **_ANY_METADATA))


def demux(container: InputContainer, *indices: int) -> closing[Generator[Any, None, None]]:
    """PyAV leaks a packet unless its generator is exhausted or closed."""
    return closing(cast(Generator[Any, None, None], container.demux(*indices)))
