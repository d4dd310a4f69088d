"""decord's CPU build, behind a C interface that behaves as its CUDA build's source says."""

import ctypes
import weakref
from collections import Counter

import pytest
import torch

from clipfeed import read_clip
from clipfeed._native import decord as native
from clipfeed.errors import DeviceError
from clipfeed.media.decoders import decord, decord_library
from clipfeed.system import addresses_in

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:tests")
_CALL = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3, ctypes.c_int, *[ctypes.c_void_p] * 2)
_LOOK_UP = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_void_p))
_GAVE_UP = [
    b"[12:00:00] video_reader.cc:444: [BytesIO]Unable to handle EOF because it takes too long to retrieve",
    b"[12:00:00] video_reader.cc:743: [BytesIO]You have received more than 0 duplicate frames",
]


class CudaBuild:
    def __init__(self):
        self.real = decord_library.library()._ffi.base._LIB
        self.calls, self.lent, self.outlived, self.failure = Counter(), [], 0, None
        self.names, self._real_address = {}, addresses_in(self.real)
        self._ours = {"DECORDFuncGetGlobal": _LOOK_UP(self.look_up), "DECORDFuncCall": _CALL(self.call)}

    def address_of(self, name):
        return (
            ctypes.cast(self._ours[name], ctypes.c_void_p).value
            if name in self._ours
            else self._real_address(name)
        )

    def look_up(self, name, handle):
        status = self.real.DECORDFuncGetGlobal(name, handle)
        self.names[handle[0]] = name.decode().removeprefix("video_reader._CAPI_VideoReader")
        return status

    def call(self, function, values, *rest):
        self.calls[name := self.names[function]] += 1
        if name == "GetVideoReader":
            device = (ctypes.c_int64 * 3).from_address(values)
            self.on_gpu, device[1:] = device[1] == 2, (1, 0)
        elif name == "Free":
            self.outlived += sum(picture() is not None for picture in self.lent)
        elif name == "NextFrame" and self.on_gpu and (self.failure or self.calls[name] % 3):
            self.real.DECORDAPISetLastError(self.failure or _GAVE_UP[self.calls[name] % 2])
            return -1
        return _CALL(self._real_address("DECORDFuncCall"))(function, values, *rest)

    def from_dlpack(self, capsule):
        picture = torch.from_dlpack(capsule)
        self.lent.append(weakref.ref(picture))
        return picture


@pytest.fixture
def build(monkeypatch):
    decord_library.functions()
    build = CudaBuild()
    library = native.Library(build.address_of)
    monkeypatch.setattr(decord_library, "has_cuda", lambda: True)
    monkeypatch.setattr(decord, "functions", lambda: library)
    monkeypatch.setattr(decord, "from_dlpack", build.from_dlpack)
    return build


def same_as_the_cpu(path, frames, **options):
    return torch.equal(
        read_clip(path, frames, device="cuda", **options), read_clip(path, frames, decoder="pyav")
    )


@pytest.mark.parametrize("decoder", ["auto", "decord"])
def test_it_is_waited_for_and_no_picture_outlives_its_reader(build, driver, made, decoder):
    assert same_as_the_cpu(made("plain.mp4"), [9, 10, 30, 39], decoder=decoder)
    assert len(build.lent) == 6 + 4 and not build.outlived  # six are the self-check's
    assert not build.calls["SeekAccurate"] and not driver.decoders


@pytest.mark.parametrize("name", ["bt709.mp4", "bt601_full.mp4"])
def test_it_gets_only_what_it_converts_rightly(build, driver, made, name):
    assert same_as_the_cpu(driver.learn(made(name)), [9])
    assert driver.decoders
    with pytest.warns(UserWarning, match="only 8-bit BT.601"):
        assert same_as_the_cpu(made(name), [9], decoder="decord")
    assert not build.lent


def test_its_failure_is_not_taken_for_damage(build, driver, made):
    path = driver.learn(made("plain.mp4"))
    assert same_as_the_cpu(path, [0])
    build.failure = b"[12:00:00] cuda_decoder_impl.cc:150: Video is too small in at least one dimension."
    assert same_as_the_cpu(path, [9]) and driver.decoders
    with pytest.raises(DeviceError, match="the device lacks"):
        read_clip(path, [9], device="cuda", decoder="decord")
