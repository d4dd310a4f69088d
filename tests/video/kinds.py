"""One maker for each kind of ordinary file. The key is the file's name."""

from fractions import Fraction
from functools import partial

import av
import numpy as np

from tests.media import remux, write_image, write_video
from tests.video.boxes import patch, set_edits, set_matrix, widen_offsets

video = partial(write_video, frames=40)
hevc = partial(video, codec="libx265", height=64)
open_gop = partial(video, params="open-gop=1")
vp9 = partial(video, codec="libvpx-vp9", options={"cpu-used": "8"})
# Its odd frames refresh nothing, and all are error-resilient.
vp9_in_layers = partial(
    vp9,
    options={
        "deadline": "realtime",
        "b": "200k",
        "lag-in-frames": "0",
        "error-resilient": "default",
        "ts-parameters": "ts_number_layers=3:ts_target_bitrate=100,150,200:ts_layering_mode=3",
    },
)
av1 = partial(video, codec="libsvtav1", height=64, options={"preset": "12"})
mpeg4 = partial(video, codec="mpeg4")


def remuxed(make, suffix=".mp4", **options):
    return lambda path: remux(make(path.with_name("original" + suffix)), path, **options)


def with_audio_first(path, *more_videos):
    sources = [
        av.open(str(video(path.with_name(f"{i}.mp4"), **options)))
        for i, options in enumerate([{}, *more_videos])
    ]
    with av.open(str(path), "w") as container:
        audio = container.add_stream("aac", rate=8000, layout="mono")
        streams = [container.add_stream_from_template(source.streams.video[0]) for source in sources]
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 12800), "f4"), format="fltp", layout="mono")
        sound.sample_rate, sound.pts = 8000, 0
        container.mux(audio.encode(sound) + audio.encode())
        for source, stream in zip(sources, streams, strict=True):
            for packet in source.demux(video=0):
                if packet.size:
                    packet.stream = stream
                    container.mux(packet)
            source.close()
    return path


def joined(path, **second):
    """Two raw streams' packets in one file; the second brings its parameter sets in band."""
    stream = b"".join(
        video(path.with_name(f"{i}.h264"), frames=24, seed=i, params="bframes=0", **options).read_bytes()
        for i, options in enumerate([{}, second])
    )
    path.with_name("joined.h264").write_bytes(stream)
    return remux(path.with_name("joined.h264"), path, edit=count_up)


def count_up(packets):
    for i, packet in enumerate(packets):
        packet.pts = packet.dts = i
        packet.time_base, packet.duration = Fraction(1, 25), 1
    return packets


def parameter_sets_once(packets):
    """Only the packets where they change keep their sequence and picture parameter sets."""
    for i, packet in enumerate(count_up(packets)):
        if i % 24 and packet.is_keyframe:
            bare = av.Packet(bytes(packet)[bytes(packet).index(b"\0\0\1\x65") :])
            bare.pts, bare.dts, bare.time_base, bare.is_keyframe = i, i, packet.time_base, True
            packet = bare
        yield packet


def changing_parameters(path):
    joined(path, options={"coder": "cavlc", "refs": "1"})
    return remux(path.with_name("joined.h264"), path, edit=parameter_sets_once)


def images_in_a_row(path):
    return video(path, codec="mjpeg", pix_fmt="yuvj420p", format="image2pipe")


def twice(path):
    path.write_bytes(video(path, frames=12).read_bytes() + video(path, frames=12, seed=1).read_bytes())
    return path


def repacked(packet, data):
    new = av.Packet(data)
    new.pts, new.dts, new.duration = packet.pts, packet.dts, packet.duration
    new.time_base, new.is_keyframe = packet.time_base, packet.is_keyframe
    return new


def with_start_codes(packets):
    """One length for all of a packet's units, with start codes between them."""
    for packet in packets:
        data, units = bytes(packet), []
        while data:
            end = 4 + int.from_bytes(data[:4], "big")
            units.append(data[4:end])
            data = data[end:]
        run = b"\0\0\0\1".join([b"\x09\xf0", *units])  # after an access unit delimiter
        yield repacked(packet, len(run).to_bytes(4, "big") + run)


def without_first_key(body):
    return body[:4] + (len(body) // 4 - 3).to_bytes(4, "big") + body[12:]


def new_header(path):
    """The second part's tags, its sequence header among them, follow the first's."""
    first = video(path, frames=24, params="bframes=0").read_bytes()
    second = video(path, frames=16, seed=1, ticks=range(24, 40), params="bframes=0:cabac=0").read_bytes()
    path.write_bytes(first + second[13:])
    return path


def segments(path):
    """Each has a muxer of its own, so the continuity counter restarts while the clock runs on."""
    parts = [video(path, frames=20, seed=i, ticks=range(i, i + 20)).read_bytes() for i in (10, 30)]
    path.write_bytes(b"".join(parts))
    return path


def padded(make):
    def pad(path):
        path.write_bytes(make(path).read_bytes() + bytes(500))
        return path

    return pad


H264_IN_MP4 = {
    "unlisted_idr.mp4": lambda path: patch(video(path), b"stss", without_first_key),
    "start_codes.mp4": remuxed(video, edit=with_start_codes),
    "cropped_top.mp4": partial(video, params="crop-rect=0,6,0,2"),
    "plain.mp4": video,
    "plain.mov": video,
    "index_first.mp4": partial(video, muxer={"movflags": "faststart"}),
    "baseline.mp4": partial(video, options={"profile": "baseline"}),
    "deep_pyramid.mp4": partial(video, gop=250, params="bframes=8:ref=6"),
    "slices.mp4": partial(video, params="slices=3:nal-hrd=vbr:vbv-bufsize=900:vbv-maxrate=900:cqm=jvt"),
    "all_intra.mp4": partial(video, gop=1),
    "open_gop.mp4": open_gop,
    "open_gop_deep.mp4": partial(video, gop=14, params="open-gop=1:bframes=5"),
    "open_gop_cut.mp4": remuxed(
        open_gop, edit=lambda packets: packets[[p.is_keyframe for p in packets].index(True, 1) :]
    ),
    "intra_refresh.mp4": partial(video, params="intra-refresh=1"),
    "negative_offsets.mp4": partial(video, muxer={"movflags": "negative_cts_offsets"}),
    "no_edit_list.mp4": partial(video, muxer={"use_editlist": "0"}),
    "trimmed.mp4": lambda path: set_edits(video(path), (15, 17)),
    "late_start.mp4": lambda path: set_edits(video(path), (None, 50), (0, 40)),
    "two_edits.mp4": lambda path: set_edits(video(path), (3, 8), (26, 10)),
    "fragments.mp4": partial(video, muxer={"movflags": "frag_keyframe+empty_moov"}),
    "fragments_after_tables.mp4": partial(video, muxer={"movflags": "frag_keyframe"}),
    "fragment_per_frame.mp4": partial(
        video, muxer={"movflags": "frag_every_frame+delay_moov+default_base_moof"}
    ),
    "wide_offsets.mp4": lambda path: widen_offsets(video(path)),
    "audio_first.mp4": with_audio_first,
    "two_tracks.mp4": lambda path: with_audio_first(path, {"width": 128, "seed": 1}),
    "variable_rate.mp4": partial(video, ticks=[i + 3 * max(0, i - 20) for i in range(40)]),
    "quarter_turn.mp4": lambda path: set_matrix(video(path), 0, 1, -1, 0),
    "half_turn.mov": lambda path: set_matrix(video(path), -1, 0, 0, -1),
    "narrow.mp4": partial(video, width=48, height=72),
    "tiny.mp4": partial(video, width=8, height=2),
    "cropped.mp4": partial(video, width=70, height=38),
    "bt709.mp4": partial(video, colorspace=1, color_range=1),
    "bt709_full.mp4": partial(video, colorspace=1, color_range=2),
    "bt601_full.mp4": partial(video, pix_fmt="yuvj420p"),
    "mp4_named.mkv": partial(video, format="mp4"),
}

# Sliced, and read by decord only on request.
OTHER_H264_AND_HEVC = {
    "interlaced.mp4": partial(video, height=64, params="interlaced=1"),
    "444.mp4": partial(video, pix_fmt="yuv444p", width=33, height=17),
    "422.mov": partial(video, pix_fmt="yuv422p"),
    "grey.mp4": partial(video, pix_fmt="gray"),
    "10bit.mp4": partial(video, pix_fmt="yuv420p10le"),
    "hevc.mp4": hevc,
    "hevc_closed.mov": partial(hevc, params="open-gop=0"),
    "hevc_layers.mp4": partial(hevc, params="temporal-layers=3:scaling-list=default"),
    "hevc_cut.mp4": remuxed(
        hevc, edit=lambda packets: packets[[p.is_keyframe for p in packets].index(True, 1) :]
    ),
    "hevc_unlisted_idr.mp4": lambda path: patch(hevc(path), b"stss", without_first_key),
    "segments.ts": segments,
    "segments.m2ts": segments,
    "hevc.mkv": hevc,
    "hevc.ts": hevc,
    "h264.mkv": open_gop,
    "h264.ts": open_gop,
    "h264.flv": video,
    "h264_mid_stream.ts": remuxed(video, ".ts", edit=lambda packets: packets[5:]),
    "h264_no_b.avi": partial(video, params="bframes=0"),
    "mkv_named.mp4": partial(video, format="matroska"),
}

OTHER_SLICED = {
    "hevc_hdr.mp4": partial(hevc, pix_fmt="yuv420p10le", colorspace=9, color_primaries=9, color_trc=16),
    "hevc_radl.mp4": partial(hevc, params="open-gop=0:radl=2:min-keyint=12"),
    "no_display_times.mp4": lambda path: patch(
        video(path, muxer={"use_editlist": "0"}), b"ctts", lambda body: (b"free", body)
    ),
    "changing_parameters.mp4": changing_parameters,
    "changing_parameters.mkv": changing_parameters,
    "h264.avi": video,
    "h264_open_gop.avi": open_gop,
    "vp8.webm": partial(video, codec="libvpx"),
    "vp9.webm": vp9,
    "vp9_odd.mp4": partial(vp9, width=65, height=47, colorspace=1),
    "vp9_layers.webm": vp9_in_layers,
    "av1_deep.mp4": partial(av1, gop=40, pix_fmt="yuv420p10le"),
    "av1.mkv": av1,
    "av1.mp4": av1,
    "mpeg4.mp4": partial(mpeg4, max_b_frames=2, width=160, height=128),
    "mpeg4.avi": mpeg4,
    "mpeg2.ts": partial(video, codec="mpeg2video", max_b_frames=2),
    "mpeg2_no_b.ts": partial(video, codec="mpeg2video"),
    "mpeg2.mxf": partial(video, codec="mpeg2video", max_b_frames=2),
    "mpeg1.mpg": partial(video, codec="mpeg1video", width=320, height=240, qmax=2),
    "vp8.ogv": partial(video, codec="libvpx"),
    "vp9.ivf": vp9,
    "vp9_sited_chroma.webm": partial(
        vp9, width=65, height=47, options={"cpu-used": "8", "chroma_sample_location": "topleft"}
    ),
    "h263.3gp": partial(video, codec="h263", width=128, height=96),
    "sorenson.flv": partial(video, codec="flv"),
    "msmpeg4.wmv": partial(video, codec="msmpeg4", width=160, height=128),
    "huffyuv.avi": partial(video, codec="huffyuv", pix_fmt="rgb24"),
    "utvideo.avi": partial(video, codec="utvideo"),
    "live.mkv": partial(video, muxer={"live": "1"}),
    "h264.m2ts": video,
    "bare.mjpeg": images_in_a_row,
    "prores.mov": partial(video, codec="prores_ks", pix_fmt="yuv422p10le"),
    "prores_4444.mov": partial(video, codec="prores_ks", pix_fmt="yuva444p10le"),
    "mjpeg.avi": partial(video, codec="mjpeg", pix_fmt="yuvj422p"),
}

UNSLICED = {
    "mpeg4_b.avi": partial(mpeg4, max_b_frames=2),
    "raw.avi": partial(video, codec="rawvideo", pix_fmt="bgr24"),
    "animation.gif": partial(video, codec="gif", pix_fmt="rgb8"),
    "animation.apng": partial(video, codec="apng", pix_fmt="rgb24"),
    "png.mov": partial(video, codec="png", pix_fmt="rgb24"),
    "padded.gif": padded(partial(video, codec="gif", pix_fmt="rgb8")),
    "padded.apng": padded(partial(video, codec="apng", pix_fmt="rgb24")),
    "new_header.flv": new_header,
    "bare.h264": video,
    "clock_restarts.ts": twice,
    "still.jpg": write_image,
    "still.png": partial(write_image, width=1, height=1),
    "still.webp": write_image,
    "still.bmp": partial(write_video, frames=1, codec="bmp", pix_fmt="bgr24", format="image2pipe"),
    "still.tiff": partial(write_video, frames=1, codec="tiff", pix_fmt="rgb24", format="image2pipe"),
    "still.avif": partial(av1, frames=1),
    "deep.png": partial(write_video, frames=1, codec="png", pix_fmt="rgb48be", format="image2pipe"),
}

KINDS = H264_IN_MP4 | OTHER_H264_AND_HEVC | OTHER_SLICED | UNSLICED
