"""`frame_cache`: the same batches, without decoding."""

import errno
import os
import re
import struct
from itertools import product

import pytest
import torch
import xxhash

from clipfeed import build_index
from tests.cache.common import flip
from tests.loader import seams
from tests.loader.common import loader_of, plain
from tests.media import write_video
from tests.releases.write import y4m
from tests.servers import serve_http
from tests.video.boxes import set_matrix
from tests.video.kinds import joined

RANDOM = {"sizes": [(24, 24), (19, 33)], "random_crop": True, "random_flip": True}


def entries(folder):
    return sorted(folder.glob("frames-v1/*/*.rgb"))


def timelines(folder):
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


def test_a_long_video_is_kept_in_stretches_as_they_are_visited(tmp_path):
    video = write_video(tmp_path / "long.mp4", 2100, 16, 16, gop=100)
    options = {"sizes": [(16, 16)], "frames": 9, "batch_size": 1, "num_workers": 0}
    check(video, tmp_path, 1, **options)
    assert len(entries(tmp_path)) <= 2 and not check(video, tmp_path, 1, **options)
    for _ in range(2):  # a visit makes only as many as a window may touch
        assert check(video, tmp_path, 1, sampling="even", **options)
    assert len(entries(tmp_path)) == 5 and not check(video, tmp_path, 1, sampling="even", **options)
    assert not check(video, tmp_path, 20, **options)


def test_a_stretch_in_which_the_size_changes_is_left_to_the_original(tmp_path, monkeypatch):
    seams.set_stretch_frames(monkeypatch, 16)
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
    first.rename(drafts := tmp_path / "frames-v1/.drafts" / f"{first.name}.partial")
    drafts.with_name("0" * 32 + ".partial").write_bytes(b"of another loader")
    os.truncate(second, second.stat().st_size - 1)
    assert not check(data, tmp_path) and not list(tmp_path.rglob("*.partial"))


def test_a_full_disk_costs_only_time(data, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    with pytest.warns(UserWarning, match="frame cache.*cannot be written"):
        assert check(data, tmp_path)
    assert not entries(tmp_path) and not list(tmp_path.rglob("*.partial"))


def test_a_cached_remote_clip_costs_no_request(data, tmp_path):
    with serve_http(data) as server:
        index = build_index(server.url + "/metadata.csv")
        check(index, tmp_path, 1)
        server.reset_counts()
        assert len(list(loader_of(index, frame_cache=tmp_path))) and not server.requests


def test_the_format_of_an_entry(tmp_path, isa):
    video = write_video(tmp_path / "a.mp4", 3, gop=2)
    (batch,) = loader_of(video, sizes=[(32, 24)], frames=3, frame_cache=tmp_path)
    timeline, (stretch,) = timelines(tmp_path)[0].read_bytes(), entries(tmp_path)
    magic, _, identity, *rest, checksum = struct.unpack(">8sQ32s2I3d2IQ", timeline)
    assert (magic, rest) == (b"cliptim1", [3, 2, 0, 0.04, 0.08, 0, 2])
    assert checksum == xxhash.xxh64_intdigest(timeline[:-8])
    name, stored = f"{stretch.parent.name}/{stretch.name}", b""
    assert re.fullmatch(f"{identity[:2].decode()}/{identity.decode()}-[0-9a-f]{{16}}-0.rgb", name)
    for number, frame in enumerate(batch["video"][0].numpy()):
        sums, seed = (
            frame.reshape(-1, 64).view("<u8").cumsum(0),
            xxhash.xxh64_intdigest(name.encode(), number),
        )
        stored += frame.tobytes() + xxhash.xxh64_digest(sums[-1].tobytes() + sums.sum(0).tobytes(), seed)
    assert stretch.read_bytes() == stored


@pytest.mark.parametrize(
    ("files", "offset"), [*product([timelines], [3, 12, 40, 56, 64, -1]), *product([entries], [0, 3000, -1])]
)
def test_a_damaged_file_is_made_again(tmp_path, files, offset):
    video, options = write_video(tmp_path / "a.mp4", 3, gop=2), {"frames": 3, "columns": ["times"]}
    check(video, tmp_path, 1, **options)
    whole = files(tmp_path)[0].read_bytes()
    flip(files(tmp_path)[0], offset)
    check(video, tmp_path, 1, **options)
    assert files(tmp_path)[0].read_bytes() == whole


def test_an_edit_that_the_index_has_not_seen_is_noticed(tmp_path):
    (video := tmp_path / "a.y4m").write_bytes(y4m(40))
    index = build_index(video)
    check(index, tmp_path, 1, frames=7)
    video.write_bytes(y4m(40)[:-3000] + bytes(3000))
    check(index, tmp_path, 1, frames=7)


def test_a_draft_that_is_truncated_meanwhile_costs_only_time(data, tmp_path, monkeypatch):
    def truncate():
        for draft in tmp_path.rglob("*.partial"):
            os.truncate(draft, 0), drafts.append(draft)

    drafts = []
    seams.before_decoding_an_entry(monkeypatch, truncate)
    assert not check(data, tmp_path, num_workers=0) and drafts


def test_a_url_is_no_place_for_it(data):
    with pytest.raises(ValueError, match="frame_cache must be a local folder"):
        loader_of(data, frame_cache="s3://bucket/cache")
