import json
import tarfile

import pytest

from clipfeed import ClipfeedError, VideoError, build_index
from tests.index.common import build, rows, write_tar
from tests.index.seams import open_media


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_members_as_archivers_leave_them(tmp_path, clip, format):
    long = "é" * 90 + "/x"
    members = [
        ("./clip.2.txt", "two"),
        ("./README", "stray"),
        ("./clip.mp4", clip(5)),
        ("./._clip.mp4", b"resource fork"),
        ("./clip.jpg", b"a thumbnail"),
        (f"{long}.MP4", clip(7)),
        ("clip.2.mp4", clip(7)),
        ("clip.3.mp4", clip(5)),
        ("1.video.mp4", clip(5)),
        ("bad.mp4", b"junk"),
        ("1.txt", "first dot"),
        ("orphan.txt", "no video"),
        (f"{long}.json", '{"caption": "long", "n": 1}'),
        ("clip.txt", "one"),
    ]
    index = build(write_tar(tmp_path / "s.tar", members, format=format))
    assert rows(index) == [
        ("s.tar/clip.mp4", "one", 5),
        (f"s.tar/{long}.MP4", "long", 7),
        ("s.tar/clip.2.mp4", "two", 7),
        ("s.tar/clip.3.mp4", "", 5),
        ("s.tar/1.video.mp4", "first dot", 5),
    ]
    assert index[1].n == 1 and [key for key, _ in index.rejected] == ["s.tar/bad.mp4"]
    with open_media(index, 2) as source:
        assert source.read(0, source.size) == clip(7).read_bytes()


@pytest.fixture
def shards(tmp_path, clip):
    return [
        write_tar(tmp_path / f"set/s-00{i}.tar", [("0.mp4", clip(5)), ("0.txt", f"t{i}")]) for i in range(3)
    ]


def test_every_way_to_name_shards(shards):
    folder = shards[0].parent
    listing = [{"url": path.name, "nsamples": 1} for path in shards]
    (folder / "wids.json").write_text(json.dumps({"wids_version": 1, "shardlist": listing}))
    dicts = [{"url": str(path), "nsamples": 1} for path in shards]
    for source in (
        shards,
        dicts,
        folder,
        folder / "*.tar",
        folder / "s-{000..002}.tar",
        folder / "wids.json",
    ):
        assert rows(build_index(source)) == [(f"s-00{i}.tar/0.mp4", f"t{i}", 5) for i in range(3)]


def test_a_missing_or_compressed_shard_among_good_ones(shards, clip):
    write_tar(shards[1], [("0.mp4", clip(5))], "w:gz")
    index = build(shards[0].parent / "s-{000..003}.tar")
    reasons = dict(index.rejected)
    assert len(index) == 2 and "compressed" in reasons["s-001.tar"] and "missing" in reasons["s-003.tar"]


@pytest.mark.parametrize("name", ["s.tar.gz", "s.tgz", "s.tar"])
def test_a_compressed_shard_alone_is_an_error(tmp_path, clip, name):
    with pytest.raises(ClipfeedError, match=rf"{name}.*compressed"):
        build_index(write_tar(tmp_path / name, [("0.mp4", clip(5))], "w:gz"))


def test_a_truncated_shard_keeps_its_whole_samples(tmp_path, clip):
    members = [("0.mp4", clip(5)), ("0.txt", "zero"), ("1.mp4", clip(5)), ("1.txt", "cut here " * 100)]
    path = write_tar(tmp_path / "s.tar", members)
    path.write_bytes(path.read_bytes().partition(b"cut here")[0] + b"cut")
    for _ in range(2):
        index = build(path)
        assert rows(index) == [("s.tar/0.mp4", "zero", 5)]
        assert [(key, "truncated" in why) for key, why in index.rejected] == [
            ("s.tar/1.mp4", True),
            ("s.tar", True),
        ]


def test_a_later_member_replaces_one_of_its_name(tmp_path, clip):
    members = [("0.mp4", clip(5)), ("0.txt", "old"), ("0.mp4", clip(7)), ("0.txt", "new")]
    index = build(write_tar(tmp_path / "s.tar", members))
    assert [(row.text, row.num_frames) for row in index] == [("new", 7)]
    assert "replaced" in index.rejected[0].reason


def test_only_a_changed_shard_is_read_again(shards, clip, opened):
    before = build_index(shards)
    write_tar(shards[1], [("pad", b"x" * 20_000), ("new.mp4", clip(7))])
    assert [row.num_frames for row in build_index(shards)] == [5, 7, 5]
    assert opened[3:] == ["new.mp4"]
    with pytest.raises(VideoError, match="has changed since it was indexed"), open_media(before, 1):
        pass
