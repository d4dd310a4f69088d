"""Tables in memory, paths made from columns, lists of labels, encodings and splits."""

import json
import warnings
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa
import pytest

from clipfeed import ClipfeedError, build_index
from tests.index.common import build, rows, write_tar

ROWS = [
    {"Video": "v/a.mp4", "caption": "x", "score": 1.5},
    {"Video": "v/b.mp4", "caption": None, "score": None},
]
TABLES = {
    "dicts": lambda: ROWS,
    "arrow": lambda: pa.Table.from_pylist(ROWS),
    "arrow batch": lambda: pa.RecordBatch.from_pylist(ROWS),
    "pandas": lambda: pd.DataFrame(ROWS[::-1]).iloc[::-1],
    "pandas, indexed": lambda: pd.DataFrame(ROWS).set_index("Video"),
    "pandas, paths": lambda: (
        pd.DataFrame(ROWS).assign(Video=lambda x: x.Video.map(Path)).astype({"caption": "category"})
    ),
    "datasets": lambda: datasets.Dataset.from_list(ROWS[::-1]).select([1, 0]),
    "datasets, videos": lambda: datasets.Dataset.from_list(ROWS).cast_column(
        "Video", datasets.Video(decode=False)
    ),
}


@pytest.fixture
def data(lay_out):
    return lay_out({"v/a.mp4": 5, "v/b.mp4": 7, "v/007.mp4": 6, "v/a b.mp4": 5})


@pytest.mark.parametrize("form", TABLES)
def test_tables_in_memory(data, form, monkeypatch):
    index = build_index(TABLES[form](), root=data)
    assert [(*row, each.score) for row, each in zip(rows(index), index, strict=True)] == [
        ("v/a.mp4", "x", 5, 1.5),
        ("v/b.mp4", "", 7, None),
    ]
    monkeypatch.chdir(data)
    assert list(build_index(TABLES[form]())) == list(index) and index.columns == ["score"]


def test_another_selection_of_a_table_opens_no_file_again(data, opened):
    frame = pd.DataFrame(ROWS)
    whole, part = build_index(frame, root=data), build_index(frame[1:], root=data)
    assert (len(whole), rows(part), len(opened)) == (2, [("v/b.mp4", "", 7)], 2)
    with pytest.raises(ClipfeedError, match="the table: lists no samples"):
        build_index(frame[:0])


def test_a_list_of_an_indexs_rows(data, opened):
    index = build_index(ROWS, root=data)
    chosen = [index[1], index[0]]
    chosen[0].text, chosen[0].score = "edited", 3.0
    assert list(build_index(chosen)) == chosen and len(opened) == 2


@pytest.mark.parametrize(
    ("name", "content", "pattern"),
    [
        ("m.csv", "Video ID,dir,text\n007,v,x\n,v,y\n", "{dir}/{video id}.mp4"),
        ("m.csv", "title\n\nvideoID;text\n7;x\n;y\n", "v\\{videoID:03d}.mp4"),
        ("m.jsonl", '{"id": 7.0, "text": "x"}\n{"text": "y"}', "v/00{id}.mp4"),
    ],
)
def test_a_path_made_from_columns(data, lay_out, name, content, pattern):
    index = build(lay_out({name: content}) / name, path_column=pattern)
    assert rows(index) == [("v/007.mp4", "x", 6)] and "names no file" in index.rejected[0].reason
    with pytest.raises(ClipfeedError, match="no column is named typo"):
        build(data / name, path_column="v/{typo}.mp4")


@pytest.mark.filterwarnings("error:.*no caption")
def test_a_list_of_paths_and_labels(data, lay_out):
    index = build_index(
        lay_out({"train.csv": "v/a.mp4 3\r\n\r\nv/a b.mp4  12 \r\nv/b.mp4\r\n"}) / "train.csv"
    )
    assert [(row.key, row.label) for row in index] == [("v/a.mp4", 3), ("v/a b.mp4", 12), ("v/b.mp4", None)]
    named = lay_out({"named.txt": "v/a.mp4 riding a bike, fast\n"}) / "named.txt"
    assert rows(build_index(named, text_column="label")) == [("v/a.mp4", "riding a bike, fast", 5)]


@pytest.mark.parametrize(("encoding", "text"), [("cp1250", "mały kot śpi"), ("gbk", "一只小猫在睡觉")])
@pytest.mark.parametrize("form", ["m.csv", "m.jsonl", "sidecar", "shard", "videos.txt", "captions.json"])
def test_a_given_encoding_holds_for_every_caption(lay_out, clip, encoding, text, form):
    files = {
        "m.csv": {form: f"path,text\na.mp4,{text}"},
        "m.jsonl": {form: json.dumps({"path": "a.mp4", "text": text}, ensure_ascii=False)},
        "videos.txt": {form: "a.mp4", "prompt.txt": text},
        "captions.json": {form: f'{{"a.mp4": "{text}"}}'},
    }.get(form, {"a.txt": text})
    data = lay_out({"a.mp4": 5} | {name: content.encode(encoding) for name, content in files.items()})
    source = data / form if form.startswith("m.") else data
    if form == "shard":
        source = write_tar(data / "s.tar", [(name, data / name) for name in ("a.mp4", "a.txt")])
    assert build_index(source, encoding=encoding, index_path=data / ".a.arrow")[0].text == text
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            build_index(source, index_path=data / ".a.arrow")
        except ClipfeedError as error:
            said.append(error)
    assert any("encoding" in str(getattr(x, "message", x)) for x in said)


def test_many_legacy_captions_give_one_warning(lay_out):
    data = lay_out(
        {f"{i}.{end}": x for i in range(3) for end, x in [("mp4", 5), ("txt", "é".encode("cp1252"))]}
    )
    with pytest.warns(UserWarning, match="encoding=") as said:
        build_index(data)
    assert len(said) == 1
    with pytest.raises(ValueError, match="encoding must name a text encoding"):
        build_index(data, encoding="hex")
