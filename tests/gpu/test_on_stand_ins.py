"""Runs stand_ins/check_*.py in a process where NVIDIA's libraries are ours."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gpu.stand_ins.driver import build


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are Linux libraries")
def test_the_gpu_path_on_stand_ins(tmp_path):
    build(tmp_path)
    checks = sorted(Path(__file__).parent.glob("stand_ins/check_*.py"))
    search = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
    environment = os.environ | {"LD_LIBRARY_PATH": search, "STAND_INS": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *checks], env=environment
    )
    assert run.returncode == 0
