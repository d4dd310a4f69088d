import io
import os
import re
import struct
import threading
import zipfile
import zlib
from functools import partial
from zipfile import ZIP_DEFLATED, ZIP_STORED

import pytest
import torch

from clipfeed import ClipfeedError, VideoError, VideoLoader, build_index
from clipfeed.formats.archives import unread_archive
from clipfeed.formats.zip import list_zip
from clipfeed.storage.opening import open_source
from tests.cache.common import flip
from tests.index.common import build, rows, stored_column, write_tar
from tests.index.forms import OPTIONS, check_clips, count_thumbnails, reasons, write_zip
from tests.index.seams import bytes_set_aside, forbid_decoding_in_python, read_latent
from tests.media import write_image, write_video
from tests.releases.write import y4m
from tests.servers import serve_http

each_method = pytest.mark.parametrize("method", [ZIP_STORED, ZIP_DEFLATED])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    videos = {name: write_video(folder / name, 12, seed=i) for i, name in enumerate(["a.mp4", "b.mkv"])}
    return videos | {"c.png": write_image(folder / "c.png")}


def members_of(files):
    return [x for name, file in files.items() for x in [(f"in/{name}", file), (f"in/{name[0]}.txt", name)]]


def edit_directory(path, field, layout, value):
    """Change the first member's entry."""
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, data.index(b"PK\1\2") + field, value)
    path.write_bytes(data)


@each_method
def test_every_way_to_read_it(tmp_path, files, method):
    path = write_zip(tmp_path / "s.zip", [("in/", ""), *members_of(files)], method)
    index = build_index(tmp_path, verify=True)
    assert [row.key for row in index] == [f"s.zip/in/{name}" for name in files]
    assert set(map(bool, stored_column(index, "packing"))) == {method == ZIP_DEFLATED}
    check_clips(tmp_path / "*.zip", files)
    check_clips(path, files, adapter=True)
    with serve_http(tmp_path) as server:
        check_clips(f"{server.url}/s.zip", files)
        remote = build_index(f"{server.url}/s.zip")
        check_clips(remote, files, frame_cache=tmp_path / ".cache")
        server.reset_counts()
        check_clips(remote, files, frame_cache=tmp_path / ".cache")
        assert not server.requests
    assert count_thumbnails(path, tmp_path / "p.html") == len(files)


@each_method
def test_a_clip_is_a_native_job_of_few_requests(tmp_path, method, monkeypatch):
    video = write_video(tmp_path / "a.mp4", 200, 160, 96, gop=10, options={"crf": "4"})
    write_zip(tmp_path / "s.zip", [("a.mp4", video), ("a.txt", "a")], method)
    forbid_decoding_in_python(monkeypatch)
    check_clips(tmp_path / "s.zip", {"a": video})
    with serve_http(tmp_path) as server:
        index = build_index(f"{server.url}/s.zip")
        server.reset_counts()
        check_clips(index, {"a": video}, num_workers=0)
        assert len(server.requests) == (1 if method else 2)
        assert method or server.bytes_sent < video.stat().st_size / 4
        assert not method or bytes_set_aside(index, 0, 5) == video.stat().st_size


def test_a_remote_directory_takes_few_requests(tmp_path):
    write_zip(tmp_path / "s.zip", [(f"{i:060}.txt", "x") for i in range(3000)])
    with serve_http(tmp_path) as server, open_source(f"{server.url}/s.zip") as source:
        server.reset_counts()
        assert len(list_zip(source)) == 3000 and len(server.requests) == 2


class Pipe(io.BytesIO):
    """What cannot seek gets data descriptors."""

    def seek(self, *_):
        raise OSError


@each_method
@pytest.mark.parametrize("kind", ["descriptors", "zip64", "prepended"])
def test_as_archivers_leave_it(tmp_path, files, method, kind, monkeypatch):
    if kind == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    data = write_zip(Pipe() if kind == "descriptors" else io.BytesIO(), members_of(files), method).getvalue()
    assert {"descriptors": b"PK\7\x08", "zip64": b"PK\6\6"}.get(kind, b"") in data
    (tmp_path / "s.ZIP").write_bytes(b"#!/bin/sh\n" * (kind == "prepended") + data)
    check_clips(tmp_path / "s.ZIP", files)


def test_names(tmp_path, clip):
    stems = ["a\\b", "utf8-XX", "dos-X", "é", "__MACOSX/c"]
    path = write_zip(
        tmp_path / "s.zip", [x for s in stems for x in [(f"{s}.mp4", clip(5)), (f"{s}.txt", "t")]]
    )
    path.write_bytes(path.read_bytes().replace(b"utf8-XX", "utf8-ü".encode()).replace(b"dos-X", b"dos-\x81"))
    assert rows(build_index(path)) == [(f"s.zip/{x}.mp4", "t", 5) for x in ["a/b", "utf8-ü", "dos-ü", "é"]]


def test_deflated_latents(tmp_path):
    torch.save(latent := torch.rand(4, 3, 6, 10), tmp_path / "a.pt")
    index = build_index(write_zip(tmp_path / "s.zip", [("a.pt", tmp_path / "a.pt")], ZIP_DEFLATED))
    assert torch.equal(read_latent(index, 0, 1, 2)["video"][0], latent[:, 1:3])


@pytest.mark.parametrize(
    ("field", "layout", "value", "reason"),
    [
        (8, "<H", 1, "encrypted"),
        (10, "<H", 12, "bzip2"),
        (16, "<I", 7, "CRC-32"),
        (20, "<I", 1 << 20, "not where its directory says"),
        (20, "<I", 50, "CRC-32"),
        (24, "<I", 100, "inflates past the 100 bytes"),
        (24, "<I", (512 << 20) + 1, "past the limit of 512 MiB"),
        (38, "<I", 0o120777 << 16, "symbolic link"),
    ],
)
def test_a_member_that_cannot_be_read(tmp_path, files, field, layout, value, reason):
    path = write_zip(tmp_path / "s.zip", members_of(files), ZIP_DEFLATED)
    edit_directory(path, field, layout, value)
    index = build(path)
    assert len(index) == 2 and reason in reasons(index)["s.zip/in/a.mp4"]


def test_a_member_that_changes(tmp_path, files):
    path = write_zip(tmp_path / "s.zip", members_of(files)[:2], ZIP_DEFLATED)
    index, data = build_index(path), bytearray(path.read_bytes())
    data[stored_column(index, "offset")[0] + 900] ^= 1
    path.write_bytes(data)
    with pytest.raises(VideoError, match=r"s\.zip/in/a\.mp4: it (is damaged|inflates)"):
        list(VideoLoader(index, **OPTIONS, on_error="raise"))


def test_archives_that_cannot_be_listed(tmp_path, files):
    inner = write_zip(io.BytesIO(), members_of(files)).getvalue()
    outer = write_zip(io.BytesIO(), [("inner.zip", inner), ("a.mp4", files["a.mp4"])]).getvalue()
    last_part = inner[:-18] + b"\1\0\1\0" + inner[-14:]
    cases = [b"", inner[:-30], inner[100:], outer[: len(inner) + 100], last_part]
    for i, data in enumerate(cases):
        (tmp_path / f"{i}.zip").write_bytes(data)
        with pytest.raises(ClipfeedError, match="split zip" if data is last_part else "truncated or damaged"):
            build(tmp_path / f"{i}.zip")
    with pytest.raises(ClipfeedError, match="a workbook"):
        build(write_zip(tmp_path / "m.xlsx", [("xl/workbook.xml", "")]))


def test_archives_that_are_passed_over(tmp_path, clip):
    parts = ["a.z01", "a.zip.001", "a.7z.002", "a.tar.gz.aa", "a.tar.part-03", "OpenVid_part102_partaa"]
    assert all("split" in unread_archive(name) for name in parts)
    assert all(
        "unpack" in unread_archive(name) for name in ["a.7z", "a.RAR", "b/a.gz", "a.part1.rar", "a.zip"]
    )
    assert not any(map(unread_archive, ["a.mp4", "a.npz", "a.zip.txt", "a.zip/b", "a.tar.md5", "departed"]))
    members = [("1.mp4", clip(5)), ("1.txt", "one"), ("1.npy.gz", b"x"), ("more.zip", b"x")]
    assert list(reasons(build(write_tar(tmp_path / "s.tar", members)))) == ["s.tar/more.zip"]
    with pytest.raises(ClipfeedError, match=r"no videos.*more\.zip: an archive"):
        build(write_zip(tmp_path / "s.zip", members[3:]))


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_manifests_files_are_found_in_archives(tmp_path, clip, opened, kind):
    write = write_tar if kind == "tar" else partial(write_zip, method=ZIP_DEFLATED)
    write(tmp_path / f"0.{kind}", [("x/a.mp4", clip(5)), ("x/b.mp4", clip(5)), ("d.mp4", clip(5))])
    write(tmp_path / f"1.{kind}", [("top/y/b.mp4", clip(7)), ("e\u0301.mp4", clip(7)), ("z.mp4", clip(5))])
    (tmp_path / f"2.{kind}").write_bytes(b"cut")
    found = {"a.mp4": "x/a.mp4", "x/b.mp4": "x/b.mp4", "y/b.mp4": "top/y/b.mp4", "v/é.mp4": "e\u0301.mp4"}
    refused = {
        "b.mp4": rf"ambiguous: b.mp4 may be .*0.{kind}/x/b.mp4 or .*1.{kind}/top/y/b.mp4",
        "c.mp4": rf"missing: c.mp4 is not in .*0.{kind} or .*could not be listed in full: .*2.{kind}",
        "cats/d.mp4": "ambiguous.*other rows",
        "dogs/d.mp4": "ambiguous.*other rows",
    }
    (tmp_path / "m.csv").write_text("\n".join(["path,text", *(f"{x},x" for x in found | refused)]), "utf-8")
    for _ in range(2):  # the second looks the files up, and opens none
        index = build(tmp_path / "m.csv", root=tmp_path / f"*.{kind}")
        assert dict(zip((row.key for row in index), stored_column(index, "member"), strict=True)) == found
        assert len(set(stored_column(index, "signature"))) == len(opened) == len(found)
        assert list(reasons(index)) == list(refused)
        assert all(re.match(refused[key], reason) for key, reason in index.rejected)
        os.utime(tmp_path / f"2.{kind}", (1, 1))


def test_remote_archives_are_listed_together(tmp_path, files):
    for i, (name, file) in enumerate(files.items()):
        write_zip(tmp_path / f"{i}.zip", [(f"in/{name}", file)], [ZIP_STORED, ZIP_DEFLATED][i % 2])
    (tmp_path / "m.csv").write_text("video,caption\n" + "".join(f"{name},{name}\n" for name in files))
    with serve_http(tmp_path) as server:
        check_clips(build_index(tmp_path / "m.csv", root=f"{server.url}/{{0..2}}.zip"), files)
        everyone, asked = threading.Barrier(3, timeout=30), set()

        def wait_for_the_others(request):
            is_listing = request.headers["Range"] != "bytes=0-0" and request.path not in asked
            if is_listing:
                asked.add(request.path)
                everyone.wait()

        server.intercept = wait_for_the_others
        index = build_index(tmp_path / "m.csv", root=f"{server.url}/{{0..2}}.zip")
        assert len(asked) == 3 and not everyone.broken
        assert stored_column(index, "location") == [f"{server.url}/{i}.zip".encode() for i in range(3)]


def test_a_refresh_sees_a_new_archive_of_the_root(tmp_path, clip):
    (manifest := tmp_path / "m.csv").write_text("path,text\na.mp4,x\nb.mp4,y\n")
    for i, name in enumerate("ab"):
        write_zip(tmp_path / f"{i}.zip", [(f"in/{name}.mp4", clip(5))])
        assert len(build(manifest, root=tmp_path / "*.zip")) == i + 1
    with pytest.raises(ClipfeedError, match=r"missing: .*2\.zip"):
        build(manifest, root=tmp_path / "{0..2}.zip")


def test_embeddings_in_archives_are_not_dropped_silently(tmp_path):
    (tmp_path / "m.csv").write_text("latent,text_fea,text\na.pt,e.pt,x\n")
    index = build(tmp_path / "m.csv", root=write_zip(tmp_path / "s.zip", [("a.pt", b""), ("e.pt", b"")]))
    assert "embeddings are not read from archives" in reasons(index)["a.pt"]


def test_a_folder_and_a_glob_report_the_archives_that_they_skip(lay_out):
    data = lay_out({"a.mp4": 5, "a.txt": "x", "more.7z": b"x", "cut.parquet": b"PAR1"})
    found = reasons(build(data))
    assert "unpack it" in found["more.7z"] and "not a readable Parquet file" in found["cut.parquet"]
    assert "more.7z: an archive" in reasons(build(data / "*"))["more.7z"]


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_no_flipped_bit_changes_or_loses_a_sample_unreported(tmp_path, method, remote):
    members = [x for i in range(3) for x in ((f"{i}.y4m", y4m(i)), (f"{i}.txt", f"a cat, {i}"))]
    good = write_zip(tmp_path / "a.zip", members, method)
    whole, want = good.read_bytes(), {(row.key, row.text) for row in build(good)}
    names = [at + i for x in (b"1.txt", b"1.y4m") for at in (whole.find(x), whole.rfind(x)) for i in range(5)]
    with serve_http(tmp_path) as server:
        for offset in [*names, whole.find(b"1.txt") + 7, whole.find(b"1.txt") - 60]:
            good.write_bytes(whole), flip(good, offset)
            index = build(f"{server.url}/a.zip" if remote else good, index_path=tmp_path / f"{offset}.arrow")
            assert {(row.key, row.text) for row in index} < want and index.rejected and len(want) == 3


def test_a_root_may_name_archives_of_several_kinds(tmp_path, clip):
    write_zip(tmp_path / "0.zip", [("a.mp4", clip(5))])
    write_tar(tmp_path / "1.tar", [("b.mp4", clip(6))])
    (tmp_path / "m.csv").write_text("path,text\na.mp4,x\nb.mp4,y\n")
    assert rows(build(tmp_path / "m.csv", root=tmp_path / "{0.zip,1.tar}")) == [
        ("a.mp4", "x", 5),
        ("b.mp4", "y", 6),
    ]


@pytest.mark.parametrize("is_stale", [False, True])
def test_a_unicode_path_field_names_its_member(tmp_path, is_stale):
    info, name = zipfile.ZipInfo("__.mp4"), "東京.mp4".encode()
    info.extra = struct.pack("<2HBI", 0x7075, 5 + len(name), 1, zlib.crc32(b"__.mp4") ^ is_stale) + name
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(info, write_video(tmp_path / "a.mp4", 3).read_bytes())
    assert [row.key for row in build_index(tmp_path / "a.zip")] == [
        "a.zip/__.mp4" if is_stale else "a.zip/東京.mp4"
    ]
