"""libavcodec through PyAV, which takes every codec and tells which packet each picture came from."""

import ctypes
from collections.abc import Iterator
from contextlib import closing
from functools import cache, cached_property
from typing import Any, cast

import av
from av.codec.hwaccel import HWAccel, hwdevices_available
from av.video.codeccontext import VideoCodecContext

from clipfeed._native import FormatError, clip, media
from clipfeed.errors import DeviceError
from clipfeed.system import addresses_in
from clipfeed.video import libav
from clipfeed.video.containers.base import FromStart, Slice, SlicedVideo, Video, video_errors
from clipfeed.video.containers.demuxed import SeekableVideo, SequentialVideo
from clipfeed.video.containers.demuxer import Demuxer
from clipfeed.video.containers.frames import FrameFolder
from clipfeed.video.containers.still import StillImage
from clipfeed.video.containers.tabled import TabledVideo
from clipfeed.video.decoders.base import Decoder, Pictures
from clipfeed.video.image import FULL_RANGE, image_of

_READY_BYTES = 1 << 20
_Frames = Iterator[tuple[list[int], av.VideoFrame]]


class Libavcodec(Decoder):
    name = "pyav"

    def decode(self, part: Slice) -> Pictures:
        return ((shown, image_of(frame, self.mask)) for shown, frame in self.frames(part))

    def frames(self, part: Slice) -> _Frames:
        if isinstance(self.video, StillImage):
            return iter([([0], self.video.picture)])  # opening it has decoded it
        if isinstance(self.video, FrameFolder):
            return self.video.pictures(cast(FromStart, part).frames)
        if isinstance(part, FromStart):
            return self._from_start(part.frames)
        return _decode_slice(self._context, cast(SlicedVideo, self.video).reader, part)

    @cached_property
    def _context(self) -> VideoCodecContext:
        video = cast(SlicedVideo, self.video)
        if (
            isinstance(video, SeekableVideo | TabledVideo)
            and self.gpu is None
            and video.track.coding.codec not in ("h264", "hevc")
        ):
            # These leave facts to the container, such as where chroma is sited, that PyAV cannot pass on.
            return self._configured(video.fetcher.reopen().decoder)
        return self._configured(new_context(video.track, self._hardware()))

    def _from_start(self, frames: list[int]) -> _Frames:
        video, wanted = cast(SequentialVideo, self.video), set(frames)
        with closing(Demuxer(video.source, self._hardware())) as demuxer:
            pictures = libav.decode_recording(
                self._configured(demuxer.decoder), demuxer.packets(), video.scan.truncated
            )
            for number, (picture, damaged) in enumerate(_with_damage(pictures)):
                if number in wanted:
                    _refuse_if(damaged)
                    yield [number], picture
                if number == frames[-1]:
                    return
        Video.check(video, 0, frames[-1])
        raise FormatError(f"it is damaged: the decoder gave no picture for frame {frames[-1]}")

    def _hardware(self) -> HWAccel | None:
        return None if self.gpu is None else hardware(self.gpu)

    def _configured(self, context: VideoCodecContext) -> VideoCodecContext:
        if self.gpu is not None and not context.is_hwaccel:
            raise DeviceError(
                f"PyAV has no CUDA decoder for {context.name}; read this video with device='cpu'"
            )
        return libav.configure(context, self.strict)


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


@cache
def hardware(gpu: int) -> HWAccel:
    """Tried once by itself, so that a missing driver is not mistaken for a damaged video."""
    need = "this clip needs PyAV's CUDA decoder, or a CUDA build of decord for H.264, but"
    if "cuda" not in hwdevices_available():
        raise DeviceError(f"{need} PyAV's FFmpeg was built without CUDA")
    accelerator = HWAccel("cuda", str(gpu), allow_software_fallback=False)
    try:
        av.CodecContext.create("h264", "r", accelerator)
    except av.FFmpegError as error:
        raise DeviceError(f"{need} PyAV cannot open the GPU: {error.strerror}") from None
    return accelerator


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


def _decode_slice(context: VideoCodecContext, reader: media.PacketReader, part: media.Slice) -> _Frames:
    wanted, counted, count, latest = part.wanted, part.counted, 0, -1
    for count, (frame, damaged) in enumerate(_with_damage(libav.decode(context, _packets(reader, part))), 1):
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
    context.flush_buffers()


def _with_damage(pictures: Iterator[av.VideoFrame]) -> Iterator[tuple[av.VideoFrame, bool]]:
    """Each picture, and whether concealed damage may have reached it: that spreads until a keyframe."""
    damaged = False
    for picture in pictures:
        damaged = picture.is_corrupt or (damaged and not picture.key_frame)
        yield picture, damaged


def _refuse_if(damaged: bool) -> None:
    if damaged:
        raise FormatError("it is damaged: a picture is broken, or depends on one that is broken or missing")


def _packets(reader: media.PacketReader, part: media.Slice) -> Iterator[Any]:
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
