"""Makes the tests' sound, and decodes it independently of clipfeed."""

import heapq
from fractions import Fraction
from functools import cache

import av
import numpy as np
from av.stream import Disposition

from tests.media import pictures


def chirp(times, channel=0):
    return 0.3 * np.sin(2 * np.pi * ((200 + 70 * channel) * times + 100 * times**2))


@cache
def _pictures():
    return list(pictures(8, 32, 32))


def write_sound(
    path,
    codec="aac",
    rate=48000,
    layout="stereo",
    seconds=8,
    *,
    delay=0,
    video="libx264",
    ticks=None,
    edit=None,
    muxer=None,
    bit_rate=None,
):
    """A chirp that starts `delay` seconds after a video of 25 frames a second, if there is a `video` codec.

    `ticks` are the frames' times in units of 1 / 25. `edit(packets)` may drop or change those of the sound.
    """
    with av.open(str(path), "w", options=muxer) as container:
        packets = []
        if video:
            same = {"x264-params": "threads=1:cpu-independent=1"} if video == "libx264" else {}  # every time
            seen = container.add_stream(video, rate=25, width=32, height=32, gop_size=25, options=same)
            seen.pix_fmt = "yuvj420p" if video == "mjpeg" else "yuv420p"
        # Noise that a decoder makes up depends on where it started.
        options = {"aac_pns": "0", "aac_coder": "fast"} if codec == "aac" else {"strict": "-2"}
        heard = container.add_stream(codec, rate=rate, layout=layout, options=options)
        if bit_rate:
            heard.bit_rate = bit_rate
        times = np.arange(round(seconds * rate)) / rate
        wave = np.stack([chirp(times, channel) for channel in range(heard.layout.nb_channels)]).astype("f4")
        for first in range(0, len(times), 1024):
            frame = av.AudioFrame.from_ndarray(
                wave[:, first : first + 1024].copy(), format="fltp", layout=layout
            )
            frame.sample_rate, frame.time_base, frame.pts = (
                rate,
                Fraction(1, rate),
                first + round(max(delay, 0) * rate),
            )
            packets += heard.encode(frame)
        packets += heard.encode()
        packets = list(edit(packets)) if edit else packets
        if video:
            for tick in ticks or range(round(seconds * 25)):
                frame = av.VideoFrame.from_ndarray(_pictures()[tick % 8])
                frame.pts, frame.time_base = tick + round(max(-delay, 0) * 25), Fraction(1, 25)
                packets += seen.encode(frame)
            packets += seen.encode()
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def decode_sound(path, rate, channels=1):
    """A whole decode and resample, and the seconds from the first frame (if any) to its first sample."""
    with av.open(str(path)) as container:
        origin = next(container.decode(video=0)).time if container.streams.video else None
    with av.open(str(path)) as container:
        frames = list(container.decode(audio=0))
    layout, own = {1: "mono", 2: "stereo", 6: "5.1"}[channels], frames[0].layout
    whole = _converted(frames, layout, rate)
    if own.nb_channels > channels or (own.nb_channels, channels) == (1, 2):
        ones = av.AudioFrame.from_ndarray(np.ones((own.nb_channels, 64), "f4"), "fltp", own.name)
        ones.sample_rate = rate
        whole /= _converted([ones], layout, rate).max()  # so that full scale stays full scale
    return whole, 0 if origin is None else frames[0].time - origin


def _converted(frames, layout, rate):
    resampler = av.AudioResampler("fltp", layout, rate)
    parts = [part.to_ndarray() for frame in [*frames, None] for part in resampler.resample(frame)]
    return np.concatenate(parts, 1)


def write_tones(path, tones, codec="aac", layout="mono", default=(), muxer=None):
    """Two seconds of video, with a track for each pitch in `tones`. Every channel peaks at 0.9."""
    with av.open(str(path), "w", options=muxer) as container:
        seen = container.add_stream("libx264", rate=25, width=32, height=32)
        tracks = [container.add_stream(codec, rate=48000, layout=layout) for _ in tones]
        packets = []
        for number, (track, pitch) in enumerate(zip(tracks, tones, strict=True)):
            track.disposition = Disposition.default.value if number in default else 0
            wave = 0.9 * np.sin(2 * np.pi * pitch * np.arange(96000) / 48000).astype("f4")
            frame = av.AudioFrame.from_ndarray(np.tile(wave, (track.layout.nb_channels, 1)), "fltp", layout)
            frame.sample_rate, frame.time_base, frame.pts = 48000, Fraction(1, 48000), 0
            packets += [*track.encode(frame), *track.encode()]
        for tick in range(50):
            frame = av.VideoFrame.from_ndarray(_pictures()[tick % 8])
            frame.pts, frame.time_base = tick, Fraction(1, 25)
            packets += seen.encode(frame)
        container.mux(sorted(packets + seen.encode(), key=lambda packet: packet.dts * packet.time_base))
    return path


def stretch(whole, first, samples):
    """Zeros outside."""
    places = np.arange(first, first + samples)
    return whole[:, places.clip(0, whole.shape[1] - 1)] * ((places >= 0) & (places < whole.shape[1]))


def lag(got, start, rate):
    """The seconds by which one channel is off the chirp from `start`."""
    reach = rate // 10
    around = chirp(start + np.arange(-reach, len(got) + reach) / rate)
    match = np.fft.irfft(np.fft.rfft(around) * np.fft.rfft(got, len(around)).conj(), len(around))
    return (match[: 2 * reach + 1].argmax() - reach) / rate


def repeat(source, path, times, muxer=None, video=None):
    """The packets of each track over and over. `video` is another file to take the pictures from."""
    with (
        av.open(str(source)) as old,
        av.open(str(video or source)) as seen,
        av.open(str(path), "w", options=muxer) as new,
    ):
        tracks = []
        for stream in (*seen.streams.video, *old.streams.audio):
            packets = [packet for packet in stream.container.demux(stream) if packet.size]
            length = packets[-1].dts - packets[0].dts + packets[-1].duration
            tracks.append((new.add_stream_from_template(stream, opaque=True), packets, length))
        end = max(length * packets[0].time_base for _, packets, length in tracks) * times

        def copies(stream, packets, length):
            tick = packets[0].time_base
            for turn in range(int(end / tick / length)):
                for packet in packets:
                    copy = av.Packet(bytes(packet))
                    copy.stream, copy.time_base, copy.is_keyframe = stream, tick, packet.is_keyframe
                    copy.pts, copy.dts, copy.duration = (
                        packet.pts + turn * length,
                        packet.dts + turn * length,
                        packet.duration,
                    )
                    yield copy.dts * float(tick), copy

        for _, packet in heapq.merge(*(copies(*track) for track in tracks), key=lambda pair: pair[0]):
            new.mux(packet)
    return path
