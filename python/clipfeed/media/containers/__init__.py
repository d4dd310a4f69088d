"""Opens a video by its content: MP4 and MOV natively, most images by Pillow, and the rest by FFmpeg."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from clipfeed._native import FormatError, media
from clipfeed.formats.frames import FrameFiles
from clipfeed.media.containers.base import Video, video_errors
from clipfeed.media.containers.demuxed import open_demuxed
from clipfeed.media.containers.frames import FrameFolder
from clipfeed.media.containers.images import open_image
from clipfeed.media.containers.tabled import TabledVideo
from clipfeed.media.info import VideoInfo
from clipfeed.storage import hosts
from clipfeed.storage.opening import SourceLike, open_source

#: Used only to find files. A file's format is decided by its content.
MEDIA_SUFFIXES = frozenset(
    ".3g2 .3gp .3gpp .asf .avi .divx .dv .f4v .flv .ivf .m2t .m2ts .m4v .mkv .mov .mp4 .mpe .mpeg .mpg"  # noqa: SIM905
    " .mts .mxf .nut .ogm .ogv .qt .ts .vob .webm .wmv .y4m"
    " .264 .265 .avc .h264 .h265 .hevc .m1v .m2v .mjpeg .mjpg .mpv .obu"
    " .apng .avif .avifs .bmp .dib .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .mpo .png .tif .tiff"
    " .webp".split()
)


@contextmanager
def open_video(source: SourceLike | Video, track: media.Track | None = None) -> Iterator[Video]:
    """Pass the video's `track` if it is already known, to skip reading the header."""
    if isinstance(source, Video):
        yield source
        return
    if isinstance(source, FrameFiles):
        yield FrameFolder(source)
        return
    hosts.name(source)
    with ExitStack() as stack:
        with video_errors(""):
            opened = stack.enter_context(open_source(source))
        with video_errors(opened.name):
            if opened.size == 0:
                raise FormatError("it is empty")
            track = track or media.read_mp4(opened)
            video = TabledVideo(opened, track) if track else open_image(opened) or open_demuxed(opened)
        yield stack.enter_context(closing(video))


def probe(source: SourceLike) -> VideoInfo:
    """Describe a video or image, given as a path, a URL, bytes or a seekable file."""
    with open_video(source) as video:
        return video.info
