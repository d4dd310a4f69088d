"""These run in a process of their own, which tests/gpu/test_on_stand_ins.py starts."""

import threading

import pytest

from clipfeed.loader import device
from clipfeed.media.decoders import gpu, nvdec, self_check, sessions
from tests.gpu.stand_ins.driver import COUNTS, SWITCHES, Driver
from tests.gpu.stand_ins.torch_cuda import Stream, TorchCuda


@pytest.fixture(scope="session")
def _driver():
    driver = Driver.load()
    driver.learn(self_check.sample())
    return driver, driver.known


@pytest.fixture
def driver(_driver, monkeypatch):
    """As in a new process."""
    driver, known = _driver
    sessions.close_idle()
    self_check._check.cache_clear()
    monkeypatch.setattr(gpu, "_warned", threading.Semaphore())
    device._workers_stream.cache_clear()
    driver.known = list(known)
    for name in {*COUNTS, *SWITCHES} - {"live_decoders"}:
        setattr(driver, name, 0)
    yield driver
    assert not driver.unexpected


@pytest.fixture(autouse=True)
def cuda(driver, monkeypatch):
    cuda = TorchCuda(driver, [Stream(driver, 0), Stream(driver, 1)], [], {})
    cuda.install(monkeypatch)
    monkeypatch.setattr(nvdec, "from_dlpack", cuda.from_dlpack)
    return cuda
