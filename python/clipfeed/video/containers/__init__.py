"""Opens a video by its content: MP4 and MOV natively, the rest through FFmpeg's demuxers."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from clipfeed._native import FormatError, media
from clipfeed.storage.source import SourceLike, open_source
from clipfeed.video.containers.base import Video, video_errors
from clipfeed.video.containers.demuxed import open_demuxed
from clipfeed.video.containers.mp4 import Mp4Video
from clipfeed.video.info import VideoInfo

#: For finding files. What a file is, only its content decides.
MEDIA_SUFFIXES = frozenset(
    ".3gp .avi .flv .gif .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .webm .wmv"  # noqa: SIM905
    " .avif .bmp .jpeg .jpg .png .tif .tiff .webp".split()
)


@contextmanager
def open_video(source: SourceLike | Video) -> Iterator[Video]:
    if isinstance(source, Video):
        yield source
        return
    with ExitStack() as stack:
        with video_errors(""):
            opened = stack.enter_context(open_source(source))
        with video_errors(opened.name):
            if opened.size == 0:
                raise FormatError("it is empty")
            track = media.read_mp4(opened)
            video = Mp4Video(opened, track) if track else open_demuxed(opened)
        yield stack.enter_context(closing(video))


def probe(source: SourceLike) -> VideoInfo:
    """Describe a video or image: a path, a URL, bytes or a seekable file. Decodes nothing of an MP4 or MOV."""
    with open_video(source) as video:
        return video.info
