"""Other ways to read a clip, each at its best settings on one thread and resized by torch.

Each takes a path, a range or list of frames and a (width, height), and returns uint8 `[T, 3, H, W]`.
"""

import av
import numpy as np
import torch
import torch.nn.functional as F
from av.video.reformatter import VideoReformatter

from clipfeed.media.decoders import decord_library as decord_support


def resize(clip, size):
    """Fastest when `clip` is channels-last in memory, as every decoder's output is."""
    return F.interpolate(clip, size[::-1], mode="bilinear", antialias=True).contiguous()


def torchcodec(path, frames, size):
    from torchcodec.decoders import VideoDecoder

    decoder = VideoDecoder(path, seek_mode="approximate", num_ffmpeg_threads=1)
    if not isinstance(frames, range):
        return resize(decoder.get_frames_at(frames).data, size)
    return resize(decoder.get_frames_in_range(frames.start, frames.stop, frames.step).data, size)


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


def decode_everything(path, frames, size):
    """What `torchvision.io.read_video` and a slice do."""
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        video = np.stack([frame.to_ndarray(format="rgb24", threads=1) for frame in container.decode(video=0)])
    return resize(torch.from_numpy(video)[frames.start : frames.stop : frames.step].permute(0, 3, 1, 2), size)


PEERS = {"torchcodec": torchcodec, "plain decord": decord, "plain PyAV": pyav, "SPDL": spdl}
