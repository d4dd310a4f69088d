"""An array has a row for each frame of its video, and is cut to the clip's."""

import itertools
import json
import threading
import zipfile

import numpy as np
import pyarrow as pa
import pytest
import torch
from pyarrow import parquet
from safetensors.torch import save_file
from torch.utils.data import DataLoader

from clipfeed import Dataset, LatentCache, Stream, VideoLoader
from tests.cache.encoders import check_against, keep
from tests.index.common import write_tar
from tests.index.forms import write_zip
from tests.loader.common import plain
from tests.media import write_video
from tests.servers import serve_http
from tests.streams.common import clips_of

pytestmark = pytest.mark.filterwarnings("ignore:.*(no caption|were left out)")
FRAMES = 20
OPTIONS = {"sizes": [(8, 8)], "frames": 5, "batch_size": 2}


def poses(i, dtype=torch.float32, frames=FRAMES):
    return (torch.arange(frames * 6).reshape(frames, 2, 3) + i).to(dtype)


@pytest.fixture
def videos(tmp_path):
    folder = tmp_path / "videos"
    folder.mkdir()
    for i in range(3):
        write_video(folder / f"{i}.mp4", FRAMES, seed=i)
        np.save(folder / f"{i}.npy", poses(i).numpy())
    return folder


def loader_of(source, stream="{stem}.*", dataset=None, **options):
    return VideoLoader(
        Dataset(source, streams={"poses": Stream(stream, kind="array")}, **dataset or {}), **OPTIONS | options
    )


def check(batches, dtype=torch.float32, count=3):
    clips = clips_of(batches)
    assert len(clips) == count
    for clip in clips:
        want = poses(int(clip["key"].rpartition("/")[2][0]), dtype)[clip["frame_indices"]]
        assert clip["poses"].dtype == dtype and torch.equal(clip["poses"], want)


@pytest.mark.parametrize("options", [{}, {"fps": 60}, {"stride": 3}, {"sampling": "even"}, {"frames": 1}])
def test_it_is_cut_to_the_clips_frames(videos, options):
    check(loader_of(videos, **options))


def test_windows_that_share_a_decoder_and_ranges(videos):
    check(loader_of(videos, clips_per_video=3, transform=lambda sample, _: sample), count=9)
    rows = [{"path": str(videos / "1.mp4"), "from": start, "to": start + 6} for start in (2, 12)]
    check(loader_of(rows, dataset={"segments": ("from", "to"), "segment_unit": "frames"}), count=2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int16, torch.bool, torch.float64])
def test_every_format_keeps_its_dtype(videos, dtype):
    torch.save(poses(0, dtype).permute(2, 1, 0).contiguous().permute(2, 1, 0), videos / "0.own.pt")
    torch.save({"other": torch.ones(2), "poses": poses(1, dtype)}, videos / "1.own.pt")
    save_file({"x": poses(2, dtype)}, videos / "2.own.safetensors")
    check(loader_of(videos, "{stem}.own.*"), dtype)


def test_dtypes_that_differ_lose_nothing(videos):
    np.save(videos / "1.npy", poses(1).numpy().astype(">i8"))
    check(loader_of(videos), torch.float64)


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("name", ["videos", "s.tar", "s.zip"])
def test_in_archives_and_at_urls(videos, tmp_path, name, remote):
    members = [(path.name, path) for path in sorted(videos.iterdir())]
    write_tar(tmp_path / "s.tar", members), write_zip(tmp_path / "s.zip", members, zipfile.ZIP_DEFLATED)
    with serve_http(tmp_path) as server:
        check(loader_of(f"{server.url}/{name}" if remote else tmp_path / name))


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "paths"])
def test_a_column(videos, form):
    rows = [{"path": f"{i}.mp4", "p": f"{i}.npy" if form == "paths" else poses(i).tolist()} for i in range(3)]
    manifest = videos / f"m.{form}"
    if form == "csv":
        manifest.write_text("path,p\n" + "".join(f'{row["path"]},"{row["p"]}"\n' for row in rows))
    elif form == "parquet":
        parquet.write_table(pa.Table.from_pylist(rows), manifest)
    else:
        manifest.write_text("\n".join(map(json.dumps, rows)))
    check(loader_of(manifest, "p"), torch.float32 if form == "paths" else torch.float64)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (poses(1, frames=19), "1.pt has 19 rows, but the video has 20 frames"),
        (poses(1)[:, 0], "1.pt has rows of [3], but most have [2, 3]"),
        (torch.tensor(1), "no rows of numbers"),
        ({"a": poses(1), "b": poses(1)}, "it holds a, b; name the stream after one"),
        (None, "missing"),
    ],
)
def test_a_file_that_does_not_fit(videos, content, reason):
    (videos / "1.npy").unlink()
    if content is not None:
        torch.save(content, videos / "1.pt")
    loader = loader_of(videos)
    ((key, why),) = loader.left_out
    assert key == "1.mp4" and reason in why
    check(loader, count=2)


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ([[1], [1, 2]], "rows of one shape"),
        (["a", "b"], "numbers"),
        ([1.5], "the list has 1 rows"),
        (None, "missing"),
    ],
)
def test_a_cell_that_does_not_fit(videos, cell, reason):
    rows = [{"path": str(videos / f"{i}.mp4"), "p": x} for i, x in enumerate([[None] * FRAMES, cell])]
    loader = loader_of(rows, "p")
    assert reason in loader.left_out[0].reason and next(iter(loader))["poses"].isnan().all()


@pytest.mark.filterwarnings("ignore:a sample was replaced")
def test_one_that_changes_makes_a_bad_sample(videos):
    loader = loader_of(videos)
    np.save(videos / "1.npy", poses(7).numpy())
    check(loader)
    assert "1.npy: it has changed" in loader.stats.failures["1.mp4"]


def test_in_a_cache(videos, tmp_path):
    def filled(source, stream):
        cache = LatentCache(tmp_path / "cache", loader_of(source, stream))
        count = cache.encode_clips(keep, encoder="vae")
        check_against(cache, loader_of(source, stream))
        return count

    assert filled(videos, "{stem}.npy") == 3
    np.save(videos / "1.npy", poses(7).numpy())
    assert [filled(videos, "{stem}.npy") for _ in range(2)] == [1, 0]
    rows = [[{"path": str(videos / "0.mp4"), "p": [value] * FRAMES}] for value in (1, 2, 1)]
    assert [filled(each, "p") for each in rows] == [1, 1, 0]


def test_in_a_toml_file_and_a_data_loader(videos):
    (videos / "c.toml").write_text(
        "sizes = [[8, 8]]\nframes = 5\nbatch_size = 2\n[[datasets]]\nsource = '.'\n"
        "streams.poses = { source = '{stem}.npy', kind = 'array' }"
    )
    loader = VideoLoader.from_config(videos / "c.toml")
    adapted = DataLoader(
        loader.dataset, batch_sampler=loader.batch_sampler, collate_fn=loader.collate_fn, num_workers=1
    )
    assert plain(adapted) == plain(loader_of(videos))


def test_only_samples_that_train_decide_the_shape_and_the_dtype(videos):
    for i in (1, 2):
        np.save(videos / f"{i}.npy", np.zeros((FRAMES, 7)))
    check(loader_of(videos, dataset={"where": "key == 0.mp4"}), count=1)
    for i in (1, 2):
        np.save(videos / f"{i}.npy", np.zeros((7, FRAMES)))
    check(loader_of(videos), count=1)


def test_a_cache_knows_the_dtype_that_its_encoder_saw(videos, tmp_path):
    assert LatentCache(tmp_path / "cache", loader_of(videos)).encode_clips(keep, encoder="vae") == 3
    np.save(videos / "1.npy", poses(1, torch.float64).numpy())
    assert LatentCache(tmp_path / "cache", loader_of(videos)).missing().clips == 3


def test_remote_rows_are_fetched_ahead_and_alone(tmp_path):
    write_video(tmp_path / "0.mp4", FRAMES)
    np.save(tmp_path / "0.npy", np.ones((FRAMES, 100_000), np.uint8))
    with serve_http(tmp_path) as server:
        loader = loader_of(
            [{"path": str(tmp_path / "0.mp4"), "p": f"{server.url}/0.npy"}] * 8, "p", num_workers=1
        )
        server.reset_counts()
        together = threading.Barrier(4, timeout=30)  # more than the threads that decode

        def intercept(_):
            if next(count) < together.parties:
                together.wait()

        count, server.intercept = itertools.count(), intercept
        batches = iter(loader)
        assert next(batches)["poses"].all() and not together.broken
        batches.close()
        loader = loader_of(
            [{"path": str(tmp_path / "0.mp4"), "p": f"{server.url}/0.npy"}], "p", num_workers=0
        )
        server.reset_counts()
        assert next(iter(loader))["poses"].all() and server.bytes_sent < FRAMES * 100_000 / 2


def test_tensors_need_their_kind():
    with pytest.raises(ValueError, match="give kind='array'"):
        Stream("{stem}.npy")
