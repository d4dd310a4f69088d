"""A stand-in for torch's side of two GPUs. Tensors lie in host memory, and streams only track order."""

import ctypes
import threading
from contextlib import contextmanager

import torch

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Event:
    def __init__(self, after):
        self.after = frozenset(after)


class TorchCuda(threading.local):
    """Like torch's, its current device and stream belong to a thread."""

    index, own_stream = 0, None

    def __init__(self, driver, defaults, allocated, addresses):
        self.driver, self.defaults, self.allocated, self._addresses = driver, defaults, allocated, addresses

    def install(self, patch):
        for name in (
            "current_device",
            "set_device",
            "device",
            "Stream",
            "stream",
            "current_stream",
            "default_stream",
        ):
            patch.setattr(torch.cuda, name, getattr(self, name))
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "device_count", lambda: 2)
        patch.setattr(
            torch.Tensor, "record_stream", lambda tensor, stream: stream.holds.add(tensor.data_ptr())
        )
        patch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: self.index_of(tensor) is not None))
        for name in ("empty", "zeros"):
            patch.setattr(torch, name, self._on_host(getattr(torch, name)))

    def _on_host(self, make):
        def made(*arguments, device=None, **options):
            if device is None or torch.device(device).type != "cuda":
                return make(*arguments, device=device, **options)
            tensor, index = make(*arguments, **options), self.index if device.index is None else device.index
            self.allocated.append(index)
            self._addresses[tensor.data_ptr()] = index, tensor  # kept, so that no other gets its address
            return tensor

        return made

    def index_of(self, tensor):
        return self._addresses.get(tensor.data_ptr(), [None])[0]

    def from_dlpack(self, capsule):
        kind_and_index = (ctypes.c_int32 * 2).from_address(_capsule_pointer(capsule, b"dltensor") + 8)
        assert list(kind_and_index) == [2, self.index], "a picture is not on the current GPU"
        kind_and_index[:] = 1, 0
        return torch.from_dlpack(capsule)

    def current_device(self):
        return self.index

    def set_device(self, index):
        self.index = index

    @contextmanager
    def device(self, index):
        before, self.index = self.index, index
        try:
            yield
        finally:
            self.index = before

    def Stream(self, device):
        return Stream(self.driver, device.index)

    @contextmanager
    def stream(self, stream):
        before, self.own_stream = self.own_stream, stream
        try:
            with self.device(stream.index):
                yield
        finally:
            self.own_stream = before

    def default_stream(self):
        return self.defaults[self.index]

    def current_stream(self, device=None):
        index = self.index if device is None else device.index
        return self.own_stream if self.own_stream and self.own_stream.index == index else self.defaults[index]


class Stream:
    def __init__(self, driver, index):
        self.index = index
        self.query = self.synchronize = driver.use_primary_context
        self.after = set()  # the marks of work that whatever it runs next is sure to follow
        self.holds = set()  # the addresses that the allocator was told of

    def record_event(self):
        return Event(self.after)

    def wait_event(self, event):
        self.after |= event.after

    wait_stream = wait_event
