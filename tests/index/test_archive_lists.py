"""What is found in a folder is found in an archive."""

import json
import struct
import zipfile
import zlib

import inflate64
import pytest

from clipfeed import ClipfeedError, Dataset, VideoLoader
from clipfeed.errors import VideoError
from clipfeed.formats.inflate import inflate
from clipfeed.storage.source import MemorySource
from tests.index.common import build, rows, write_tar

VIDEOS = {"set/videos/a.mp4": 5, "set/videos/b.mp4": 6}
LISTS = [
    {"set/metadata.csv": "Clips\n\nPath;Text;score\nvideos\\b.mp4;two;n/a\nVideos/A.MP4;one;3\nc.mp4;x;1\n"},
    {"set/metadata.jsonl": '{"video_file_name": "videos/a.mp4", "text": ["one", "uno"]}\n'},
    {"set/metadata.json": json.dumps({"a": {"caption": "one"}, "b": {"caption": "two"}})},
    {"set/captions.json": json.dumps({"a": ["one", "uno"], "B.mp4": "two"})},
    {"set/videos.txt": "videos/a.mp4\nvideos/b.mp4\n", "set/prompt.txt": "one\ntwo\n"},
    {"set/videos/A.txt": "one", "set/c.jxl": "?", "set/videos/b.rmvb": "?"},
]


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in members:
            archive.write(file, name)
    return path


def packed(write, data, name):
    files = sorted(x for x in data.rglob("*") if x.is_file())
    return write(data.parent / name, [(x.relative_to(data).as_posix(), x) for x in files])


def deflate64(data):
    deflater = inflate64.Deflater()
    return deflater.deflate(data) + deflater.flush()


def explorer_zip(path, members):
    """As Windows writes a large one: in Deflate64, with names in its code page."""
    body = directory = b""
    for name, data in members.items():
        stored = deflate64(data)
        fields = struct.pack(
            "<5H3I2H", 21, 0, 9, 0, 33, zlib.crc32(data), len(stored), len(data), len(name), 0
        )
        directory += b"PK\1\2\x15\0" + fields + struct.pack("<3H2I", 0, 0, 0, 0, len(body)) + name
        body += b"PK\3\4" + fields + name + stored
    end = struct.pack("<4H2IH", 0, 0, len(members), len(members), len(directory), len(body), 0)
    path.write_bytes(body + directory + b"PK\5\6" + end)
    return path


@pytest.mark.parametrize("lists", LISTS)
@pytest.mark.parametrize(("write", "name"), [(write_tar, "s.tar"), (write_zip, "s.zip")])
def test_an_archive_gives_what_its_folder_does(lay_out, lists, write, name):
    def seen(index):
        cells = [(row.text, row.num_frames, [row[x] for x in sorted(index.columns)]) for row in index]
        return cells, sorted(key.removeprefix(f"{name}/") for key, _ in index.rejected)

    data = lay_out(VIDEOS | lists)
    assert "one" in [row.text for row in build(data)]
    assert seen(build(packed(write, data, name))) == seen(build(data))


def test_a_column_of_paths_starts_at_its_metadata_file(lay_out):
    listed = "file_name,control_file_name,text\nvideos/a.mp4,edges/a.mp4,one\n"
    data = lay_out({"set/videos/a.mp4": 5, "set/edges/a.mp4": 5, "set/metadata.csv": listed})
    clips = Dataset(packed(write_tar, data, "s.tar"), streams={"control": "control"})
    assert len(clips) == 1 and not clips.left_out


def test_a_list_of_other_things_costs_no_sample_until_its_column_is_given(lay_out):
    data = lay_out({"a.mp4": 5, "a.txt": "own", "metadata.csv": "clip,text\na.mp4,listed\n"})
    index = build(archive := packed(write_zip, data, "s.zip"))
    assert rows(index) == [("s.zip/a.mp4", "own", 5)] and "path_column" in index.rejected[0].reason
    assert rows(build(archive, path_column="clip")) == [("s.zip/a.mp4", "listed", 5)]


def test_an_ambiguous_list_is_refused(lay_out):
    data = lay_out({"a.mp4": 5, "metadata.csv": 'path,text\na.mp4,"open\n'})
    with pytest.raises(ClipfeedError, match=r"s\.zip/metadata\.csv, line 2"):
        build(packed(write_zip, data, "s.zip"))


def test_unread_media_is_rejected_unless_it_is_part_of_a_sample(lay_out):
    data = lay_out({"1.mp4": 5, "1.txt": "one", "1.depth.exr": "?", "1.jxl": "?", "2.CR2": "?"})
    index = build(packed(write_tar, data, "s.tar"))
    assert rows(index) == [("s.tar/1.mp4", "one", 5)] and [x.key for x in index.rejected] == ["s.tar/2.CR2"]
    for source in (data, data / "*"):
        assert [x.key for x in build(source).rejected] == ["1.depth.exr", "1.jxl", "2.CR2"]
    assert ".jxl files are not read" in build(data / "1.jxl").rejected[0].reason


@pytest.mark.parametrize(("encoding", "stem"), [("cp932", "表紙"), ("gbk", "一"), ("cp866", "кот")])
def test_deflate64_and_the_code_page_of_names(tmp_path, clip, encoding, stem):
    members = {f"{stem}.mp4": clip().read_bytes(), f"{stem}.txt": stem.encode(encoding)}
    archive = explorer_zip(tmp_path / "s.zip", {name.encode(encoding): x for name, x in members.items()})
    index = build(archive, encoding=encoding)
    assert rows(index) == [(f"s.zip/{stem}.mp4", stem, 5)]
    assert len(build([{"path": f"{stem}.mp4", "text": "x"}], root=archive, encoding=encoding)) == 1
    ours, plain = (next(iter(VideoLoader(x, sizes=[(64, 48)], frames=5))) for x in (index, clip()))
    assert ours["video"].equal(plain["video"])


@pytest.mark.parametrize(
    ("stored", "size", "reason"),
    [
        (deflate64(bytes(1 << 20)), 10, "inflates past"),
        (deflate64(b"abc"), 1 << 30, "past the limit"),
        (deflate64(b"abc"), 3, "CRC-32"),
        (b"\xff" * 99, 3, "does not inflate"),
    ],
    ids=["false size", "large", "changed", "damaged"],
)
def test_deflate64_is_bounded_and_checked(stored, size, reason):
    with pytest.raises(VideoError, match=reason):
        inflate(MemorySource(stored), "deflate64", size, 0)
