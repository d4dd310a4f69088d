"""Makes the tests' media, and decodes it independently of clipfeed."""

import io
import os
from fractions import Fraction

import av
import numpy as np
import torch


def pictures(frames, width, height, seed=0):
    """RGB pictures of a moving pattern, each well apart from its neighbours."""
    phase = np.random.default_rng(seed).uniform(0, 6, 3)
    y, x = np.mgrid[:height, :width, :1][:2]
    for i in range(frames):
        waves = np.sin((x + 2 * i) / 7 + phase) + np.cos((y - i) / 5 + 2 * phase + i / 50)
        yield (128 + 50 * waves).astype(np.uint8)


def leave_real_time():
    """As root, SVT-AV1 gives the thread that calls it real-time priority, which later threads inherit.

    Two of those that spin for a lock then stop the whole machine.
    """
    if hasattr(os, "sched_setscheduler") and os.sched_getscheduler(0) in (os.SCHED_FIFO, os.SCHED_RR):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def write_video(
    path,
    frames=30,
    width=64,
    height=48,
    fps=25,
    gop=12,
    seed=0,
    *,
    codec="libx264",
    pix_fmt="yuv420p",
    params="",
    options=None,
    format=None,
    muxer=None,
    ticks=None,
    prepare=None,
    shown=None,
    **context,
):
    """`params` go to x264 or x265, `options` to FFmpeg's encoder, `muxer` to the container.

    `ticks` are the frames' times in units of 1 / fps. `prepare(container, stream)` runs before the first
    frame. `shown` are pictures to encode. Other keywords are set on the codec context.
    """
    options = dict(options or {})
    if codec == "libx264":
        options["x264-params"] = f"scenecut=0:b-adapt=0:threads=1:cpu-independent=1:{params}".rstrip(":")
    if codec == "libx265":
        options["x265-params"] = f"scenecut=0:b-adapt=0:log-level=none:pools=none:info=0:{params}".rstrip(":")
    with av.open(str(path), "w", format=format, options=muxer) as container:
        stream = container.add_stream(codec, rate=fps, options=options)
        stream.width, stream.height, stream.pix_fmt, stream.gop_size = width, height, pix_fmt, gop
        for name, value in context.items():
            setattr(stream.codec_context, name, value)
        if prepare:
            prepare(container, stream)
        shown = pictures(frames, width, height, seed) if shown is None else shown
        for tick, picture in zip(ticks or range(frames), shown, strict=True):
            frame = av.VideoFrame.from_ndarray(picture)
            frame.pts, frame.time_base = tick, 1 / Fraction(fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    leave_real_time()
    return path


def write_image(path, width=64, height=48, seed=0):
    codec, pix_fmt = {".png": ("png", "rgb24"), ".webp": ("libwebp", "yuv420p")}.get(
        path.suffix.lower(), ("mjpeg", "yuvj420p")
    )
    return write_video(path, 1, width, height, seed=seed, codec=codec, pix_fmt=pix_fmt, format="image2pipe")


def remux(source, path, *, edit=None, format=None, muxer=None):
    """Copy the video's packets to another file. `edit(packets)` may drop or change them."""
    with av.open(str(source)) as old, av.open(str(path), "w", format=format, options=muxer) as new:
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        packets = [packet for packet in old.demux(video=0) if packet.size]
        for packet in edit(packets) if edit else packets:
            packet.stream = stream
            new.mux(packet)
    return path


def to_rgb(frame):
    """PyAV 19's FFmpeg rounds very narrow pictures in another way than all others, so those are widened."""
    if frame.width >= 16 or frame.format.name != "yuv420p":
        return frame.to_ndarray(format="rgb24")
    wide = av.VideoFrame(16, frame.height, "yuv420p")
    wide.colorspace, wide.color_range = frame.colorspace, frame.color_range
    for old, new in zip(frame.planes, wide.planes, strict=True):
        rows = np.frombuffer(old, "u1").reshape(old.height, -1)[:, : old.width]
        new.update(np.pad(rows, ((0, 0), (0, new.line_size - old.width))))
    return wide.to_ndarray(format="rgb24")[:, : frame.width]


def decode_all(source):
    """Every frame of a plain FFmpeg decode, rotated upright, as uint8 `[T, 3, H, W]`."""
    with av.open(io.BytesIO(source) if isinstance(source, bytes) else str(source)) as container:
        frames = [np.rot90(to_rgb(frame), round(frame.rotation / 90)) for frame in container.decode(video=0)]
    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)


def spoil(path):
    """Its header stays sound, so only decoding finds out."""
    data = bytearray(path.read_bytes())
    start, stop = data.index(b"mdat") + 4, data.index(b"moov") - 4
    data[start:stop] = b"\xff" * (stop - start)
    path.write_bytes(data)
