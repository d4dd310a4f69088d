"""Files that change after they were indexed."""

import os
import shutil

import numpy as np
import pytest

from clipfeed import VideoLoader, build_index
from tests.index.common import write_tar
from tests.loader.common import fresh_clips, loader_of, plain
from tests.media import write_video
from tests.servers import serve_http

pytestmark = pytest.mark.filterwarnings("ignore:a sample was replaced")


def changed(loader):
    trained = {key for key, _ in fresh_clips(loader)}
    assert all("changed since it was indexed" in reason for reason in loader.stats.failures.values())
    assert trained.isdisjoint(loader.stats.failures)
    return sorted(loader.stats.failures)


@pytest.mark.parametrize("options", [{}, {"fps": 25}, {"start": "keyframe"}])
@pytest.mark.parametrize("name", ["04.mp4", "05.mkv"])
def test_a_replaced_video_is_a_bad_sample_even_at_the_same_size(own_data, name, options):
    loader, size = loader_of(own_data, **options), (own_data / name).stat().st_size
    os.truncate(write_video(own_data / name, 7, seed=99), size)
    assert changed(loader) == [name]


def test_a_replaced_latent_of_the_same_shape_is_a_bad_sample(tmp_path):
    for i in range(3):
        np.save(tmp_path / f"{i}.npy", np.full((4, 3, 2, 2), i, "f4"))
    loader = VideoLoader(tmp_path)
    shutil.copyfile(tmp_path / "2.npy", tmp_path / "1.npy")
    assert changed(loader) == ["1.npy"]


@pytest.mark.parametrize("names", [("04.mp4", "03.mp4"), ("03.mp4", "04.mp4", "11.mp4", "10.mp4")])
def test_a_rewritten_shard_gives_bad_samples(data, tmp_path, names):
    for shard in "ab":
        write_tar(tmp_path / f"{shard}.tar", [(name, data / name) for name in ("03.mp4", "04.mp4")])
    loader = loader_of(tmp_path)
    write_tar(tmp_path / "b.tar", [(name, data / name) for name in names])
    assert changed(loader) == ["b.tar/03.mp4", "b.tar/04.mp4"]


def test_a_file_that_was_touched_or_copied_is_the_same(own_data):
    index, want = build_index(own_data), plain(loader_of(own_data))
    os.utime(own_data / "04.mp4", (1, 1))
    shutil.copyfile(own_data / "05.mkv", own_data / "copy").replace(own_data / "05.mkv")
    assert plain(loader_of(index)) == want


def test_noticing_costs_no_request(own_data):
    with serve_http(own_data) as server:
        loader = loader_of([f"{server.url}/0{i}.mp4" for i in (3, 4)], num_workers=0)
        before = len(server.requests)
        assert not changed(loader) and len(server.requests) - before == 2
        write_video(own_data / "04.mp4", 30, seed=99)
        assert changed(loader) == ["04.mp4"]
