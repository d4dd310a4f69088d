"""libavcodec through PyAV, which takes every codec and tells which packet each picture came from."""

import ctypes
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from typing import Any, cast

import av
from av.codec.hwaccel import HWAccel
from av.video.codeccontext import VideoCodecContext

from clipfeed._native import FormatError, clip, media
from clipfeed.media import libav
from clipfeed.media.containers.base import FromStart, Slice, SlicedVideo, Video, video_errors
from clipfeed.media.containers.demuxed import SeekableVideo, SequentialVideo
from clipfeed.media.containers.demuxer import Demuxer
from clipfeed.media.containers.frames import FrameFolder
from clipfeed.media.containers.still import StillImage
from clipfeed.media.containers.tabled import TabledVideo
from clipfeed.media.decoders.base import Decoder, Pictures
from clipfeed.media.image import FULL_RANGE, image_of
from clipfeed.properties import cached_property
from clipfeed.system import addresses_in

_READY_BYTES = 1 << 20
Frames = Iterator[tuple[list[int], av.VideoFrame]]


class Libavcodec(Decoder):
    name = "pyav"

    def decode(self, part: Slice) -> Pictures:
        return ((shown, image_of(frame, self.mask)) for shown, frame in self.frames(part))

    def frames(self, part: Slice) -> Frames:
        if isinstance(self.video, StillImage):
            return iter([([0], self.video.picture)])  # opening it has decoded it
        if isinstance(self.video, FrameFolder):
            return self.video.pictures(cast(FromStart, part).frames)
        if isinstance(part, FromStart):
            return self._from_start(part.frames)
        return self._sliced(part)

    def _sliced(self, part: media.Slice) -> Frames:
        packets = packets_of(cast(SlicedVideo, self.video).reader, part)
        yield from wanted_of(libav.decode(self._context, packets), part)
        self._context.flush_buffers()

    @cached_property
    def _context(self) -> VideoCodecContext:
        video = cast(SlicedVideo, self.video)
        if isinstance(video, SeekableVideo | TabledVideo) and video.track.coding.codec not in (
            "h264",
            "hevc",
        ):
            # These leave facts to the container, such as where chroma is sited, that PyAV cannot pass on.
            return libav.configure(video.fetcher.reopen().decoder, self.strict)
        return libav.configure(new_context(video.track), self.strict)

    def _from_start(self, frames: list[int]) -> Frames:
        video, wanted = cast(SequentialVideo, self.video), set(frames)
        with closing(Demuxer(video.source)) as demuxer:
            pictures = libav.decode_recording(
                libav.configure(demuxer.decoder, self.strict), demuxer.packets(), video.scan.truncated
            )
            for number, (picture, damaged) in enumerate(_with_damage(pictures)):
                if number in wanted:
                    _refuse_if(damaged)
                    yield [number], picture
                if number == frames[-1]:
                    return
        Video.check(video, 0, frames[-1])
        raise FormatError(f"it is damaged: the decoder gave no picture for frame {frames[-1]}")


def verify(video: Video) -> None:
    """Decode every frame strictly."""
    with video_errors(video.source.name):
        if video.info.truncated:
            raise FormatError("it is truncated")
        decoder = Libavcodec(video, strict=True)
        for part in video.slices(list(range(video.info.num_frames)), strict=True):
            for _ in decoder.frames(part):
                pass


@cache
def native_library() -> clip.Libav | None:
    """The libavcodec that PyAV has loaded, if native code knows its release."""
    try:
        return clip.Libav(addresses_in(ctypes.CDLL(av.codec.context.__file__)))
    except (clip.UnknownRelease, AttributeError, OSError):
        return None


def new_context(track: media.Track, hardware: HWAccel | None = None) -> VideoCodecContext:
    coding, colour = track.coding, track.coding.colour
    name = "libdav1d" if coding.codec == "av1" and not hardware else coding.codec
    context = cast(VideoCodecContext, av.CodecContext.create(name, "r", hardware))
    context.extradata = coding.extradata or None
    context.width, context.height = coding.width, coding.height
    if len(coding.tag) == 4:
        context.codec_tag = coding.tag
    context.colorspace = colour.matrix
    if colour.full_range:
        context.color_range = FULL_RANGE
    if coding.codec == "h264":
        # Left to guess how far pictures are reordered, FFmpeg drops the first that surprises it.
        context.reorder_depth = track.reorder_depth
    return context


def wanted_of(pictures: Iterator[av.VideoFrame], part: media.Slice) -> Frames:
    """The wanted ones among all the pictures of a slice, which must be sound and in order."""
    wanted, counted, count, latest = part.wanted, part.counted, 0, -1
    for count, (frame, damaged) in enumerate(_with_damage(pictures), 1):
        display_index = count - 1 if counted else frame.pts
        if display_index is None or display_index <= latest:
            raise FormatError("its pictures come out in another order than its timestamps give")
        latest = display_index
        # What follows the last wanted picture was decoded for its sake, unless the slice is counted.
        _refuse_if(damaged and (display_index in wanted or not (wanted or counted)))
        if display_index in wanted:
            yield wanted.pop(display_index), frame
    if wanted or (counted and count != len(part.packets)):
        frame_number = min(min(frames) for frames in (wanted or part.wanted).values())
        raise FormatError(
            f"it is damaged: the decoder gave no picture for a packet at or before frame {frame_number}"
        )


def _with_damage(pictures: Iterator[av.VideoFrame]) -> Iterator[tuple[av.VideoFrame, bool]]:
    """Each picture, and whether concealed damage may have reached it: that spreads until a keyframe."""
    damaged = False
    for picture in pictures:
        damaged = picture.is_corrupt or (damaged and not picture.key_frame)
        yield picture, damaged


def _refuse_if(damaged: bool) -> None:
    if damaged:
        raise FormatError("it is damaged: a picture is broken, or depends on one that is broken or missing")


def packets_of(reader: media.PacketReader, part: media.Slice) -> Iterator[Any]:
    indices, preamble = part.packets, part.preamble
    reader.expect(indices[-1])
    ready, ready_bytes = [], 0
    for index, display_index in zip(indices, part.display_indices, strict=True):
        data, preamble = preamble + reader.read(index), b""
        packet = libav.packet_of(data)
        packet.pts = display_index
        # Decoding evicts the interpreter from the processor's caches, so packets are made many at a time.
        ready.append(packet)
        ready_bytes += len(data)
        if ready_bytes > _READY_BYTES:
            yield from ready
            ready, ready_bytes = [], 0
    yield from ready
