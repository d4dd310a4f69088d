"""Large manifests are read in blocks and stored in batches. No row may depend on where those end."""

import csv
import io
import json
import math
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from clipfeed import ClipfeedError, Index, build_index
from clipfeed.index.keys import UniqueKeys
from clipfeed.index.multimap import Multimap
from clipfeed.records import extras
from clipfeed.records.arrow import BATCH_ROWS
from clipfeed.sources.tables import cells, json_lines, text
from clipfeed.sources.tables.table import Table
from tests.index.common import build, stored_table
from tests.index.seams import all_records
from tests.index.test_manifests import AS_SAVED, EXPECTED, UNMARKED, cells_of


def outcome(read, *arguments):
    try:
        return read(*arguments)
    except ClipfeedError as error:
        return str(error)


CELLS = st.sampled_from(
    [
        "",
        " ",
        "a",
        " é\xa0",
        '"x"',
        '"x""y"',
        ' "x"',
        '"x" ',
        '"x"y',
        'x"y',
        '"',
        '"a\nb"',
        '","',
        "7",
        "1.5",
        "NA",
        "text",
    ]
)


@given(st.lists(st.lists(CELLS, max_size=3), max_size=6), st.sampled_from(",;\t"), st.booleans())
def test_arrow_and_csv_give_the_same_rows(rows, delimiter, named):
    lines = [["path", "text", "n"], *([f"{i}.mp4"] * (named or i % 2) + row for i, row in enumerate(rows))]
    whole = "".join(delimiter.join(line) + "\n" for line in lines)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cells.Dialect, "_with_arrow", lambda *_: None)
        want = outcome(cells_of, [whole])
    assert outcome(cells_of, [whole]) == want == outcome(cells_of, whole.splitlines(keepends=True))


VALUES = st.sampled_from(
    [None, 1, 2**63, 2**53 + 1, 1.5, math.nan, True, "x", "2020-01-01", "\ud800", [1], {"a": 1}]
)


@given(
    st.lists(st.dictionaries(st.sampled_from(["a", "B"]), VALUES), min_size=2, max_size=5), st.integers(1, 3)
)
@example([{"a": 1}, {"a": True}], 1)
def test_json_lines_keep_their_values(rows, sampled):
    table, rows = Table("m.jsonl", "line", []), [{"path": "a.mp4", **row} for row in rows]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_lines, "_SAMPLED_LINES", sampled)
        json_lines.read_json_lines(lambda: iter(["\n".join(map(json.dumps, rows))]), table, ["path"])
    ((_, columns),) = table.chunks()
    for name in {name for row in rows for name in row}:
        want = [None if (x := row.get(name)) is math.nan else x for row in rows]
        got = extras.values_of(columns[name.lower()])
        assert got == want and [x is True for x in got] == [x is True for x in want]


@pytest.mark.parametrize("name", [name for name in AS_SAVED if name != "pretty.jsonl"])
def test_small_blocks_change_nothing(lay_out, monkeypatch, name):
    monkeypatch.setattr(text, "BLOCK_BYTES", 9)
    index = build_index(
        lay_out({"v/a.mp4": 5, "v/b.mp4": 7, "v/c.mp4": 5, name: AS_SAVED[name]}) / name,
        encoding=UNMARKED.get(name),
    )
    assert [(row.key, row.text, row.id, row.score) for row in index] == EXPECTED


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_a_manifest_of_several_batches(lay_out, opened, monkeypatch, form):
    monkeypatch.setattr(text, "BLOCK_BYTES", 300_000)
    count, names = BATCH_ROWS + 900, ["a.mp4", "gone.mp4", "b.mp4", "a.mp4"]
    rows = [{"path": names[i % 4], "text": f"t{i}", "n": i, "real": i, "late": i} for i in range(count)]
    rows[-1] |= {"real": 0.5, "late": "x"}
    if form == "csv":
        (writer := csv.DictWriter(content := io.StringIO(), rows[0])).writeheader()
        writer.writerows(rows)
    data = lay_out(
        {
            "a.mp4": 5,
            "b.mp4": 7,
            "m": content.getvalue() if form == "csv" else "\n".join(map(json.dumps, rows)),
        }
    )
    index = Index.open(build(data / "m").path)
    kept = [row for row in rows if row["path"] != "gone.mp4"]
    assert [(x.text, x.n, x.real, str(x.late), x.num_frames) for x in index] == [
        (x["text"], x["n"], x["real"], str(x["late"]), 7 if x["path"] == "b.mp4" else 5) for x in kept
    ]
    assert index[0].late == ("0" if form == "csv" else 0) and index[-1].key == f"a.mp4#{count // 2}"
    assert opened == ["a.mp4", "b.mp4"] and len(index.rejected) == count // 4
    assert index.rejected[-1].reason.endswith(f"line {count - 2 + (form == 'csv')})")
    stored = pa.ipc.open_file(index.path)
    assert stored.num_record_batches > 2 and stored.schema.field("extra.real").type == pa.float64()
    monkeypatch.setattr(text, "BLOCK_BYTES", 1 << 20)
    other = stored_table(build(data / "m", index_path=data / "other.arrow").path)
    assert other.schema.metadata[b"clipfeed.index"] == stored.schema.metadata[b"clipfeed.index"]


@given(
    st.lists(
        st.lists(st.sampled_from(["a", "a#2", "a#3", "a#2#2", "a#1", "a#02", "b"]), max_size=5), max_size=4
    )
)
def test_keys_are_numbered_as_the_first_release_did(chunks):
    uses, want, keys = {}, [], UniqueKeys()
    for name in (name for chunk in chunks for name in chunk):
        key = name
        while key in uses:
            uses[name] += 1
            key = f"{name}#{uses[name]}"
        uses[key] = 1
        want.append(key)
    columns = (keys.unique(pa.array(chunk, pa.large_string())) for chunk in chunks)
    assert [key for column in columns for key in column.to_pylist()] == want


@given(st.lists(st.lists(st.integers(-3, 9), max_size=6), max_size=8))
def test_the_multimap_keeps_each_keys_first_values(additions):
    found, want = Multimap(), {}
    for number, keys in enumerate(additions):
        values = np.arange(len(keys)) + 10 * number
        found.add(np.array(keys, np.int64), values)
        want = {key: values[np.array(keys) == key].tolist() for key in keys} | want
    asked = [9, *range(-4, 10)]
    owners, values = found.find(np.array(asked))
    assert [values[owners == i].tolist() for i in range(len(asked))] == [want.get(key, []) for key in asked]


def test_the_columns_of_sidecars_survive_a_refresh(lay_out, opened):
    first = {"n": 1, "tags": ["x"], "never": None, "mixed": 1}
    data = lay_out(
        {"a.mp4": 5, "a.json": json.dumps(first), "b.mp4": 5, "b.json": '{"mixed": "x", "flag": true}'}
    )
    before = list(build(data))
    index = build(lay_out({"c.mp4": 5}))
    assert list(index)[:2] == before and opened == ["a.mp4", "b.mp4", "c.mp4"]
    assert {name: index[0][name] for name in index.columns} == first | {"flag": None}


def test_no_damage_to_the_current_version_goes_unnoticed(lay_out, tmp_path):
    data = lay_out({"a.mp4": 5, "m.csv": "path,text,n,s\na.mp4,x,1,u\na.mp4,y,,\ngone.mp4,z,3,v\n"})
    intact = build(data / "m.csv")
    whole, refused = (data / intact.path).read_bytes(), 0
    for i in range(0, len(whole), 11):
        (path := tmp_path / f"{i}.arrow").write_bytes(whole[:i] + bytes([whole[i] ^ 0x41]) + whole[i + 1 :])
        if isinstance(index := outcome(Index.open, path), str):
            refused += bool(re.search(path.name, index))
        else:
            assert (all_records(index), list(index)) == (all_records(intact), list(intact))
    assert refused > 200
