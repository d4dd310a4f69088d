"""Test and validation data stays out of training unless it is asked for."""

import shutil

import pytest

from clipfeed import Dataset
from tests.index.common import write_tar
from tests.index.forms import write_zip
from tests.media import write_video

pytestmark = pytest.mark.filterwarnings("ignore:.*were left out")


@pytest.fixture
def lay_out(tmp_path):
    video = write_video(tmp_path / "a.mp4", 2)

    def write(*names):
        for name in names:
            (path := tmp_path / "test" / name).parent.mkdir(parents=True, exist_ok=True)
            write_tar(path, [("a.mp4", video)]) if name.endswith(".tar") else shutil.copy(video, path)
        return tmp_path / "test"

    return write


def keys(source, **options):
    return [row.key for row in Dataset(source, **options)]


@pytest.mark.parametrize(
    ("kept", "held_out"),
    [
        (["other/a.mp4", "train/a.mp4"], ["test/a.mp4", "val/a.mp4"]),
        (["x/Train/cat/a.mp4"], ["x/Validation/cat/a.mp4"]),
        (["train2017/a.mp4"], ["val2017/a.mp4"]),
        (["train-000.tar"], ["test-000.tar"]),
        (["k400-train-0.tar"], ["k400-val-0.tar"]),
        (["videos_train/a.mp4"], ["videos_val/a.mp4"]),
        (["train_lowres/a.mp4"], ["test/a.mp4"]),
        (["crash_test/a.mp4", "train/a.mp4"], []),
        (["bus/a.mp4", "test.mp4", "train/a.mp4"], []),
        (["x/train/a.mp4", "y/test/a.mp4"], []),
        (["test/a.mp4", "val/a.mp4"], []),
        (["contest/a.mp4", "train/a.mp4"], []),
    ],
)
def test_splits_beside_a_training_split_are_left_out(lay_out, kept, held_out):
    dataset = Dataset(lay_out(*kept, *held_out))
    assert [row.key.replace(".tar/a.mp4", ".tar") for row in dataset] == kept
    assert [key.replace(".tar/a.mp4", ".tar") for key, _ in dataset.left_out] == held_out
    assert all("belongs to the split" in reason for _, reason in dataset.left_out)


def test_inside_an_archive_too(lay_out, tmp_path):
    members = [(f"{split}/a.mp4", tmp_path / "a.mp4") for split in ("train", "test")]
    assert keys(write_zip(tmp_path / "all.zip", members)) == ["all.zip/train/a.mp4"]


def test_the_source_or_where_may_name_them(lay_out):
    data = lay_out(*(names := ["test/a.mp4", "train/a.mp4", "val/a.mp4"]))
    assert keys(data / "*/*.mp4") == keys(data, where="num_frames > 1") == names[1:2]
    assert keys(data, where=lambda row: row.key != "x") == names[1:2]
    assert keys(data / "{test,train}/*.mp4") == keys([data / name for name in names[:2]]) == names[:2]
    assert keys(data / "test") == ["a.mp4"] and len(keys([data / "train", data / "test"])) == 2
    assert keys(data, where="split == test") == keys(data, where=lambda row: "test/" in row.key) == names[:1]
    assert keys(data, where="split != ''") == keys(data, where=lambda row: row.split) == names


def test_a_column_of_splits(lay_out):
    path = str(lay_out("test/a.mp4") / "test/a.mp4")
    splits = ["train", " Validation", "TEST", None, "extra"]
    rows = [{"path": path, "text": str(i), "Split": x, "score": i} for i, x in enumerate(splits)]

    def texts(rows, **options):
        return "".join(row.text for row in Dataset(rows, **options))

    assert (texts(rows), texts(rows, where="score > 0"), texts(rows[1:])) == ("034", "34", "1234")
    assert texts(rows, where="split == TEST") == "2"
    assert texts(rows, where=lambda row: row["Split"] in ("train", "TEST")) == "02"


@pytest.mark.parametrize("name", ["validate", "test-dev", "test_public", "val_seen", "testA", "held-out"])
def test_other_names_of_splits(lay_out, name):
    path = str(lay_out("a.mp4") / "a.mp4")
    rows = [{"path": path, "text": x, "split": x} for x in ("train_1", name, "contest")]
    assert [row.text for row in Dataset(rows)] == ["train_1", "contest"]
    assert len(Dataset(rows, where=lambda row: row.text != name or row.split)) == 3


def test_an_empty_column_leaves_it_to_the_paths_and_manifests_may_name_a_split(lay_out):
    data = lay_out("train/a.mp4", "val/a.mp4")
    (data / "all.csv").write_text("path,text,split\ntrain/a.mp4,x,\nval/a.mp4,x,\n")
    for split in ("train", "val"):
        (data / f"{split}.csv").write_text(f"path,text,split\n{split}/a.mp4,x,{split}\n")
    assert keys(data / "all.csv") == keys(data / "[tv]*.csv") == ["train/a.mp4"]
    assert len(keys([data / "train.csv", data / "val.csv"])) == 2
