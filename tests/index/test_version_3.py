"""What version 3 adds, and that the stored table does not depend on how it came about."""

import json
import os

import pyarrow as pa
import pytest

from tests.index.common import build, stored_table, write_tar
from tests.index.test_version_2 import FIELDS


def rejected_rows(index, folder):
    """By key: the code, the location below the folder, and the member."""
    rows = stored_table(index.path).to_pylist()
    samples, rejected = rows[: len(index)], rows[len(index) :]
    assert {(row["code"], row["reason"]) for row in samples} == {("", "")}
    assert [(row["key"], row["reason"]) for row in rejected] == index.rejected
    prefix = os.fsencode(f"{folder}{os.sep}")
    assert all(row["location"].startswith(prefix) for row in rejected if row["location"])
    return {
        row["key"]: (row["code"], row["location"].removeprefix(prefix).decode(), row["member"])
        for row in rejected
    }


def test_the_code_follows_the_columns_of_version_2(lay_out):
    schema = stored_table(build(lay_out({"a.mp4": 5, "a.json": '{"code": 1}'})).path).schema
    assert (
        schema.names == [*FIELDS, "code", "traits", "timing", "span_start", "span_frames", "extra.code"]
        and schema.field("code").type == pa.large_string()
    )
    assert json.loads(schema.metadata[b"clipfeed.index"])["version"] == 3


def test_rejected_files_have_a_code_and_a_location(lay_out):
    listed = "".join(f"{name}.mp4,x\n" for name in ("a", "gone", "pipe", "junk"))
    data = lay_out({"metadata.csv": f"path,text\n{listed}", "a.mp4": 5, "junk.mp4": b"junk", "stray.mp4": 5})
    os.mkfifo(data / "pipe.mp4") if hasattr(os, "mkfifo") else (data / "pipe.mp4").mkdir()
    codes = {"gone": "missing", "pipe": "unreadable", "junk": "unusable", "stray": "unlisted"}
    for more in ({}, {"a.mp4": 6}):  # the second takes its verdicts from the first
        found = rejected_rows(build(lay_out(more)), data)
        assert found == {f"{name}.mp4": (code, f"{name}.mp4", "") for name, code in codes.items()}


def test_so_have_shards_and_their_members(tmp_path, clip):
    write_tar(tmp_path / "0.tar", [("a.mp4", clip(5)), ("junk.mp4", b"junk")])
    write_tar(tmp_path / "1.tar", [("a.mp4", clip(5))], "w:gz")
    assert rejected_rows(build(tmp_path / "{0..2}.tar"), tmp_path) == {
        "0.tar/junk.mp4": ("unusable", "0.tar", "junk.mp4"),
        "1.tar": ("unusable", "1.tar", ""),
        "2.tar": ("missing", "2.tar", ""),
    }


def test_a_row_that_leads_to_no_one_file_has_no_location(tmp_path, clip):
    shard = write_tar(tmp_path / "s.tar", [(name, clip(5)) for name in ("a.mp4", "x/b.mp4", "y/b.mp4")])
    (tmp_path / "m.csv").write_text("path,text\na.mp4,x\nb.mp4,x\nc.mp4,x\n,x\n")
    assert rejected_rows(build(tmp_path / "m.csv", root=shard), tmp_path) == {
        "b.mp4": ("ambiguous", "", ""),
        "c.mp4": ("missing", "", ""),
        "m.csv:5": ("missing", "", ""),
    }


SIDECARS = {
    "b": {"n": 1, "mixed": 1, "tags": ["x"], "never": None, "flag": True, "big": 2**53 + 1},
    "d": {"only_d": "é", "flag": False, "mixed": "x", "n": 2.5, "nested": {"a": [1, None]}},
    "f": {"mixed": 1.0, "n": 3, "tags": "x", "whole": 7},
}
CHANGES = {
    "a first sample with its own order": {"a": {"whole": 1, "new": 1, "flag": None, "n": 4}},
    "a last sample of other types": {"g": {"whole": 0.5, "flag": 1, "never": "now", "big": 0.5, "n": "x"}},
    "a sample without fields": {"c": {}},
    "the only real becomes whole": {"d": SIDECARS["d"] | {"n": 2}},
    "the sample that mixed the types goes": {"d": None},
    "the sample that set the order goes": {"b": None},
    "the first sample loses its fields": {"b": {}},
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_refresh_gives_the_values_of_a_fresh_build(lay_out, tmp_path, opened, change):
    """A column that once held a real number keeps that type, so 1 may be 1.0."""

    def write(sidecars):
        for name, fields in sidecars.items():
            data = lay_out({f"{name}.mp4": 5, f"{name}.json": json.dumps(fields)})
            for path in data.glob(f"{name}.*") if fields is None else ():
                path.unlink()
        return data

    build(write(SIDECARS))
    opened.clear()
    refreshed = build(data := write(CHANGES[change]))
    assert opened == [f"{name}.mp4" for name, fields in CHANGES[change].items() if fields is not None]
    fresh = build(data, index_path=tmp_path / "fresh.arrow")
    assert opened[-len(fresh) :] == [row.key for row in fresh]  # it took nothing from the other
    cells = [
        [{name: x for name, x in vars(row).items() if x is not None} for row in index]
        for index in (refreshed, fresh)
    ]
    assert cells[0] == cells[1] and refreshed.fingerprint == fresh.fingerprint
