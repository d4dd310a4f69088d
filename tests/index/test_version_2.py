"""Version 2 and its packet tables, written as docs/formats.md gives them. Never edit what it writes."""

import json
import struct
import zlib

import pyarrow as pa

from clipfeed import Index, build_index
from clipfeed._native import clip, media
from clipfeed.formats.blob import Blob
from clipfeed.records.record import Record
from clipfeed.storage.source import MemorySource
from tests.index.test_stored import VERSION_1

FINGERPRINT = "096953adc1e81ea90c81c44fd798ca566ec49b5084a2f26e70db71c256f09cf4"
FIELDS = {name: values for name, values in VERSION_1.items() if name != "extra"} | {
    "header_offset": [1, 0, 0],
    "header_size": [2, 99, 0],
    "digest": [0xFFFFFFFF, 5, 0],
    "packing": ["deflate 7", "", ""],
    "stored_size": [6, 0, 0],
    "packets": [b"\0table", b"", b""],
    "sound": [b"\1sound", b"", b""],
    "content": [-9, 9, 0],
}
FURTHER = {
    "good": [True, None, None],
    "count": [None, -3, None],
    "score": [1.5, None, None],
    "site": ["é", "", None],
    "tags": [b'["a",1]', None, None],
    "nothing": [None, None, None],
}
TYPES = {str: pa.large_string(), bytes: pa.large_binary()}
CODES = {bool: "?", int: "q", float: "d"}


def kind_of(values):
    return next((type(value) for value in values if value is not None), None)


def sums(values, further):
    if (kind := kind_of(values)) is None:
        return [0, 0, 0]
    present = bytes(value is not None for value in values) if further else b""
    if kind in CODES:
        parts = struct.pack(f"<3{CODES[kind]}", *(value or 0 for value in values)), b""
    else:
        encoded = [value.encode() if isinstance(value, str) else value or b"" for value in values]
        parts = struct.pack("<3q", *map(len, encoded)), b"".join(encoded)
    return list(map(zlib.crc32, (present, *parts)))


def write_version_2(path):
    columns = FIELDS | {f"extra.{name}": values for name, values in FURTHER.items()}
    about = {"samples": 2, "columns": list(FURTHER), "fingerprint": FINGERPRINT}
    about |= {"former": {"fingerprint": "00", "same_shapes": True}, "root": "/nowhere"}
    summed = [*about.values(), [sums(values, name not in FIELDS) for name, values in columns.items()]]
    about |= {"version": 2, "checksum": zlib.crc32(json.dumps(summed).encode())}
    arrays = {name: pa.array(values, TYPES.get(kind_of(values))) for name, values in columns.items()}
    table = pa.table(arrays, metadata={"clipfeed.index": json.dumps(about)})
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=1)
    return table


def test_it_opens_whole(tmp_path, recwarn):
    table = write_version_2(tmp_path / "index.arrow")
    index = Index.open(tmp_path / "index.arrow")
    assert (len(index), index.fingerprint, index.rejected) == (2, FINGERPRINT, [("bad.mp4", "missing")])
    assert [[row[name] for name in index.columns] for row in index] == [
        [True, None, 1.5, "é", ["a", 1], None],
        [None, -3, None, "", None, None],
    ]
    copy = build_index([index])
    written = pa.ipc.open_file(copy.path).read_all()
    assert written["code"].to_pylist() == ["", "", "unusable"] and copy.fingerprint == FINGERPRINT
    assert written.drop_columns(
        ["signature", "code", "traits", "timing", "span_start", "span_frames"]
    ) == table.drop_columns("signature")


def numbers(*values):
    data = bytearray()
    for value in values:
        rest = 2 * value if value >= 0 else -2 * value - 1
        while rest > 127:
            data.append(rest & 127 | 128)
            rest >>= 7
        data.append(rest)
    return bytes(data)


def test_a_packet_table():
    start = b"".join(numbers(len(part)) + part for part in (b"vp9", b"vp09", b"set-up", b""))
    start += (
        numbers(640, 360, 9, 16, 5, 1) + struct.pack(">7d", 1.25, 0, 1, -1, 0, 0.01, 0.5) + numbers(1, 0, 0)
    )
    start += numbers(4, *(100, 300, 7, 1), *(4, 20, 8, 0), *(0, 10, -4, 0), *(200, 50, 8, 9))
    start += numbers(4, 0, 2, -1, 2)
    source = MemorySource(bytes(1000))
    for end, times in [
        (numbers(1), [0, 0.04, 0.08, 0.12]),
        (numbers(0) + struct.pack(">4d", 0, 0.1, 0.3, 0.4), [0, 0.1, 0.3, 0.4]),
    ]:
        record = Record(
            blob=Blob(size=1000, header_size=100, digest=zlib.crc32(bytes(100)), packets=start + end)
        )
        track = clip.open_track(source, record)
        coding, colour = track.coding, track.coding.colour
        assert (coding.codec, coding.tag, coding.extradata) == ("vp9", "vp09", b"set-up")
        assert (coding.width, coding.height, coding.pixel_aspect) == (640, 360, 1.25)
        assert (colour.primaries, colour.transfer, colour.matrix, colour.full_range) == (9, 16, 5, True)
        assert (track.matrix, track.duration, track.reorder_depth) == ([0, 1, -1, 0], 0.5, 1)
        assert (track.times.tolist(), track.keyframes, track.in_mp4) == (times, [0, 3], False)
        reader = media.SourceReader(track, MemorySource(data := bytes(i % 251 for i in range(1000))))
        assert list(map(reader.read, range(4))) == [
            data[100:400],
            data[404:424],
            data[424:434],
            data[634:684],
        ]
        assert track.table() == record.blob.packets
