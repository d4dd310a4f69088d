"""Builds and steers stand-ins for libcuda and libnvcuvid, which PyAV's own FFmpeg then drives."""

import ctypes
import io
import re
import subprocess
import threading
from pathlib import Path

import av
import numpy as np

_PAINT = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_uint, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint
)
_thread = threading.local()
COUNTS = ("contexts", "decoders", "live_decoders", "pictures", "downloads", "unexpected")
SWITCHES = ("lacks_device", "lacks_memory", "has_av1")


def build(folder):
    """FFmpeg wants every function that it names to exist. Those that we lack count as unexpected."""
    here = Path(__file__).parent
    loaded = set(re.findall(r"/\S*/libav(?:util|codec)\S*", Path("/proc/self/maps").read_text()))
    names = {
        x.decode() for path in loaded for x in re.findall(rb"\0(cu(?:vid)?[A-Z]\w+)", Path(path).read_bytes())
    }
    for library, linked in (("cuda", []), ("nvcuvid", [folder / "libcuda.so.1"])):
        source = (here / f"{library}.cpp").read_text()
        rest = [x for x in names if x.startswith("cuvid") == bool(linked) and f"{x}(" not in source]
        source += "".join(
            f'extern "C" int {name}() {{ return ++driver.unexpected, 801; }}\n' for name in rest
        )
        file = f"lib{library}.so.1"
        flags = [
            "-shared",
            "-fPIC",
            "-fno-gnu-unique",
            f"-I{here}",
            f"-Wl,-soname,{file}",
            "-o",
            folder / file,
        ]
        subprocess.run(
            ["g++", *flags, "-x", "c++", "-", "-x", "none", *linked], input=source.encode(), check=True
        )


class Driver(ctypes.Structure):
    """The stand-in decodes nothing. It looks coded bytes up among the videos that it has been shown."""

    _fields_ = (*((name, ctypes.c_int) for name in COUNTS + SWITCHES), ("paint", _PAINT))

    @classmethod
    def load(cls):
        library = ctypes.CDLL("libcuda.so.1")
        driver = cls.in_dll(library, "driver")
        driver.use_primary_context, driver.known = library.use_primary_context, []
        driver.paint = _PAINT(driver._paint)
        return driver

    def learn(self, source):
        with av.open(io.BytesIO(source) if isinstance(source, bytes) else str(source)) as container:
            packets, frames = [], {}
            for packet in container.demux(video=0):
                packets.append((bytes(packet), packet.pts))
                frames |= {frame.pts: frame for frame in packet.decode()}
        self.known += [(data, _surface_of(frames[pts])) for data, pts in packets if pts in frames]
        return source

    def _paint(self, coded, size, surface, pitch, height):
        last_unit = ctypes.string_at(coded, size).rpartition(b"\0\0\1")[2]
        matches = [at for at, (packet, _) in enumerate(self.known) if last_unit in packet]
        if not matches:
            return 1
        # Pictures that only copy others have the same bytes, so the one that follows the last is meant.
        _thread.at = next((at for at in matches if at > getattr(_thread, "at", -1)), matches[0])
        planes = self.known[_thread.at][1]
        memory = np.ctypeslib.as_array((ctypes.c_uint8 * (3 * height * pitch)).from_address(surface))
        for rows, plane in zip(memory.reshape(3, height, pitch), planes, strict=False):
            rows[: len(plane), : plane.shape[1]] = plane
        return 0


def _surface_of(frame):
    """The rows of bytes of NV12's or P010's two planes."""
    deep = frame.format.components[0].bits > 8
    y, *chroma = (
        np.frombuffer(plane, "<u2" if deep else "u1").reshape(plane.height, -1)[:, : plane.width] << 6 * deep
        for plane in frame.planes
    )
    pairs = np.dstack(chroma or [y]).reshape(len((chroma or [y])[0]), -1)
    return y.view("u1"), pairs.view("u1")
