import pickle

import pytest

from clipfeed import ClipfeedError, Dataset, build_index
from tests.dataset.common import FORMATS, clips_of, loader_of
from tests.index.seams import before_probe
from tests.media import write_video

ROWS = [
    {
        "path": f"{i}.mp4",
        "caption": str(i),
        "Motion Score": score,
        "split": split,
        "ok": i < 2,
        "id": 2**60 + i,
    }
    for i, (score, split) in enumerate([(0.5, "a"), (10.0, "b c"), (None, "a"), (9.0, None), (-1.0, "B")])
]


@pytest.mark.parametrize("form", FORMATS)
def test_comparisons(listed, form):
    index = build_index(
        listed(
            [row | {"id": row["id"] // 16 * (form != "csv") + i} for i, row in enumerate(ROWS)], f"m.{form}"
        )
    )
    for where, want in [
        ("motion_score > 9", "1"),
        ("Motion Score>=9", "13"),
        ("motion_score != 10", "034"),  # a missing value fails
        ("motion_score < -0.5e0", "4"),
        ("split == a", "02"),
        ("split = 'b c'", "1"),
        ("split != a", "14"),
        ("ok == true", "01"),
        ("ok != True", "234"),
        (f"id == {2**56 * (form != 'csv') + 3}", "3"),
        ("caption == 2", "2"),
        ("num_frames >= 31", "34"),
        (["duration < 1", "split == a", lambda row: row.key != "0.mp4"], "2"),
    ]:
        assert "".join(row.text for row in Dataset(index, where=where)) == want, where


@pytest.mark.parametrize(
    "where, message",
    [
        ("motion > 1", "no column 'motion'; it has key, .*motion_score"),
        ("motion_score > high", "holds numbers"),
        ("split == a and ok == true", "one comparison"),
        ("split == a or b", "one comparison"),
        ("1 < motion_score < 2", "one comparison"),
        ("motion_score => 2", "one comparison"),
        ("__import__('os').getcwd()", "one comparison"),
    ],
)
def test_a_bad_comparison_is_refused(listed, where, message):
    with pytest.raises(ValueError, match=message):
        Dataset(listed(ROWS), where=where)


def test_numbers_in_a_column_of_text_are_never_ordered_as_text(listed):
    rows = [{"path": f"{i}.mp4", "text": i, "score": x} for i, x in enumerate(["09", "10", "", "+11."])]
    assert [row.text for row in Dataset(listed(rows), where="score > 9.5")] == ["1", "3"]
    with pytest.raises(ClipfeedError, match=r"row of 4\.mp4 has 'good'"):
        Dataset(listed([*rows, {"path": "4.mp4", "text": 4, "score": "good"}]), where="score > 9.5")


def test_the_loader_trains_on_what_is_kept_and_probes_nothing_again(listed, monkeypatch):
    source = listed(ROWS)
    Dataset(source)
    before_probe(monkeypatch, pytest.fail)
    dataset = pickle.loads(pickle.dumps(Dataset(source, where=lambda row: row.split == "a")))
    loader = loader_of(dataset, columns=["dataset", "path", "split"])
    want = [(str(i), "m.csv", str(source.parent / f"{i}.mp4"), "a") for i in (0, 2)]
    assert sorted(clips_of(loader, "text", "dataset", "path", "split")) == want and not loader.left_out
    with pytest.raises(ClipfeedError, match="where filtered out 5"):
        loader_of(Dataset(source, where="motion_score > 99"))


def test_a_split_keeps_each_file_whole_and_in_its_place(listed):
    def parts(files, seed):
        rows = [{"path": f"{i}.mp4", "text": "x", "a": a, "b": a + 5} for a in (0, 5) for i in files]
        dataset = Dataset(listed(rows), segments=("a", "b"), segment_unit="frames")
        return [[row.key.split("@")[0] for row in part] for part in dataset.split(0.5, seed)]

    found = [parts(range(6), seed) for seed in range(3)]
    for seed, (rest, held) in enumerate(found):
        assert not set(rest) & set(held) and len(rest + held) == 12
        assert set(parts([4, 3, 1], seed)[1]) == set(held) & {"1.mp4", "3.mp4", "4.mp4"}
    # Stored checkpoints were trained on these sides.
    assert ["".join(sorted({key[0] for key in held})) for _, held in found] == ["045", "123", "02"]


@pytest.mark.parametrize("name", ["size", "offset", "location", "content", "reason"])
def test_a_column_may_be_named_like_one_that_the_index_keeps_for_itself(tmp_path, name):
    path = str(write_video(tmp_path / "a.mp4", 2))
    rows = [{"path": path, "text": "x", name: value} for value in (1, 7)]
    assert [row[name] for row in Dataset(rows, where=f"{name} > 5")] == [7]
