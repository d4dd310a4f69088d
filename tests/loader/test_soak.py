"""A short soak for leaks. benchmarks/test_soak.py has the long one."""

import sys

import pytest

from tests.soak import Usage, soak


@pytest.mark.skipif(sys.platform == "win32", reason="counts file descriptors")
def test_nothing_grows_from_epoch_to_epoch(tmp_path):
    usage, failures = soak(tmp_path, files=80, bad_files=4, epochs=35)
    # The workers are reading ahead at every reading, so compare the least of several.
    early, late = (Usage(*map(min, *part)) for part in (usage[5:10], usage[-5:]))
    assert failures == 4
    # 25 epochs and 2,000 clips lie between the two.
    assert late.megabytes - early.megabytes < 2
    assert late.objects - early.objects < 1500  # Python's own caches take about 600
    assert late.threads - early.threads < 10
    assert late.descriptors - early.descriptors < 10
