"""Input past a limit is refused before anything is allocated for it, here with little memory to spare."""

import json
import re
import struct
import subprocess
import sys
import zlib

import pytest

from tests.media import write_video
from tests.video.boxes import box, rewrite, set_edits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")

READ_UNDER_A_CAP = """
import json, resource, sys
from pathlib import Path
from clipfeed import read_clip

read_clip(sys.argv[1], [0])  # loads the libraries
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (128 << 20),) * 2)
outcomes = {}
for path in Path(sys.argv[2]).iterdir():
    try:
        read_clip(path, [0] * 10**6 if path.stem == "clip_bytes" else [0], width=1024, height=1024)
    except Exception as error:
        outcomes[path.name] = f"{type(error).__name__}: {error}"
print(json.dumps(outcomes))
"""


def put(data, marker, skip, new):
    at = data.index(marker) + len(marker) + skip
    return data[:at] + new + data[at + len(new) :]


def golomb(number):
    return f"{number + 1:b}".zfill(2 * (number + 1).bit_length() - 1)


def huge_sequence(data, side):
    """Replaces the first parameter set's start by a baseline one for square frames, and nothing moves."""
    bits = "11" + golomb(2) + golomb(1) + "0" + 2 * golomb(side // 16 - 1) + "11001"
    fields = int(bits.ljust(80, "1"), 2).to_bytes(10, "big")
    return put(data, b"\x67\x64\0", -2, b"\x42\0\x1e" + fields)


def huge_png(data, side):
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def tiff_side(data, tag, side):
    return put(data, struct.pack("<HHI", tag, 4, 1), 0, struct.pack("<I", side))


def sizes(new):
    return lambda data: rewrite(data, b"stsz", lambda body: body[:4] + new + body[4 + len(new) :])


SIDE = 16000  # allowed for one side, but not for both
PIXELS = "past the limit of .*134217728 pixels"
# Each file's name, the kind that it is made from, the change, and the refusal.
CASES = {
    "side.mp4": ("plain.mp4", lambda d: put(d, b"avc1\0\0", 22, b"\x80\x01\0\2"), "32769x2, past the limit"),
    "pixels.mp4": ("plain.mp4", lambda d: put(d, b"avc1\0\0", 22, struct.pack(">HH", SIDE, SIDE)), PIXELS),
    "sequence.mp4": ("plain.mp4", lambda d: huge_sequence(d, SIDE), PIXELS),
    "sequence.mkv": ("h264.mkv", lambda d: huge_sequence(d, SIDE), PIXELS),
    "sequence.h264": ("bare.h264", lambda d: huge_sequence(d[: len(d) // 4], SIDE), PIXELS),
    "pixels.avi": ("raw.avi", lambda d: put(d, b"strf", 8, struct.pack("<II", SIDE, SIDE)), PIXELS),
    "pixels.png": ("deep.png", lambda d: huge_png(d, SIDE), PIXELS),
    "largest.png": ("deep.png", lambda d: huge_png(d, 2**31 - 1), PIXELS),
    "pixels.apng": (
        "animation.apng",
        lambda d: huge_png(d, SIDE).replace(struct.pack(">II", 64, 48), struct.pack(">II", SIDE, SIDE)),
        PIXELS,
    ),
    "pixels.jpg": ("still.jpg", lambda d: put(d, b"\xff\xc0", 3, struct.pack(">HH", SIDE, SIDE)), PIXELS),
    "pixels.webp": (
        "still.webp",
        lambda d: put(d, b"\x9d\x01\x2a", 0, struct.pack("<HH", SIDE, SIDE)),
        PIXELS,
    ),
    "pixels.bmp": ("still.bmp", lambda d: put(d, b"BM", 16, struct.pack("<II", SIDE, SIDE)), PIXELS),
    "pixels.tiff": ("still.tiff", lambda d: tiff_side(tiff_side(d, 256, SIDE), 257, SIDE), PIXELS),
    "pixels.gif": ("animation.gif", lambda d: put(d, b"GIF89a", 0, struct.pack("<HH", SIDE, SIDE)), PIXELS),
    "frames.mp4": ("plain.mp4", sizes(struct.pack(">II", 1, 2**24 + 1)), "past the limit of 16777216"),
    "frames_for_its_size.mp4": ("plain.mp4", sizes(struct.pack(">II", 1, 2**24)), "more than the file has"),
    "fragment_frames.mp4": (
        "fragments.mp4",
        lambda d: put(d, b"trun", 0, struct.pack(">II", 0, 2**32 - 1)),
        "past the limit of 16777216",
    ),
    "timestamp.mp4": ("fragments.mp4", lambda d: put(d, b"tfdt", 4, b"\x7f"), "impossible time"),
    "index_bytes.mp4": (
        "plain.mp4",
        lambda d: put(d, b"moov", -8, struct.pack(">I", 2**30 + 1)),
        "index is past the limit of 1073741824 bytes",
    ),
    "packet_bytes.mp4": (
        "plain.mp4",
        sizes(struct.pack(">III", 0, 40, 2**29 + 1)),
        "packet 0 is past the limit of 536870912 bytes",
    ),
    "boxes.mp4": ("plain.mp4", lambda d: box(b"free", b"") * 5000 + d, "limit of 4096 boxes"),
    "clip_bytes.mp4": ("plain.mp4", lambda d: d, "past the limit of 16 GiB"),
}


@pytest.fixture(scope="module")
def outcomes(made, tmp_path_factory):
    folder = tmp_path_factory.mktemp("past_limits")
    for name, (kind, change, _) in CASES.items():
        with (folder / name).open("wb") as file:
            file.write(change(made(kind).read_bytes()))
            if name in ("index_bytes.mp4", "packet_bytes.mp4"):
                file.truncate(2**31)  # a hole, so that the claimed bytes do exist
    set_edits(write_video(folder / "edits.mp4"), *[(0, 30)] * 100_000)
    command = [sys.executable, "-c", READ_UNDER_A_CAP, made("plain.mp4"), folder]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", [*CASES, "edits.mp4"])
def test_past_a_limit_is_refused_under_a_cap_on_memory(outcomes, name):
    cause = CASES[name][2] if name in CASES else "repeats the video past the limit"
    assert re.match(f"(Video|ImpossibleClip)Error: .*{name}: .*{cause}", outcomes[name]), outcomes[name]
