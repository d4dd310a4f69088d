"""Only what changed is encoded, and nothing stale is used."""

import shutil

import pytest
import torch

from clipfeed import ClipfeedError, Dataset
from tests.cache.common import stored
from tests.cache.encoders import RANDOM, cache_of, check_against, clips, fill, loader_of, videos
from tests.media import write_image, write_video
from tests.servers import serve_http


def windows(cache, epochs):
    """Without their keys."""
    return sorted(clip[1:] for _ in range(epochs) for clip in clips(cache))


def test_adding_editing_and_replacing(data, folder):
    def refill(variants=1, **options):
        return fill(cache_of(folder, data, variants, **RANDOM | options))

    assert refill() == (6, 6)
    assert refill() == refill(batch_size=5, shuffle=False, decoder="pyav", columns=["times"]) == (0, 0)
    videos(data, [10, 11])  # they sort before most of the others
    (data / "3.txt").write_text("edited")
    assert refill() == (2, 3)
    write_video(data / "2.mp4", 12, seed=99)
    assert refill() == (1, 0)
    shutil.copy(data / "0.mp4", data / "copy.mp4"), shutil.copy(data / "0.txt", data / "copy.txt")
    assert refill() == (1, 0)
    assert refill(variants=3) == (18, 0)
    check_against(cache_of(folder, data, 3, **RANDOM), loader_of(data, **RANDOM), 3)


@pytest.mark.parametrize(
    "change",
    [
        {"sizes": [(16, 8)]}, {"frames": [4]}, {"fps": 20}, {"stride": 2}, {"start": "center"}, {"seed": 1},
        {"sampling": "even"}, {"fit": "stretch"}, {"random_flip": False}, {"crop_scale": (0.5, 0.5)},
        {"interpolation": "bicubic"}, {"dtype": torch.half}, {"layout": "CTHW"}, {"clips_per_video": 2},
        {"normalize": (0.5, 0.25)}, {"transform": lambda sample, _: sample | {"video": -sample["video"]}},
    ],
    ids=lambda change: next(iter(change)),
)  # fmt: skip
def test_no_option_gets_anothers_entries(data, folder, change):
    options = RANDOM | {"dtype": torch.float32}
    fill(cache_of(folder, data, **options))
    cache = cache_of(folder, data, **options | change)
    assert fill(cache)[0] > 0
    check_against(cache, loader_of(data, **options | change))


@pytest.mark.parametrize(
    "options",
    [{}, {"start": "head"}, {"start": "head", "random_flip": True}, {"frames": [12], "fps": 25},
     {"frames": [12], "sizes": [(20, 16)], "random_crop": True}, {"frames": [1, 5], "stride": 2}],
)  # fmt: skip
def test_a_window_that_is_drawn_twice_is_encoded_once(data, folder, options):
    write_image(data / "still.png")
    options = {"frames": [1, 5]} | options | {"frames": sorted({1, *options.get("frames", [5])})}
    loader, cache = loader_of(data, **options), cache_of(folder, data, 5, **options)
    assert fill(cache)[0] == len(set(windows(loader, 5))) < 35
    check_against(cache, loader, 5)


def test_moving_and_renaming_encode_nothing(data, folder, tmp_path):
    """The loader draws by key, so it would give other windows now."""

    def cached(home, variants=2):
        rows = (f"{home}/{path.name},x\n" for path in sorted(data.glob("*.mp4")))
        (manifest := tmp_path / "lists" / "clips.csv").parent.mkdir(exist_ok=True)
        manifest.write_text("path,text\n" + "".join(rows))
        return cache_of(folder, manifest, variants, clips_per_video=2, fps=20, **RANDOM)

    assert fill(cached(data)) == (24, 1)
    before = windows(cached(data), 2)
    with serve_http(tmp_path) as server:
        assert cached(f"{server.url}/data").missing() == (0, 0)
    data = data.rename(tmp_path / "moved")
    (data / "0.mp4").rename(data / "z.mp4")
    assert fill(cached(data)) == (0, 0) and cached(data).prune() == 0 and windows(cached(data), 2) == before
    assert fill(cached(data, 3)) == (12, 0) and windows(cached(data, 3), 2) == before
    assert cached(data).prune() == 12 and cached(data).missing() == (0, 0)


def test_adding_videos_draws_no_others_bucket_again(data, folder):
    """The loader draws buckets by position."""
    options = RANDOM | {"frames": [1, 3, 5], "bucket_weights": [1, 1, 1]}
    assert fill(cache_of(folder, data, 2, **options))[0] == 12
    before = windows(cache_of(folder, data, 2, **options), 2)
    videos(data, [10])
    assert fill(cache_of(folder, data, 2, **options))[0] == 2
    assert set(windows(cache_of(folder, data, 2, **options), 2)) > set(before)
    cache = cache_of(folder, data, 2, **options | {"bucket_weights": [1, 0, 0]})
    assert 0 < fill(cache)[0] < 14
    check_against(cache, loader_of(data, **options | {"bucket_weights": [1, 0, 0]}), 2)


def test_a_segments_range_is_part_of_its_key(data, folder, tmp_path):
    def dataset(*ranges):
        rows = "".join(f"data/0.mp4,x,{start},{end}\n" for start, end in ranges)
        (tmp_path / "clips.csv").write_text("path,text,start,end\n" + rows)
        return Dataset(tmp_path / "clips.csv", segments=("start", "end"), segment_unit="frames", start="head")

    assert fill(cache_of(folder, dataset((0, 6), (6, 12))))[0] == 2
    changed = dataset((6, 12), (3, 9))
    assert fill(cache_of(folder, changed))[0] == 1
    check_against(cache_of(folder, changed), loader_of(changed))


def test_only_pruning_deletes(data, folder):
    fill(cache_of(folder, data, 2, **RANDOM))
    away = (data / "5.mp4").rename(data.parent / "5.mp4")
    (data / "0.txt").write_text("edited")
    cache = cache_of(folder, data, **RANDOM)
    fill(cache), list(cache)
    assert [len(stored(folder, kind)) for kind in ("clips", "captions")] == [12, 7]
    with pytest.raises(ClipfeedError, match=r"7 of 12 clips and 2 of 7 captions would go.*force=True"):
        cache.prune()
    assert (cache.prune(dry_run=True), cache.prune(force=True), cache.prune()) == (7 + 2, 7 + 2, 0)
    check_against(cache, loader_of(data, **RANDOM))
    away.rename(data / "5.mp4")
    assert cache_of(folder, data, 2, **RANDOM).missing() == (7, 1)


def test_the_keys_are_pinned(tmp_path, folder):
    """Other keys would have everything in every cache encoded again."""
    frames = b"".join(b"FRAME\n" + bytes([i]) * (64 * 48 * 3 // 2) for i in range(9))
    (data := videos(tmp_path / "data", [])).joinpath("a.txt").write_text("é")
    (data / "a.y4m").write_bytes(b"YUV4MPEG2 W64 H48 F25:1 Ip A1:1 C420jpeg\n" + frames)
    fill(cache_of(folder, data, **RANDOM))
    fill(cache_of(folder, data, fps=20, dtype=torch.half, normalize=(0.5, 0.25), layout="CTHW"))
    keys = [entry.key for kind in ("clips", "captions") for entry in stored(folder, kind)]
    assert keys == [
        "0fb104ef4d9c222368d81e7db89a9197",
        "5683b68cce3da16f428c8b4e318d67fb",
        "d4b1b0202b21bb84e60a3d272ecab0db",
    ]
