import csv
import datetime
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from clipfeed import ClipfeedError, Dataset, build_index
from clipfeed.records.arrow import batch_of
from clipfeed.sources.suffixes import is_sample
from clipfeed.sources.tables.delimited import read_delimited
from clipfeed.sources.tables.table import Table
from tests.index.common import build, rows

TABLE = [
    {"path": "v/a.mp4", "text": 'café, "un";\ndeux', "id": "007", "score": 1.5},
    {"path": "v/b.mp4", "text": "NA", "id": "12", "score": None},
    {"path": "v/c.mp4", "text": "007", "id": "3", "score": 2.0},
]
EXPECTED = [tuple(row.values()) for row in TABLE]


def table(delimiter=",", header=("path", "text", "id", "score"), **dialect):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n", **dialect)
    writer.writerows([header, *EXPECTED])
    return text.getvalue()


CSV, JSONL = table(), "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in TABLE)
UNMARKED = {"windows.csv": "cp1252", "utf16-unmarked.csv": "utf-16-be"}
AS_SAVED = {
    "clean.csv": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "utf16-unmarked.csv": CSV.encode("utf-16-be"),
    "windows.csv": CSV.replace("\n", "\r\n").replace("v/", ".\\v\\").encode("cp1252"),
    "mac.csv": CSV.replace("\n", "\r"),
    "german.csv": "sep=;\n" + table(";").replace("1.5", "1,5").replace("2.0", "2,0"),
    "tabs.tsv": table("\t"),
    "excel.txt": table("\t").encode("utf-16"),
    "semicolons.txt": table(";"),
    "quoted.csv": table(quoting=csv.QUOTE_ALL),
    "padded.csv": CSV.replace(".mp4,", ".mp4 , ").replace('deux",', 'deux" , '),
    "title.csv": 'Video\nOur "best clips, 2024\n,,,\n\n' + CSV,
    "blank-rows.csv": CSV.replace("v/b", "\n,,,\n  \nv/b") + "\n\n",
    "header-again.csv": CSV.replace("v/b", "\ufeffpath,text,id,score\nv/b"),
    "not-available.csv": CSV.replace("12,\n", "12,n/a\n"),
    "short-rows.csv": CSV.replace("12,\n", "12\n"),
    "empty-column.csv": CSV.replace("score\n", "score,,\n").replace("1.5", "1.5,,"),
    "NAMES.CSV": table(header=(" Video Path ", "CAPTION", "Id", " Score")),
    "camel.csv": table(header=("fileName", "Prompt", "ID", "score")),
    "clean.jsonl": JSONL,
    "windows.jsonl": ("\n" + JSONL.replace("\n", "\n\n")).replace("\n", "\r\n").encode("utf-8-sig"),
    "nan.jsonl": JSONL.replace("null", "NaN"),
    "lines.json": JSONL,
    "array.jsonl": json.dumps(TABLE),
    "pretty.jsonl": "\n".join(json.dumps(row, indent=2) for row in TABLE),
    "array.json": json.dumps(TABLE, indent=2).encode("utf-16"),
    "wrapped.json": json.dumps({"version": 1, "data": TABLE}),
    "by-id.json": json.dumps(dict(enumerate(TABLE))),
    "by-path.json": json.dumps({row["path"]: {**row, "path": None} for row in TABLE}).replace(
        '"path": null, ', ""
    ),
    "by-column.json": json.dumps({name: [row[name] for row in TABLE] for name in TABLE[0]}),
}


@pytest.fixture
def manifest(lay_out):
    return lambda name, content: lay_out({"v/a.mp4": 5, "v/b.mp4": 7, "v/c.mp4": 5, name: content}) / name


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", AS_SAVED)
def test_files_as_people_save_them(manifest, name):
    if name in UNMARKED:
        with pytest.raises(ClipfeedError, match=f"{name}, line .*encoding="):
            build_index(manifest(name, AS_SAVED[name]))
    index = build_index(manifest(name, AS_SAVED[name]), encoding=UNMARKED.get(name))
    assert [(row.key, row.text, row.id, row.score) for row in index] == EXPECTED
    assert index.columns == ["id", "score"] and [row.num_frames for row in index] == [5, 7, 5]


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("list.txt", "v/a.mp4\nv/b.mp4\n", ["", ""]),
        ("headless.csv", 'v/a.mp4,"x, y"\nv/b.mp4,z\n', ["x, y", "z"]),
        ("unquoted.tsv", 'path\ttext\nv/a.mp4\t"Hi" she says\nv/b.mp4\t"open\n', ['"Hi" she says', '"open']),
        ("stray.tsv", 'path\ttext\nv/a.mp4\t"open\nv/b.mp4\tshut"\n', ['"open', 'shut"']),
        ("long.csv", f"path,text\nv/a.mp4,{'x' * 200_000}\nv/b.mp4,\n", ["x" * 200_000, ""]),
        ("map.json", '{"v/a.mp4": "x", "v/b.mp4": 7}', ["x", "7"]),
        (
            "lists.json",
            '[{"path": "v/a.mp4", "cap": ["x"]}, {"path": "v/b.mp4", "cap": ["y", "z"]}]',
            ["x", "y"],
        ),
        ("mixed.jsonl", '{"video": "v/a.mp4", "text": "x"}\n{"image": "v/b.mp4", "prompt": "y"}', ["x", "y"]),
        ("ids.csv", "video,file_name,text\n1,v/a.mp4,x\n2,v/b.mp4,y\n", ["x", "y"]),
    ],
    ids=lambda value: str(value)[:12],
)
def test_other_shapes(manifest, name, content, texts):
    assert rows(build_index(manifest(name, content))) == [("v/a.mp4", texts[0], 5), ("v/b.mp4", texts[1], 7)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", "path,text\n\nv/a.mp4,one, two\n", "line 3: 3 values for 2 columns"),
        ("m.csv", 'path,text\nv/a.mp4,"one\nv/b.mp4,two\n', "line 2: a double quote is not closed"),
        (
            "m.csv",
            'path,text\nv/a.mp4,"one\nv/b.mp4,two"\n',
            "line 2: a double quote is not closed before line 3",
        ),
        ("m.csv", 'path,text\nv/a.mp4,"Hi" she says\n', "line 2: a double quote"),
        ("m.csv", "path,text,Text\nv/a.mp4,x,y\n", "line 1: two columns are named 'text'"),
        ("m.csv", "clip,words\nv/a.mp4,x\n", "no column is named path or .*'clip,words'.*path_column"),
        ("m.csv", "path,text\nv/a.mp4,é\n".encode() + "v/b.mp4,é".encode("cp1252"), "line 3: .*UTF-8"),
        ("m.csv", "path,text\nv/a.mp4,привет".encode("cp1251"), "line 2: .*UTF-8"),
        ("m.csv", "path,text\nv/a.mp4,x\0\n", "line 2: a NUL"),
        ("m.csv", "", "empty"),
        ("m.csv", "path,text\n", "lists no samples"),
        ("m.xlsx", b"PK\3\4", "save it as CSV"),
        ("m.jsonl", '{"path": "v/a.mp4"}\n\n{"path": v}', "line 3, column 10: not valid JSON"),
        (
            "m.jsonl",
            '{"path": "v/a.mp4"}\n{"path": "v/a.mp4", "path": "v/b.mp4"}',
            "line 2: 'path' is given twice",
        ),
        ("m.jsonl", '{"path": "v/a.mp4"}\n3', "line 2: expected an object"),
        ("m.jsonl", '{"path": "v/a.mp4", "text": {"en": "x"}}', "line 1: 'text' is not text"),
        ("m.json", "[" * 100_000, "line 1"),
        ("m.parquet", b"PAR1 cut short", "not a readable Parquet file"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_an_ambiguous_file_gets_its_line_and_the_cause(manifest, name, content, message):
    with pytest.raises(ClipfeedError, match=rf"{name}.*{message}"):
        build_index(manifest(name, content))


def test_numbers_that_could_mean_two_things_stay_text(manifest):
    index = build_index(
        manifest("m.csv", "path;text;a;b;c;d\nv/a.mp4;x;1,234;1.234;0,125;NA\nv/b.mp4;y;7;7;7;\n")
    )
    assert [(row.a, row.b, row.c, row.d) for row in index] == [
        ("1,234", "1.234", 0.125, "NA"),
        ("7", "7", 7, None),
    ]


def test_accents_spelled_another_way(lay_out):
    data = lay_out({"é.mp4": 5, "u\u0308.mp4": 7, "m.txt": "e\u0301.mp4\nü.mp4"})
    assert rows(build_index(data / "m.txt")) == [("é.mp4", "", 5), ("ü.mp4", "", 7)]


def test_parquet(manifest):
    path = manifest("m.parquet", b"")
    columns = {
        "Video": [{"path": "v/a.mp4", "bytes": b"x"}, {"path": "v/b.mp4", "bytes": None}],
        "caption": ["007", None],
        "tags": [["x"], []],
        "day": [datetime.date(2024, 1, 2), None],
    }
    parquet.write_table(pa.table(columns), path)
    with pytest.warns(UserWarning, match="binary columns are left out: Video.bytes"):
        index = build_index(path)
    assert [(row.key, row.text, row.tags, row.day) for row in index] == [
        ("v/a.mp4", "007", ["x"], "2024-01-02"),
        ("v/b.mp4", "", [], None),
    ]


def test_overrides_and_root(manifest, lay_out):
    data = manifest("unused", "").parent
    path = lay_out({"m.csv": "Clip File,text,Long Text\na.mp4,short,long\n"}, "lists") / "m.csv"
    index = build_index(path, root=data / "v", path_column="clip file", text_column="Long Text")
    assert rows(index) == [("a.mp4", "long", 5)] and index[0].manifest_text == "short"
    with pytest.raises(ClipfeedError, match="no column is named typo; it has clip_file, text, long_text"):
        build_index(path, path_column="clip file", text_column="typo")


def test_a_choice_between_columns_is_the_users(manifest):
    source = manifest("m.csv", "path,prompt,caption\nv/a.mp4,x,y\n")
    assert [row.text for row in Dataset(source, captions="prompt")] == ["x"]
    with pytest.raises(ClipfeedError, match=r"a.mp4: two columns .*'prompt' has 'x'.*text_column"):
        build_index(source)
    index = build_index(source, text_column="caption")
    assert (index[0].text, index[0].prompt) == ("y", "x") and len(Dataset(index.path)) == 1
    index = build_index(manifest("m.csv", "path,prompt,caption\nv/a.mp4,x,x\nv/b.mp4,y,\n"))
    assert [row.text for row in index] == ["x", "y"]
    with pytest.raises(
        ClipfeedError, match=r"line 2: 'path' and 'video' name different files; give path_column"
    ):
        build_index(manifest("m.csv", "path,video\nv/a.mp4,v/b.mp4\n"))
    with pytest.warns(UserWarning, match="no captions among path, words"):
        build_index(manifest("m.csv", "path,words\nv/a.mp4,x\n"))


def test_repeats_gaps_and_the_manifests_own_measurements(manifest, opened):
    path = manifest(
        "m.csv", "path,text,num_frames\nv/a.mp4,x,99\nv/a.mp4,y,99\nv/gone.mp4,z,1\n,w,1\nv,u,1\n"
    )
    for _ in range(2):
        index = build(path)
        assert (
            rows(index) == [("v/a.mp4", "x", 5), ("v/a.mp4#2", "y", 5)] and index[0].manifest_num_frames == 99
        )
    assert opened == ["a.mp4"]
    reasons = dict(index.rejected)
    assert reasons["v/gone.mp4"].startswith("missing") and "line 4" in reasons["v/gone.mp4"]
    assert "line 5: names no file" in reasons["m.csv:5"] and "folder" in reasons["v"]


def test_absolute_paths_stay_out_of_keys(lay_out):
    def index(videos, lists):
        data = lay_out({"v/a.mp4": 5, "w/b.mp4": 7}, videos)
        return build_index(lay_out({"m.csv": f"path\n{data}/v/a.mp4\n{data}/w/b.mp4"}, lists) / "m.csv")

    beside, apart = index("one", "one"), index("two/deep", "lists")
    assert [row.key for row in apart] == ["v/a.mp4", "w/b.mp4"] and beside.fingerprint == apart.fingerprint


def cells_of(blocks):
    table = read_delimited(
        lambda: iter(blocks), lambda: Table("m.csv", "line", []), ["path"], ["text"], is_sample
    )
    chunks = (
        zip(lines.tolist(), batch_of(columns).to_pylist(), strict=True) for lines, columns in table.chunks()
    )
    return [row for chunk in chunks for row in chunk]


@given(st.lists(st.text(' ,;\t|"\nab1é', max_size=12), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_caption_survives_any_delimiter(captions, delimiter):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerows([("text", "path"), *((caption, f"{i}.mp4") for i, caption in enumerate(captions))])
    assert [row for _, row in cells_of([text.getvalue()])] == [
        {"text": x.strip(), "path": f"{i}.mp4"} for i, x in enumerate(captions)
    ]


def test_parquet_with_nanoseconds(lay_out):
    import pyarrow as pa
    from pyarrow import parquet

    data, moment = lay_out({"a.mp4": 5}), pa.timestamp("ns")
    times = {"at": pa.array([10**9 + 1], moment), "all": pa.array([[1001]], pa.list_(moment))}
    spans = {"took": pa.array([1001], pa.duration("ns")), "clock": pa.array([1001], pa.time64("ns"))}
    parquet.write_table(pa.table({"path": ["a.mp4"], "text": ["x"]} | times | spans), data / "m.parquet")
    (row,) = build_index(data / "m.parquet")
    assert (row.at, row.all) == ("1970-01-01 00:00:01", ["1970-01-01 00:00:00.000001"])
    assert (row.took, row.clock) == ("0:00:00.000001", "00:00:00.000001")
