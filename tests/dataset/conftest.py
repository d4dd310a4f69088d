import pytest

from tests.dataset.common import write_manifest
from tests.media import write_video


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """`long.mp4` lasts 4 s at 25 fps, and `N.mp4` has 10 + 7 N frames."""
    folder = tmp_path_factory.mktemp("videos")
    write_video(folder / "long.mp4", 100, 32, 32)
    for i in range(6):
        write_video(folder / f"{i}.mp4", 10 + 7 * i, 32, 32, seed=i)
    return folder


@pytest.fixture
def listed(videos, tmp_path):
    """`listed(rows)` writes a manifest beside copies of the videos."""
    for path in videos.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    return lambda rows, name="m.csv": write_manifest(tmp_path / name, rows)
