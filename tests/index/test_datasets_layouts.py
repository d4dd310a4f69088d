"""What the `datasets` library writes, and JSON whose keys are ids."""

import io
import json
import wave

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clipfeed import Audio, ClipfeedError, Dataset, VideoLoader
from tests.index.common import build, rows

datasets = pytest.importorskip("datasets")


def level(value):
    """A second of sound that holds one value."""
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.full(8000, value * 32768, np.int16).tobytes())
    return data.getvalue()


@pytest.fixture
def table(clip):
    videos = [{"bytes": clip(n).read_bytes(), "path": "same.mp4"} for n in (5, 6, 7)]
    controls = [videos[0], videos[1], None]
    sounds = [level(x) for x in (0.25, 0.5, 0.75)]
    return pa.table({"video": videos, "control": controls, "audio": sounds, "text": ["a", "b", "c"]})


@pytest.mark.parametrize("form", ["plain", "packed", "saved"])
def test_streams_in_the_row_of_their_video(tmp_path, table, form):
    if form == "saved":
        datasets.Dataset(table).save_to_disk(source := tmp_path / "saved", num_shards=2)
    else:
        plain = {"compression": "none", "use_dictionary": False} if form == "plain" else {}
        pq.write_table(table, source := tmp_path / "t.parquet", row_group_size=2, **plain)
    with pytest.warns(UserWarning, match="1 of 3 samples were left out"):
        clips = Dataset(source, streams={"control": "control"})
    audio = Audio(8000, source="audio")
    batches = list(
        VideoLoader(
            clips, sizes=[(64, 48)], frames=5, batch_size=1, audio=audio, shuffle=False, on_error="raise"
        )
    )
    assert {x["text"][0]: float(x["audio"].median()) for x in batches} == {"a": 0.25, "b": 0.5}
    assert all(x["control"].equal(x["video"]) for x in batches)


def test_saved_splits_with_a_lost_a_stale_and_a_cut_file(tmp_path, table):
    whole = datasets.Dataset(table)
    datasets.DatasetDict(train=whole, test=whole.select([0])).save_to_disk(
        saved := tmp_path / "saved", num_shards={"train": 3, "test": 1}
    )
    assert [(row.text, row.num_frames) for row in Dataset(saved)] == [("a", 5), ("b", 6), ("c", 7)]
    first, second, _ = sorted(saved.glob("train/*.arrow"))
    assert rows(build(second)) == [(f"{second.name}/same.mp4", "b", 6)]
    first.rename(saved / "train/data-00000-of-00009.arrow")
    second.write_bytes(second.read_bytes()[:-100])
    index = build(saved / "train")
    assert [row.text for row in index] == ["c"]
    for rejected, why in zip(index.rejected, ["missing", "not listed", "not a readable"], strict=True):
        assert why in rejected.reason


def test_a_saved_table_of_paths(tmp_path, lay_out):
    data = lay_out({"a.mp4": 5})
    datasets.Dataset.from_dict({"video": ["a.mp4"], "text": ["one"]}).save_to_disk(saved := data / "table")
    assert rows(build(saved, root=data)) == [("a.mp4", "one", 5)]
    assert rows(build(data)) == [("a.mp4", "", 5)]


@pytest.mark.parametrize(
    "options", [{}, {"path_column": "videos/{id}.mp4"}, {"path_column": "videos/{key}.mp4"}]
)
@pytest.mark.parametrize(
    "document",
    [
        {"a": {"caption": "one"}, "gone": {"caption": "x"}},
        {"a": "one", "gone": "x"},
        {"version": "1.3", "database": {"a": {"caption": ["one", "uno"]}, "gone": {}}},
    ],
)
def test_keys_that_are_ids(lay_out, document, options):
    data = lay_out({"videos/a.mp4": 5, "a.jpg": "thumbnail", "train.json": json.dumps(document)})
    index = build(data / "train.json", **options)
    assert rows(index) == [("videos/a.mp4", "one", 5)] and len(index.rejected) == 1


@pytest.mark.parametrize("videos", [{"x/a.mp4": 5, "y/a.mp4": 5}, {"v_a.mp4": 5}])
def test_an_id_that_finds_two_files_or_none(lay_out, videos):
    with pytest.raises(ClipfeedError, match=r"'a'.*path_column"):
        build(lay_out(videos | {"train.json": '{"a": {"caption": "one"}}'}) / "train.json")


def test_a_description_is_not_taken_for_ids(lay_out):
    data = lay_out({"a.mp4": 5, "metadata.csv": "id,text\na,one\n", "metadata.json": '{"name": "cats"}'})
    with pytest.warns(UserWarning, match="not used"):
        assert rows(build(data, path_column="{id}.mp4")) == [("a.mp4", "one", 5)]
