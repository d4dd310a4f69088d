"""Media whose true colours, fields or depth are known."""

import struct
from fractions import Fraction

import av
import numpy as np

STRIPES = np.array([[255, 255, 255], [200, 30, 30], [32, 192, 64], [224, 172, 140]])
#: The columns are the primaries in CIE XYZ, under D65.
BT709 = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
BT2020 = np.array([[0.6370, 0.1446, 0.1689], [0.2627, 0.6780, 0.0593], [0, 0.0281, 1.0610]])
P3 = np.array([[0.4866, 0.2657, 0.1982], [0.2290, 0.6917, 0.0793], [0, 0.0451, 1.0439]])


def striped(colours, width=64, height=48):
    return np.ascontiguousarray(
        np.broadcast_to(np.repeat(colours, width // 4, 0), (height, width, colours.shape[1]))
    )


def stripes_of(clip):
    return clip[0, :, clip.shape[2] // 2, clip.shape[3] // 8 :: clip.shape[3] // 4].T.numpy().astype(int)


def in_gamut(light, gamut):
    return (light @ (np.linalg.inv(gamut) @ BT709).T).clip(0)


def pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(nits):
    scene = nits / 1000 * (nits @ BT2020[1] / 1000)[:, None] ** (1 / 1.2 - 1)
    return np.where(
        scene < 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log(abs(12 * scene - 0.28466892)) + 0.55991073
    )


def write_planes(path, frames, pix_fmt, codec="ffv1", options=None, **tags):
    """Each frame is a list of planes, which are stored as they are."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options=options or {})
        (stream.height, stream.width), stream.pix_fmt = frames[0][0].shape[:2], pix_fmt
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for number, planes in enumerate(frames):
            frame = av.VideoFrame(stream.width, stream.height, pix_fmt)
            for plane, samples in zip(frame.planes, planes, strict=True):
                rows = np.ascontiguousarray(samples).reshape(len(samples), -1).view("u1")
                plane.update(np.pad(rows, ((0, 0), (0, plane.line_size - rows.shape[1]))))
            frame.pts, frame.time_base = number, Fraction(1, 25)
            for name, value in tags.items():
                setattr(frame, name, value)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def yuv420(levels, bits, red=0.2627, blue=0.0593):
    """From RGB between 0 and 1, in limited range."""
    luma = levels @ [red, 1 - red - blue, blue]
    chroma = [(levels[::2, ::2, i] - luma[::2, ::2]) / (2 - 2 * k) for i, k in ((2, blue), (0, red))]
    planes = [16 + 219 * luma, *(128 + 224 * x for x in chroma)]
    return [(plane * 2 ** (bits - 8)).round().astype("<u2" if bits > 8 else "u1") for plane in planes]


def colour_profile(gamut, gamma=2.2):
    """An ICC profile of three primaries and one curve."""
    to_d50 = np.array([[1.0478, 0.0229, -0.0501], [0.0295, 0.9905, -0.0170], [-0.0092, 0.0150, 0.7521]])

    def fixed(numbers):
        return b"".join(struct.pack(">i", round(x * 65536)) for x in numbers)

    white, curve = fixed([0.9642, 1, 0.8249]), b"curv" + struct.pack(">IIH2x", 0, 1, round(256 * gamma))
    tags = {b"wtpt": b"XYZ \0\0\0\0" + white}
    for letter, primary in zip((b"r", b"g", b"b"), (to_d50 @ gamut).T, strict=True):
        tags |= {letter + b"XYZ": b"XYZ \0\0\0\0" + fixed(primary), letter + b"TRC": curve}
    table, at = struct.pack(">I", len(tags)), 132 + 12 * len(tags)
    for name, body in tags.items():
        table, at = table + name + struct.pack(">II", at, len(body)), at + len(body)
    head = struct.pack(">I4xI", at, 0x02100000) + b"mntrRGB XYZ " + bytes(12) + b"acsp" + bytes(28) + white
    return head.ljust(128, b"\0") + table + b"".join(tags.values())


def write_heic(path, tiles, columns):
    """A grid of 64 by 64 pictures, each an RGB array, as phones store a photo."""
    from tests.video.boxes import box

    def full(kind, body, version=0):
        return box(kind, struct.pack(">B3x", version) + body)

    items = []
    for tile in tiles:
        planes = yuv420(tile / 255, 8, 0.299, 0.114)
        coded = write_planes(
            path.with_suffix(".mp4"),
            [planes],
            "yuv420p",
            "libx265",
            {"x265-params": "log-level=none:info=0:qp=4:bframes=0:pools=none"},
            colorspace=6,
        )
        with av.open(str(coded)) as container:
            setup = container.streams.video[0].codec_context.extradata
            items.append(bytes(next(container.demux())))
        coded.unlink()
    rows, count = len(tiles) // columns, len(tiles)
    items.append(struct.pack(">4B2H", 0, 0, rows - 1, columns - 1, 64 * columns, 64 * rows))
    kinds = [
        full(b"infe", struct.pack(">HH", i + 1, 0) + (b"hvc1" if i < count else b"grid") + b"\0", 2)
        for i in range(count + 1)
    ]
    sizes = [full(b"ispe", struct.pack(">II", *size)) for size in ((64, 64), (64 * columns, 64 * rows))]
    links = b"".join(struct.pack(">H3B", i + 1, 2, 0x81, 2) for i in range(count)) + struct.pack(
        ">H2B", count + 1, 1, 3
    )

    def header(start):
        places = b""
        for i, item in enumerate(items):
            places, start = places + struct.pack(">3H2I", i + 1, 0, 1, start, len(item)), start + len(item)
        parts = [
            full(b"hdlr", bytes(4) + b"pict" + bytes(13)),
            full(b"pitm", struct.pack(">H", count + 1)),
            full(b"iloc", struct.pack(">BBH", 0x44, 0, count + 1) + places),
            full(b"iinf", struct.pack(">H", count + 1) + b"".join(kinds)),
            full(
                b"iref", box(b"dimg", struct.pack(f">{count + 2}H", count + 1, count, *range(1, count + 1)))
            ),
            box(
                b"iprp",
                box(b"ipco", box(b"hvcC", setup) + b"".join(sizes))
                + full(b"ipma", struct.pack(">I", count + 1) + links),
            ),
        ]
        return box(b"ftyp", b"heic\0\0\0\0mif1heic") + full(b"meta", b"".join(parts))

    path.write_bytes(header(len(header(0)) + 8) + box(b"mdat", b"".join(items)))
    return path


def srgb_light(levels):
    return np.where(levels > 10, ((levels / 255 + 0.055) / 1.055) ** 2.4, levels / 255 / 12.92)
