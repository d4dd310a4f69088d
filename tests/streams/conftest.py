import shutil

import pytest

from tests.media import write_image, write_video
from tests.sounds import write_sound


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """Three videos with sound and one without. Each has a copy, a faster control, a mask and an image."""
    folder = tmp_path_factory.mktemp("paired")
    for i, name in enumerate(["0.mp4", "1.mp4", "2.mkv", "3.mp4"]):
        if i < 3:
            write_sound(folder / name, "flac" if i == 2 else "aac", 16000, "mono", 2, delay=0.2 * i)
        else:
            write_video(folder / name, 50)
        shutil.copyfile(folder / name, folder / f"{i}.copy{name[1:]}")
        write_video(folder / f"{i}.fast.mp4", 120, 96, 96, fps=60, seed=i)
        write_video(folder / f"{i}.mask.mkv", 20, 48, 48, fps=10, seed=i, codec="ffv1", pix_fmt="gray")
        write_image(folder / f"{i}.look.png", seed=i)
        (folder / f"{i}.txt").write_text(f"clip {i}")
    return folder


@pytest.fixture
def data(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "data")
