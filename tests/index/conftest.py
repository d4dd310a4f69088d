import shutil

import pytest

from tests.index.seams import before_probe
from tests.media import write_video


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CLIPFEED_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """`clip(frames)` is the path of a 64x48 video, made once."""
    folder = tmp_path_factory.mktemp("clips")

    def get(frames=5):
        path = folder / f"{frames}.mp4"
        return path if path.exists() else write_video(path, frames=frames)

    return get


@pytest.fixture
def lay_out(tmp_path, clip):
    """Writes files under `data`: a number is a video of that many frames; text and bytes are contents."""

    def write(files, folder="data"):
        for name, content in files.items():
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, int):
                shutil.copyfile(clip(content), path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / folder

    return write


@pytest.fixture
def opened(monkeypatch):
    """The names of the videos that builds open, in order."""
    names = []
    before_probe(monkeypatch, names.append)
    return names
