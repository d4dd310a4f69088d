import shutil

import pytest

from tests.cache.encoders import videos


@pytest.fixture(scope="session")
def _six(tmp_path_factory):
    return videos(tmp_path_factory.mktemp("six"), range(6))


@pytest.fixture
def data(_six, tmp_path):
    """Six videos of twelve frames with a caption each, which the test may change."""
    return shutil.copytree(_six, tmp_path / "data")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"
