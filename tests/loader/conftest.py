import shutil
import threading

import pytest

from tests.loader.common import earlier_threads
from tests.media import write_image, write_video


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Twelve videos of three shapes and several lengths, and two images, with captions and scores."""
    folder = tmp_path_factory.mktemp("data")
    names = []
    for i in range(12):
        names.append(f"{i:02}.{'mkv' if i == 5 else 'mp4'}")
        write_video(folder / names[-1], 6 + 3 * i, *[(64, 48), (64, 48), (48, 64)][i % 3], gop=6, seed=i)
    names += [write_image(folder / name).name for name in ("a.png", "b.jpg")]
    rows = "".join(f"{name},about {name},{i / 2}\n" for i, name in enumerate(names))
    (folder / "metadata.csv").write_text("file_name,text,Aesthetic Score\n" + rows)
    return folder


@pytest.fixture
def own_data(data, tmp_path):
    """A copy that a test may damage."""
    return shutil.copytree(data, tmp_path / "data")


@pytest.fixture(autouse=True)
def _note_earlier_threads():
    earlier_threads[:] = threading.enumerate()
