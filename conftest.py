import gc
import os

import pytest
from hypothesis import settings

from clipfeed._native import cpu

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A forked child that frees a threaded PyAV codec from an earlier test would wait for its threads for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=gc.freeze)


@pytest.fixture(params=cpu.supported_isas(), ids=lambda isa: isa.name)
def isa(request):
    """Runs the test once for each instruction set of this processor."""
    cpu.set_active_isa(request.param)
    yield request.param
    cpu.set_active_isa(cpu.supported_isas()[-1])


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLIPFEED_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, GPU tests without a GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)("needs a CUDA GPU")
