"""Finds a video's traits when it is probed."""

from contextlib import closing, suppress

import av
import numpy as np

from clipfeed._native import FormatError
from clipfeed.media import libav
from clipfeed.media.containers.base import Video
from clipfeed.media.containers.demuxer import Demuxer
from clipfeed.media.containers.tabled import TabledVideo
from clipfeed.media.traits import Trait, frame_traits, track_traits


def traits_of(video: Video) -> int:
    info = video.info
    traits = Trait.EXAMINED | (_of_track(video) if isinstance(video, TabledVideo) else video.display.traits)
    if info.fps and abs(info.times * info.fps - np.arange(info.num_frames)).max() > 0.25:
        traits |= Trait.VARIABLE_RATE
    return int(traits)


def _of_track(video: TabledVideo) -> Trait:
    """From the header, where that tells. Otherwise a picture is decoded."""
    coding = video.track.coding
    is_shallow_av1 = coding.codec == "av1" and not track_traits(coding) & Trait.DEEP
    if coding.codec not in ("h264", "hevc") and not is_shallow_av1:
        with suppress(FormatError, av.FFmpegError), closing(Demuxer(video.source)) as demuxer:
            for frame in libav.decode(libav.configure(demuxer.decoder, strict=False), demuxer.packets()):
                return frame_traits(frame)
    return track_traits(coding)
