"""`frame_cache`: the same batches, without decoding."""

import errno
import os
import struct

import pytest
import torch

from clipfeed import build_index
from clipfeed.streams import frame_cache
from tests.loader.common import loader_of, plain
from tests.media import write_video
from tests.servers import serve_http
from tests.video.boxes import set_matrix
from tests.video.kinds import joined

RANDOM = {"sizes": [(24, 24), (19, 33)], "random_crop": True, "random_flip": True}


def entries(folder):
    return [path for path in folder.glob("frames-v1/*") if len(path.name) == 32]


def check(source, cache, epochs=2, **options):
    """Returns the decoders that the last epoch used."""
    limit = {name: options.pop(name) for name in ["frame_cache_bytes"] if name in options}
    for epoch in range(epochs):
        cached, usual = loader_of(source, frame_cache=cache, **limit, **options), loader_of(source, **options)
        cached.set_epoch(epoch), usual.set_epoch(epoch)
        assert plain(cached) == plain(usual)
    return cached.stats.decoders


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fps": 10, "dtype": torch.bfloat16, "layout": "CTHW", "num_workers": 0},
        {"start": "keyframe", "fit": "stretch", "clips_per_video": 2, "dtype": torch.float32},
    ],
)
def test_from_the_second_visit_a_clip_is_the_same_but_a_copy(own_data, tmp_path, options):
    set_matrix(own_data / "03.mp4", 0, 1, -1, 0), set_matrix(own_data / "04.mp4", -1, 0, 0, 1)
    assert not check(own_data, tmp_path, 3, **RANDOM, **options) and len(entries(tmp_path)) == 14


def test_a_full_cache_keeps_what_it_has(data, tmp_path):
    with pytest.warns(UserWarning, match="has reached frame_cache_bytes"):
        check(data, tmp_path, frame_cache_bytes=100_000)
        kept = {path: path.stat().st_mtime_ns for path in entries(tmp_path)}
        assert check(data, tmp_path, frame_cache_bytes=100_000)
    assert kept and kept.items() <= {path: path.stat().st_mtime_ns for path in entries(tmp_path)}.items()
    assert sum(path.stat().st_size for path in entries(tmp_path)) <= 100_000


def test_long_videos_and_those_that_change_size_are_skipped(data, tmp_path, monkeypatch):
    monkeypatch.setattr(frame_cache, "_FRAMES_ALWAYS_WORTH", 20)
    sources = [data / "03.mp4", data / "11.mp4"]
    assert check(sources, tmp_path, frames=1) and len(entries(tmp_path)) == 1
    assert check(joined(tmp_path / "a.mp4", width=160, height=96), tmp_path, frames=40, **RANDOM)
    assert len(entries(tmp_path)) == 1


@pytest.mark.filterwarnings("ignore:a sample was replaced")
def test_a_changed_file_is_noticed_and_then_takes_its_entrys_place(own_data, tmp_path):
    index = build_index(own_data)
    check(index, tmp_path, 1)
    write_video(own_data / "04.mp4", 18, seed=99)
    check(index, tmp_path, 1)
    assert not check(own_data, tmp_path) and len(entries(tmp_path)) == 14


def test_what_a_kill_or_damage_leaves_is_never_used(data, tmp_path):
    check(data, tmp_path, 1)
    first, second, *_ = entries(tmp_path)
    first.rename(first.with_suffix(".partial"))
    first.with_name("0" * 32 + ".partial").write_bytes(b"of another loader")
    os.truncate(second, second.stat().st_size - 1)
    # With threads, one may be clearing a draft away just as another wants it, which then takes an epoch more.
    assert not check(data, tmp_path, num_workers=0) and not list(tmp_path.rglob("*.partial"))


def test_a_full_disk_costs_only_time(data, tmp_path, monkeypatch):
    def full(file, size):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(frame_cache, "reserve", full)
    with pytest.warns(UserWarning, match="frame cache.*cannot be written"):
        assert check(data, tmp_path)
    assert not entries(tmp_path) and not list(tmp_path.rglob("*.partial"))


def test_a_cached_remote_clip_costs_no_request(data, tmp_path):
    with serve_http(data) as server:
        index = build_index(server.url + "/metadata.csv")
        check(index, tmp_path, 1)
        server.reset_counts()
        assert len(list(loader_of(index, frame_cache=tmp_path))) and not server.requests


def test_the_format_of_an_entry(tmp_path):
    video = write_video(tmp_path / "a.mp4", 3, gop=2)
    (batch,) = loader_of(video, sizes=[(32, 24)], frames=3, frame_cache=tmp_path)
    stored = entries(tmp_path)[0].read_bytes()
    magic, _, *rest = struct.unpack_from(">8sQ4I3d2I", stored)
    assert (magic, rest) == (b"clipfrm1", [32, 24, 3, 2, 0, 0.04, 0.08, 0, 2])
    assert stored[64:] == batch["video"].numpy().tobytes()


def test_a_url_is_no_place_for_it(data):
    with pytest.raises(ValueError, match="frame_cache must be a local folder"):
        loader_of(data, frame_cache="s3://bucket/cache")
