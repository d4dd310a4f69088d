"""Before a GPU decoder gets a user's video, it must give the CPU's frames for a generated one."""

import io
import threading
from contextlib import closing
from functools import cache

import av
import numpy as np
import torch

from clipfeed._native import FormatError, media
from clipfeed.errors import DeviceError
from clipfeed.media.containers import open_video
from clipfeed.media.containers.base import SlicedVideo
from clipfeed.media.decoders.base import Declined, Decoder, InDoubt
from clipfeed.media.decoders.cpu import decode_on_cpu
from clipfeed.media.framing import Framing
from clipfeed.media.look import Look
from clipfeed.media.writer import ClipWriter, write_all

#: In two slices, so that the second finds a used decoder. Each drops B pictures of its lead-in.
FRAMES = [6, 7, 9, 17, 18, 21]
_LEVELS, _SHARE = 8, 0.1  # decord blends neighbouring colours, so it differs along their edges

_lock = threading.Lock()


def check(kind: type[Decoder], device: torch.device) -> None:
    """Raises `DeviceError`. Once it has passed, it does nothing."""
    with _lock:
        _check(kind, device)


@cache
def _check(kind: type[Decoder], device: torch.device) -> None:
    who = f"the {kind.name} decoder on {device}"
    with open_video(sample()) as video:
        assert isinstance(video, SlicedVideo)
        want, got = (_writer(video, place) for place in (torch.device("cpu"), device))
        decode_on_cpu(video, FRAMES, [want], "pyav", False, Look())
        try:
            for part in media.plan_slices(video.track, video.reader, FRAMES):
                with closing(kind(video, device.index).decode(part)) as pictures:
                    write_all([got], pictures)
        except (Declined, FormatError, InDoubt, av.FFmpegError) as error:
            raise DeviceError(
                f"{who} cannot decode a generated H.264 clip. It needs a GPU with a video decoder, and the "
                "driver's libcuda and libnvcuvid; a container gets the latter when "
                "NVIDIA_DRIVER_CAPABILITIES includes 'video'"
            ) from error
    wrong = ((got.out.cpu().int() - want.out).abs().amax(1) > _LEVELS).float().mean((1, 2))
    if wrong.max() > _SHARE:
        raise DeviceError(
            f"{who} gives other pictures than the CPU for a generated clip: {wrong.max():.0%} of the "
            f"pixels of frame {FRAMES[wrong.argmax()]} differ; use device='cpu'"
        )


def _writer(video: SlicedVideo, device: torch.device) -> ClipWriter:
    out = torch.zeros(len(FRAMES), 3, 96, 160, dtype=torch.uint8, device=device)
    return ClipWriter(video.display, FRAMES, out, Framing())


@cache
def sample() -> bytes:
    """Saturated bars above moving stripes, at a height that is no whole number of macroblocks."""
    file, (width, height) = io.BytesIO(), (320, 180)
    y, x = np.mgrid[:height, :width, :1][:2]
    bars = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 0, 255)])[4 * x[..., 0] // width]
    with av.open(file, "w", "mp4") as container:
        options = {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0:threads=1"}
        stream = container.add_stream("libx264", rate=24, options=options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width, stream.codec_context.height = width, height
        for frame in range(24):
            picture = np.where(y < height // 2, bars, 128 + 100 * np.sin((x + y + 5 * frame) / 9))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture.astype(np.uint8))))
        container.mux(stream.encode())
    return file.getvalue()
