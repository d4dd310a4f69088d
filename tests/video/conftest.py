from functools import cache

import pytest

from tests.video.kinds import KINDS


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """`made(name)` is the path of that kind of file. Tests leave it unchanged."""
    return cache(lambda name: KINDS[name](tmp_path_factory.mktemp("media") / name))
