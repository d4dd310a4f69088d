"""Other ways to read a clip, each at its best settings on one thread and resized by torch.

Each takes a path, a range or list of frames and a (width, height), and returns uint8 `[T, 3, H, W]`.
"""

import ctypes
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import av
import numpy as np
import torch
import torch.nn.functional as F
from av.video.reformatter import VideoReformatter

from clipfeed.media.decoders import decord_library as decord_support


def resize(clip, size):
    """Fastest when `clip` is channels-last in memory, as every decoder's output is."""
    return F.interpolate(clip, size[::-1], mode="bilinear", antialias=True).contiguous()


def centre(clip, size):
    """The largest part with the aspect of `size`, which is all that a cropping loader needs to resize."""
    height, width = clip.shape[2:]
    rows, columns = (
        min(height, round(width * size[1] / size[0])),
        min(width, round(height * size[0] / size[1])),
    )
    top, left = (height - rows) // 2, (width - columns) // 2
    return clip[..., top : top + rows, left : left + columns]


def torchcodec_frames(path, frames):
    from torchcodec.decoders import VideoDecoder

    decoder = VideoDecoder(path, seek_mode="approximate", num_ffmpeg_threads=1)
    if not isinstance(frames, range):
        return decoder.get_frames_at(frames).data
    return decoder.get_frames_in_range(frames.start, frames.stop, frames.step).data


def torchcodec(path, frames, size):
    return resize(torchcodec_frames(path, frames), size)


def decord(path, frames, size):
    reader = decord_support.library().VideoReader(str(path), num_threads=1)
    clip = torch.from_dlpack(reader.get_batch(list(frames)).to_dlpack())
    del reader  # it would go on decoding
    return resize(clip.permute(0, 3, 1, 2), size)


def pyav(path, frames, size):
    """Seeks by the average frame rate, and resizes each picture while it is in the cache."""
    pictures, converter = [], VideoReformatter()
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.thread_count = 1
        ticks = 1 / (stream.average_rate * stream.time_base)
        container.seek(stream.start_time + round(frames[0] * ticks), stream=stream)
        for frame in container.decode(stream):
            if round((frame.pts - stream.start_time) / ticks) in frames:
                rgb = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
                pictures.append(resize(torch.from_numpy(rgb).contiguous()[None].permute(0, 3, 1, 2), size))
                if len(pictures) == len(frames):
                    break
    return torch.cat(pictures)


def spdl(path, frames, size):
    """`sample_decode_video` decodes only the stretches that the frames need."""
    import spdl.io as io

    options = {
        "decode_config": io.decode_config(decoder_options={"threads": "1"}),
        "filter_desc": "format=rgb24",
    }
    decoded = io.sample_decode_video(io.demux_video(str(path)), list(frames), **options)
    return resize(io.to_torch(io.convert_frames(decoded)).permute(0, 3, 1, 2), size)


@cache
def video_reader_class():
    # Its wheel's libwebp does not find the library beside it.
    for path in Path(find_spec("video_reader").origin).parents[1].glob("video_reader_rs.libs/libsharpyuv*"):
        ctypes.CDLL(str(path))
    from video_reader import PyVideoReader

    return PyVideoReader


def video_reader_rs(path, frames, size):
    clip = video_reader_class()(str(path), threads=1).get_batch(list(frames))
    return resize(torch.from_numpy(clip).permute(0, 3, 1, 2), size)


def decode_everything(path, frames, size):
    """What `torchvision.io.read_video` and a slice do."""
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        video = np.stack([frame.to_ndarray(format="rgb24", threads=1) for frame in container.decode(video=0)])
    return resize(torch.from_numpy(video)[frames.start : frames.stop : frames.step].permute(0, 3, 1, 2), size)


PEERS = {
    "torchcodec": torchcodec,
    "plain decord": decord,
    "plain PyAV": pyav,
    "SPDL": spdl,
    "video-reader-rs": video_reader_rs,
}
