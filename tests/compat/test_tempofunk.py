import json
import os
import subprocess
import sys

import numpy as np
import pytest

from clipfeed import ClipfeedError, FunkLoaderStream, StorageError
from tests.servers import serve_http

datasets = pytest.importorskip("datasets")

pytestmark = pytest.mark.filterwarnings(
    "error::ResourceWarning", "error::pytest.PytestUnraisableExceptionWarning"
)


def metadata(i):
    return {
        "id": i,
        "description": "é 猫",
        "videourl": None,
        "categories": ["a", "b"],
        "duration": 1.5,
        "x": {},
    }


def video(i):
    return np.random.default_rng(i).random((1 + i % 2, 4, 64, 64)).astype(["f2", "f8", ">f4"][i % 3])


def write(folder, count):
    for kind in ("videos", "prompts", "metadata"):
        (folder / "data" / kind).mkdir(parents=True)
    (folder / "data/id_list.json").write_text(json.dumps([f"v{i}" for i in range(count)]))
    for i in range(count):
        np.save(folder / f"data/videos/v{i}.npy", video(i))
        np.save(folder / f"data/prompts/v{i}.npy", np.full((1, 77, 768), i, ["f2", "f4"][i % 2]))
        (folder / f"data/metadata/v{i}.json").write_bytes(
            json.dumps(metadata(i), ensure_ascii=False).encode()
        )
    return folder


def prepared(base, cache):
    builder = FunkLoaderStream(base_path=base, cache_dir=cache)
    builder.download_and_prepare()
    return builder.as_dataset()


def streamed(base, cache):
    return FunkLoaderStream(base_path=base, cache_dir=cache).as_streaming_dataset()


def check_rows(splits, lengths):
    rows = {name: list(split) for name, split in splits.items()}
    assert {name: len(split) for name, split in rows.items()} == lengths
    for i, row in enumerate(row for split in rows.values() for row in split):
        assert np.array_equal(row.pop("video"), video(i))
        assert np.array_equal(row.pop("prompt"), np.full((1, 77, 768), i))
        texts = {
            "id": str(i),
            "description": "é 猫",
            "categories": "['a', 'b']",
            "full_metadata": str(metadata(i)),
        }
        assert row == {**texts, "videourl": None, "duration": 1.5}


@pytest.mark.parametrize("load", [prepared, streamed])
def test_splits_of_twenty_with_mixed_float_widths(tmp_path, load, capsys):
    splits = load(write(tmp_path, 21), tmp_path / "cache")
    check_rows(splits, {"split_0": 20, "split_1": 1})
    features = splits["split_0"].features
    assert " ".join(features) == "id prompt video description videourl categories duration full_metadata"
    assert (features["video"].feature.dtype, features["prompt"].dtype) == ("float64", "float32")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("load", [prepared, streamed])
def test_a_remote_folder(tmp_path, load):
    with serve_http(write(tmp_path, 2)) as server:
        check_rows(load(server.url, tmp_path / "cache"), {"split_0": 2})


def test_two_folders_share_a_cache_but_not_their_rows(tmp_path):
    for count in (1, 2):
        check_rows(prepared(write(tmp_path / str(count), count), tmp_path / "cache"), {"split_0": count})


@pytest.mark.parametrize("load", [prepared, streamed])
def test_a_missing_file_is_reported_with_its_id(tmp_path, load):
    (write(tmp_path, 2) / "data/prompts/v1.npy").unlink()
    with pytest.raises(StorageError, match=r"id v1: data/prompts/v1\.npy: No such file"):
        list(load(tmp_path, tmp_path / "cache")["split_0"])


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        (
            "videos/v0.npy",
            lambda path: np.save(path, np.zeros((2, 4, 32, 32))),
            r"has the shape \(2, 4, 32, 32\)",
        ),
        ("videos/v0.npy", lambda path: np.save(path, np.array([{}])), "allow_pickle"),
        ("prompts/v0.npy", lambda path: os.truncate(path, 500), ""),
        ("metadata/v0.json", lambda path: path.write_text('{"id": 1}'), "has no description"),
        ("id_list.json", lambda path: path.write_text("{}"), "must be a list"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, spoil, message):
    spoil(write(tmp_path, 1) / "data" / name)
    with pytest.raises(ClipfeedError, match=f"{name}: .*{message}"):
        list(streamed(tmp_path, tmp_path / "cache")["split_0"])


def run(code, *arguments, **variables):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_the_locale_does_not_matter(tmp_path):
    code = """import sys, clipfeed
splits = clipfeed.FunkLoaderStream(base_path=sys.argv[1], cache_dir=sys.argv[1]).as_streaming_dataset()
print(ascii(next(iter(splits["split_0"]))["description"]))"""
    result = run(code, write(tmp_path, 1), LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert result.stdout.strip() == ascii("é 猫"), result.stderr


def test_without_datasets_the_error_says_what_to_install():
    result = run(
        "import sys; sys.modules['datasets'] = None; from clipfeed import FunkLoaderStream as F; F()"
    )
    assert "ImportError: FunkLoaderStream needs the datasets package: pip install" in result.stderr
