"""Runs check_*.py, each with a cluster of its own in a network of loopback alone."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs unshare")]


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("check", sorted(Path(__file__).parent.glob("check_*.py")), ids=lambda x: x.stem)
def test_on_ray(check):
    from tests.cluster.network import isolated, why_not

    if reason := why_not():
        pytest.skip(f"Ray cannot be kept to loopback: {reason}")
    command = isolated(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", check)
    assert subprocess.run(command).returncode == 0
