import bz2
import gzip
import io
import lzma
import pickle
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipfeed import ClipfeedError
from clipfeed.formats.tar import TruncatedTar, list_members
from clipfeed.storage.source import ByteSource
from tests.servers import serve_http

FORMATS = [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]
FILES = {"./a.mp4": b"v" * 700, "é/" + "d" * 120 + "/a.2.txt": b"text", "empty": b"", "block": b"b" * 512}


def entry(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def pack(files=FILES, format=tarfile.PAX_FORMAT, more=(), **options):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=format, **options) as tar:
        for name, data in files.items():
            tar.addfile(entry(name, size=len(data)), io.BytesIO(data))
        for info in more:
            tar.addfile(info)
    return packed.getvalue()


def unpack(packed, members=None):
    members = list_members(packed) if members is None else members
    return {name: packed[offset : offset + size] for name, offset, size in members}


def patched(header, offset, data, signed=False):
    block = bytearray(header)
    block[offset : offset + len(data)] = data
    block[148:156] = b" " * 8
    block[148:156] = b"%06o\0 " % sum(memoryview(block[:512]).cast("b" if signed else "B"))
    return bytes(block)


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_its_files(format):
    others = [entry("folder", type=tarfile.DIRTYPE), entry("link", type=tarfile.SYMTYPE, linkname="empty")]
    assert list(unpack(pack(format=format, more=others)).items()) == list(FILES.items())


@pytest.mark.parametrize("format", FORMATS[1:])
def test_long_names_and_hard_links(format):
    name = "n" * 300
    links = [
        entry(new, type=tarfile.LNKTYPE, linkname=old) for new, old in (("l" * 200, name), ("z", "l" * 200))
    ]
    packed = pack({name: b"data", "next": b"x"}, format, links, pax_headers={"comment": "global"})
    assert unpack(packed) == {name: b"data", "next": b"x", "l" * 200: b"data", "z": b"data"}


@pytest.mark.parametrize("format", FORMATS[1:])
def test_a_member_of_more_than_8_gib(format):
    size = 9 << 30
    head, tail = entry("big", size=size).tobuf(format), pack({"after": b"x"})

    class Huge(ByteSource):
        name, size = "huge", len(head) + (9 << 30) + len(tail)

        def _read(self, offset, count):
            return head.ljust(count, b"v") if offset == 0 else tail[offset - len(head) - size :][:count]

    assert list_members(Huge()) == [("big", len(head), size), ("after", len(head) + size + 512, 1)]


def test_old_writers_and_foreign_names():
    packed = pack({"café": b"x"}, tarfile.GNU_FORMAT, encoding="latin-1")
    assert unpack(patched(packed, 124, b"         1 \0", signed=True)) == {"caf\\xe9": b"x"}


def test_joined_archives_lose_nothing():
    assert unpack(pack({"a": b"1"}) + pack({"b": b"2"})) == {"a": b"1", "b": b"2"}
    assert list_members(pack({})) == []


@pytest.mark.parametrize("format", FORMATS)
def test_every_cut_is_reported_with_the_whole_members(format):
    packed = pack(format=format)
    members = list_members(packed)
    for cut in [0, *range(512, members[-1].offset + 1024, 64)]:
        with pytest.raises(TruncatedTar) as caught:
            list_members(packed[:cut])
        whole = [member for member in members if member.offset + member.size <= cut]
        assert pickle.loads(pickle.dumps(caught.value)).members == whole


@pytest.mark.parametrize("trailer", [b"\n", b"signature" * 100, bytes(700) + b"x" * 1348])
def test_bytes_after_the_end_marker_are_no_part_of_the_archive(trailer):
    assert unpack(pack() + trailer) == FILES
    with pytest.raises(ClipfeedError, match="bad header"):  # but members are not passed over
        list_members(pack() + trailer.ljust(2048, b"x") + pack())


def test_a_download_that_left_zeros_is_truncated():
    with pytest.raises(TruncatedTar, match="truncated after a"):
        list_members(pack({"a": b"1"}) + bytes(17 << 20))


PLAIN = pack({"a": b"1", "b": b"2" * 2000}, tarfile.GNU_FORMAT)
BAD = {
    "compressed with gzip.*in place": gzip.compress(PLAIN),
    "compressed with bzip2": bz2.compress(PLAIN),
    "compressed with xz": lzma.compress(PLAIN),
    "not a tar": b"<html>Not found</html>" * 50,
    "bad header at byte 1024": PLAIN[:1024] + b"c" + PLAIN[1025:],
    "bad header at byte 2048": PLAIN[:1024] + bytes(1024) + PLAIN[2048:],
    "bad header": PLAIN[:1024] + patched(PLAIN[1024:], 124, b"\xff" * 12),
    "bad PAX record": pack({"é": b""}).replace(b"11 path", b"99 path"),
    "sparse": patched(PLAIN, 156, b"S"),
    "hard link to no earlier file": pack(more=[entry("l", type=tarfile.LNKTYPE, linkname="gone")]),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_archive_is_named_with_the_cause(tmp_path, message):
    (tmp_path / "bad.tar").write_bytes(BAD[message])
    with pytest.raises(ClipfeedError, match=f"bad.tar: .*{message}"):
        list_members(tmp_path / "bad.tar")


@given(st.sampled_from(FORMATS), st.integers(0, 9), st.integers(0, 500), st.binary(min_size=1, max_size=12))
def test_members_of_a_forged_archive_lie_within_it(format, block, offset, data):
    packed = pack(format=format)
    packed = packed[: block * 512] + patched(packed[block * 512 :], offset, data)
    try:
        members = list_members(packed)
    except ClipfeedError as error:
        members = getattr(error, "members", [])
    assert all(member.offset + member.size <= len(packed) for member in members)


@pytest.mark.parametrize(
    ("samples", "size", "requests", "share"), [(400, 10_000, 10, 1.1), (8, 2 << 20, 10, 0.03)]
)
def test_a_remote_shard_needs_few_requests(tmp_path, samples, size, requests, share):
    packed = pack(
        {f"{i}.{kind}": b"x" * n for i in range(samples) for kind, n in (("mp4", size), ("txt", 50))}
    )
    (tmp_path / "shard.tar").write_bytes(packed)
    with serve_http(tmp_path) as server:
        assert list_members(f"{server.url}/shard.tar") == list_members(packed)
        assert len(server.requests) <= requests and server.bytes_sent <= share * len(packed)
