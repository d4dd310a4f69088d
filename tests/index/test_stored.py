import hashlib
import itertools
import json
import pickle
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from clipfeed import ClipfeedError, Dataset, Index, VideoLoader, build_index
from tests.cache.common import flip
from tests.index.common import before_open, build
from tests.index.seams import all_records, open_media

pytestmark = pytest.mark.filterwarnings("ignore:.* samples were left out")

# Version 1 as docs/formats.md gives it. Stored indexes open in every later release: never edit this.
VERSION_1 = {
    "key": ["s.tar/é.mp4", "b.png", "bad.mp4"],
    "text": ["a cat", "", ""],
    "extra": ['{"score":1.5}', "", ""],
    "num_frames": [30, 1, 0],
    "width": [64, 40, 0],
    "height": [48, 20, 0],
    "fps": [25.0, 0.0, 0.0],
    "duration": [1.2, 0.0, 0.0],
    "aspect": [1.5, 2.0, 0.0],
    "location": [b"s.tar", b"/nowhere/b.png", b""],
    "file_size": [10, 99, 0],
    "member": ["é.mp4", "", ""],
    "offset": [3, 0, 0],
    "size": [4, 99, 0],
    "layout": ["", "", ""],
    "channels": [0, 0, 0],
    "embeddings": [b"", b"", b""],
    "signature": [-7, 8, 0],
    "reason": ["", "", "missing"],
}


def write_version_1(path, version=1, columns=VERSION_1, names=("score",)):
    samples = columns["reason"].count("")

    def raw(values):
        if isinstance(values[0], int | float):
            return struct.pack(f"<{len(values)}{'q' if isinstance(values[0], int) else 'd'}", *values)
        encoded = [value.encode() if isinstance(value, str) else value for value in values]
        return raw(list(itertools.accumulate(map(len, encoded), initial=0))) + b"".join(encoded)

    hashed = ("key", "text", "num_frames", "width", "height", "fps", "aspect", "size", "layout")
    fingerprint = hashlib.sha256(b"".join(raw(columns[name][:samples]) for name in hashed)).hexdigest()
    checksum = zlib.crc32(
        json.dumps([samples, names, fingerprint]).encode() + b"".join(map(raw, columns.values()))
    )
    about = {
        "version": version,
        "samples": samples,
        "columns": names,
        "fingerprint": fingerprint,
        "checksum": checksum,
    }
    types = {str: pa.large_string(), bytes: pa.large_binary(), int: pa.int64(), float: pa.float64()}
    arrays = {name: pa.array(values, types[type(values[0])]) for name, values in columns.items()}
    table = pa.table(arrays, metadata={"clipfeed.index": json.dumps(about)})
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)
    return fingerprint


@pytest.fixture
def stored(tmp_path):
    write_version_1(tmp_path / "index.arrow")
    return tmp_path / "index.arrow"


def test_version_1_opens_without_its_media(tmp_path, monkeypatch):
    fingerprint = write_version_1(tmp_path / "index.arrow")
    index = Index.open(tmp_path / "index.arrow")
    assert dict(index[0]) == {
        "key": "s.tar/é.mp4", "text": "a cat", "num_frames": 30, "width": 64, "height": 48,
        "fps": 25.0, "duration": 1.2, "aspect": 1.5, "score": 1.5, "has_audio": None,
    }  # fmt: skip
    assert (len(index), index.fingerprint, index.rejected) == (2, fingerprint, [("bad.mp4", "missing")])
    assert build_index([index, index.path])[2].key == "s.tar/é.mp4#2"
    assert build_index([index]).fingerprint == fingerprint  # so the writer agrees, and resume states hold
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.tar").write_bytes(b"0123456789")
    with open_media(index, 0) as source:
        assert source.read(0, 99) == b"3456"


def test_rows_by_position(stored):
    index = build_index(stored)
    assert build_index(index) is index
    assert index[-1] == index[np.int64(1)] == index[1:][0] == list(index)[1] != index[0]
    assert pickle.loads(pickle.dumps(index[0])) == index[0]
    for position in (2, -3):
        with pytest.raises(IndexError):
            index[position]
    with pytest.raises(AttributeError, match="the columns are key, text"):
        _ = index[0].typo


def test_pyarrow_reads_what_is_written(lay_out):
    index = build_index(lay_out({"a.mp4": 5, "a.txt": "é"}))
    table = pa.ipc.open_file(index.path).read_all()
    table.validate(full=True)
    assert table.column_names == [
        *(x for x in VERSION_1 if x != "extra"),
        "header_offset",
        "header_size",
        "digest",
        "packing",
        "stored_size",
        "packets",
        "sound",
        "content",
        "code",
        "traits",
        "timing",
        "span_start",
        "span_frames",
    ] and table["text"].to_pylist() == ["é"]


def test_a_pickle_holds_the_path_and_notices_other_data(lay_out):
    index = build_index(lay_out({"a.mp4": 5, "a.txt": "x" * 5000}))
    pickled = pickle.dumps(index)
    assert len(pickled) < 1000 and list(pickle.loads(pickled)) == list(index)
    build_index(lay_out({"b.mp4": 5}))
    assert len(index) == 1 and index[0].text == "x" * 5000
    with pytest.raises(ClipfeedError, match="rebuilt"):
        pickle.loads(pickled)


def test_no_damage_goes_unnoticed(stored):
    whole, intact = stored.read_bytes(), Index.open(stored)
    expected = [all_records(intact), intact.fingerprint, len(intact), intact.columns]
    flips = (whole[:i] + bytes([whole[i] ^ 0x41]) + whole[i + 1 :] for i in range(0, len(whole), 3))
    refused = 0
    for n, damaged in enumerate(itertools.chain((whole[:i] for i in range(0, len(whole), 97)), flips)):
        path = stored.with_name(f"{n}.arrow")
        path.write_bytes(damaged)
        try:
            index = Index.open(path)
        except ClipfeedError as error:
            assert path.name in str(error)
            refused += 1
        else:  # padding, or a copy that is not read
            assert [all_records(index), index.fingerprint, len(index), index.columns] == expected
    assert refused > 500


def test_a_damaged_index_is_built_again(lay_out, stored):
    stored.write_bytes(stored.read_bytes()[:100])
    with pytest.warns(UserWarning, match="damaged"):
        assert build_index(lay_out({"a.mp4": 5}), index_path=stored)[0].key == "a.mp4"


@pytest.mark.parametrize(
    ("kind", "message"), [("newer", "version 4.*upgrade"), ("other", "not a clipfeed index")]
)
def test_a_newer_index_or_another_file_is_left_alone(lay_out, stored, kind, message):
    write_version_1(stored, version=4) if kind == "newer" else stored.write_text("path,text\n")
    before = stored.read_bytes()
    with pytest.raises(ClipfeedError, match=message):
        Index.open(stored)
    with pytest.raises(ClipfeedError, match=message):
        build_index(lay_out({"a.mp4": 5}), index_path=stored)
    assert stored.read_bytes() == before


def test_without_a_refresh_damage_is_found_when_it_is_read(lay_out, tmp_path):
    rows = "".join(f"a.mp4,caption {i},{i}\n" for i in range(3000))
    source = lay_out({"a.mp4": 5, "m.csv": "path,text,score\n" + rows}) / "m.csv"
    path = Path(build_index(source).path)
    flip(path, path.read_bytes().index(b"caption 2500"))
    loader = VideoLoader(path, refresh=False, shuffle=False, frames=2)
    assert next(iter(loader))["text"][0] == "caption 0"
    for read in (lambda: loader.index[2500], lambda: Dataset(loader.index, where="text != x")):
        with pytest.raises(ClipfeedError, match="the index is damaged"):
            read()


def test_no_flipped_bit_gives_other_rows(lay_out, tmp_path):
    def read():
        index = build_index(path, refresh=False)
        return index.fingerprint, list(map(dict, index)), index.rejected, all_records(index)

    source = lay_out({"a.mp4": 5, "m.csv": "path,text,score\na.mp4,one,1\ngone.mp4,two,\na.mp4,three,\n"})
    path = Path(build(source / "m.csv").path)
    whole, want = path.read_bytes(), read()
    for offset in range(0, len(whole), 7):
        path.unlink(), path.write_bytes(whole), flip(path, offset)
        with suppress(ClipfeedError):
            assert read() == want


def test_what_a_killed_build_leaves_is_removed_unless_it_is_another_machines(lay_out, tmp_path, monkeypatch):
    data, work = lay_out({"a.mp4": 5}), tmp_path / ".index.arrow.work"
    files = []
    before_open(monkeypatch, files.append)
    build_index(data, index_path=tmp_path / "index.arrow")
    (machine,) = {path.stem.rpartition("@")[2] for path in files if path.suffix == ".partial"}
    before, elsewhere = set(work.iterdir()), work / "b@00000000.partial"
    for name in ("old.seen", f"a@{machine}.seen", f".a@{machine}.partial", elsewhere.name):
        (work / name).touch()
    build_index(data, index_path=tmp_path / "index.arrow")
    assert set(work.iterdir()) == {*before, elsewhere}
