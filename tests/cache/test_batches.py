"""A `LatentCache` gives what its loader gives, encoded."""

import pickle

import pytest
import torch

from clipfeed import ClipfeedError, Dataset, LatentCache, VideoLoader
from tests.cache.encoders import RANDOM, cache_of, check_against, clips, embed, fill, keep, loader_of, videos
from tests.loader.common import plain, worker_threads
from tests.media import write_image


def noisy(sample, generator):
    return sample | {"noise": torch.rand(2, generator=generator), "video": sample["video"][:2]}


@pytest.mark.parametrize(
    "options",
    [
        RANDOM | {"caption_dropout": 0.4, "columns": ["num_frames", "times", "path", "dataset"]},
        {"clips_per_video": 2, "fps": 20, "last_batch": "pad", "batch_size": 4},
        {"start": "tile", "random_flip": True, "num_workers": 0},
        {"start": "keyframe", "stride": 2, "layout": "CTHW", "dtype": torch.bfloat16, "prefetch_bytes": 0},
        {"sampling": "even", "random_crop": True, "crop_scale": (0.5, 1), "rank": 0, "world_size": 1},
        {"start": "head", "transform": noisy},
    ],
    ids=lambda options: "-".join(options),
)
def test_it_is_the_loader_encoded(data, folder, options):
    cache = cache_of(folder, data, 2, **options)
    fill(cache)
    check_against(cache, loader_of(data, **options), 2)


@pytest.mark.parametrize("options", [RANDOM, {"frames": [1, 5], "bucket_weights": [1, 1]}])
def test_windows_and_drawn_buckets_come_round_and_no_video_is_read(data, folder, options):
    cache, loader = cache_of(folder, data, 3, **options), loader_of(data, **options)
    expected = [sorted(clips(loader)) for _ in range(3)]
    assert expected[0] != expected[1] != expected[2]
    cache.encode_clips(keep, encoder="vae")
    for path in data.glob("*.mp4"):
        path.unlink()
    epochs = [clips(cache) for _ in range(6)]
    assert [sorted(each) for each in epochs] == expected * 2 and epochs[:3] != epochs[3:]


@pytest.mark.parametrize("shares", [({"repeats": 2.5}, {"repeats": 0.5}), ({"weight": 1}, {"weight": 2})])
def test_a_mixture_with_segments_and_several_captions(data, folder, tmp_path, shares):
    rows = [
        f"data/{i // 2}.mp4,{i % 2 * 0.24},{i % 2 * 0.24 + 0.24},{'l' * i},{'s' * (9 - i)}" for i in range(6)
    ]
    (manifest := tmp_path / "clips.csv").write_text("\n".join(["path,start,end,long,short", *rows]))
    (stills := tmp_path / "stills").mkdir()
    for i in range(3):
        write_image(stills / f"{i}.png", seed=i).with_suffix(".txt").write_text(f"still {i}")
    mixture = [
        Dataset(manifest, segments=("start", "end"), captions={"long": 1, "short": 1}, **shares[0]),
        Dataset(stills, sizes=[(24, 16)], frames=1, **shares[1]),
    ]
    options = RANDOM | {"caption_dropout": 0.2}
    cache = cache_of(folder, mixture, 2, **options)
    assert fill(cache)[1] == 5 + 6 + 3 + 1
    check_against(cache, loader_of(mixture, **options), 2)
    assert all(list(cache) for _ in range(6))  # whichever visits an epoch draws


def test_captions_are_padded_to_the_longest_or_to_a_length(data, folder):
    fill(cache_of(folder, data))
    for length in (None, 9):
        for batch in cache_of(folder, data, text_length=length, batch_size=1 + bool(length)):
            lengths = torch.tensor([len(text) + 1 for text in batch["text"]])
            real = torch.arange(length or lengths.max()) < lengths[:, None]
            assert torch.equal(batch["embeds_mask"], real) and "pooled_mask" not in batch
            assert torch.equal(batch["embeds"][..., 2], real * lengths[:, None].float())
    with pytest.raises(
        ClipfeedError, match=r"'embeds' of the caption 'aaaaaa' is \[7, 3\], but text_length is 6"
    ):
        next(iter(cache_of(folder, data, text_length=6, shuffle=False)))


def test_captions_of_one_length_are_padded_only_if_asked(data, folder):
    for path in data.glob("*.txt"):
        path.write_text("a cat")
    assert fill(cache_of(folder, data))[1] == 1
    assert "embeds_mask" not in next(iter(cache_of(folder, data)))
    batch = next(iter(cache_of(folder, data, text_length=8)))
    assert batch["embeds"].shape == (2, 8, 3) and batch["pooled"].shape == (2, 2)
    assert batch["embeds_mask"].sum(1).tolist() == [6, 6]


def test_a_mask_of_the_encoders_own_is_kept(data, folder):
    def masked(texts):
        return [x | {"embeds_mask": torch.arange(len(x["embeds"]))} for x in embed(texts)]

    cache = cache_of(folder, data, shuffle=False)
    cache.encode_clips(keep, encoder="vae"), cache.encode_captions(masked, encoder="t5")
    assert next(iter(cache))["embeds_mask"].tolist() == [[0, 1, 0], [0, 1, 2]]


def test_missing_entries_are_an_error_that_names_the_method(data, folder):
    cache = cache_of(folder, data, caption_dropout=0.1)
    assert cache.missing() == (6, 7) and not folder.exists()
    with pytest.raises(ClipfeedError, match=r"6 clips are missing.*encode_clips"):
        next(iter(cache))
    cache_of(folder, data).encode_clips(keep, encoder="vae")
    assert "embeds" not in next(iter(cache))  # a cache may hold clips alone
    assert fill(cache_of(folder, data)) == (0, 6)
    with pytest.raises(ClipfeedError, match=r"1 captions are missing.*encode_captions"):
        next(iter(cache))
    assert (cache.missing().clips, cache.missing().captions) == (0, 1)


@pytest.mark.parametrize("options", [RANDOM, {"frames": [1, 5], "bucket_weights": [1, 1]}])
def test_it_resumes_exactly_and_on_other_ranks(data, folder, options):
    cache = cache_of(folder, data, 2, **options)
    fill(cache), cache.set_epoch(3)
    batches = iter(cache)
    first, state, rest = next(batches), cache.state_dict(), list(batches)
    assert cache.epoch == 4 and cache.state_dict(consumed=1) == state
    resumed = cache_of(folder, data, 2, **options)
    resumed.load_state_dict(state)
    assert resumed.epoch == 3 and plain(pickle.loads(pickle.dumps(resumed))) == plain(resumed) == plain(rest)
    seen = []
    for rank in range(2):
        resumed = cache_of(folder, data, 2, rank=rank, world_size=2, **options)
        resumed.load_state_dict(state)
        seen += [
            x
            for batch in resumed
            for x, repeat in zip(clips([batch]), batch["repeat"], strict=True)
            if not repeat
        ]
    assert sorted(seen) == sorted(clips(rest)) and len(seen + clips([first])) == 6
    with pytest.raises(ValueError, match="variants is 3 here but 2 in the state"):
        cache_of(folder, data, 3, **options).load_state_dict(state)


def test_the_loader_keeps_its_own_position_and_threads_end(data, folder):
    loader = loader_of(data, **RANDOM)
    before, cache = set(worker_threads()), LatentCache(folder, loader)
    fill(cache), list(cache), next(iter(cache))
    assert (loader.epoch, cache.epoch, loader.stats.batches, cache.stats.batches) == (0, 1, 0, 4)
    assert set(worker_threads()) <= before
    assert plain(loader) == plain(loader_of(data, **RANDOM))


def test_mistakes_are_refused(data, folder, tmp_path):
    cache = cache_of(folder, data, columns=["fps"])
    for fn, error, message in [
        (lambda batch: batch["video"], TypeError, "must return a dict of tensors, not Tensor"),
        (lambda batch: {"x": [1, 2]}, TypeError, "'x' is a list"),
        (lambda batch: {"x": batch["video"][0]}, ValueError, "its first axis must be the batch's 2"),
        (lambda batch: {"fps": batch["video"]}, ValueError, "a batch has 'fps' already"),
        (lambda batch: {"x": batch["video"] / 0}, ClipfeedError, r"'x' of \d.mp4 holds NaN or infinity"),
    ]:
        with pytest.raises(error, match=message):
            cache.encode_clips(fn, encoder="vae")
    assert cache.encode_clips(keep, encoder="vae") == 6
    for fn, error, message in [
        (lambda texts: embed(texts)[1:], TypeError, "for each of its 6 texts, not 5"),
        (lambda texts: [{"video": torch.ones(1)} for _ in texts], ValueError, "a batch has 'video' already"),
    ]:
        with pytest.raises(error, match=message):
            cache.encode_captions(fn, encoder="t5")
    with pytest.raises(ClipfeedError, match="the encoder 'vae', not 'other'"):
        cache.encode_clips(keep, encoder="other")
    for encoder in ("", "x" * 257, None):
        with pytest.raises(ValueError, match="encoder must be a name"):
            cache.encode_captions(embed, encoder=encoder)
    with pytest.raises(ValueError, match="variants"):
        cache_of(folder, data, 0)
    with pytest.raises(TypeError, match="VideoLoader"):
        LatentCache(folder, data)
    torch.save(torch.zeros(4, 2, 2, 2), videos(tmp_path / "latents", []) / "a.pt")
    with pytest.raises(ValueError, match="latents already"):
        LatentCache(folder, VideoLoader(tmp_path / "latents"))


@pytest.mark.parametrize("name", ["text", "key", "width"])
def test_a_transform_whose_edit_would_be_dropped_is_refused(data, folder, name):
    cache = cache_of(folder, data, columns=["width"], transform=lambda sample, _: sample | {name: "edited"})
    with pytest.raises(ClipfeedError, match=f"the transform edits `{name}`"):
        cache.encode_clips(keep, encoder="vae")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64", "float8_e5m2"])
def test_only_finite_values_are_stored(data, folder, dtype):
    def encoder(last):
        rows = [[limits.max, limits.min, 0], [limits.tiny, -1, last]]
        return lambda batch: {"x": torch.tensor(rows, dtype=torch.float64).to(dtype)}

    limits = torch.finfo(dtype := getattr(torch, dtype))
    cache = cache_of(folder, data / "[01].mp4", shuffle=False, num_workers=0)
    for bad in (float("nan"), float("inf"), -float("inf")):
        with pytest.raises(ClipfeedError, match=r"'x' of \S*1\.mp4.* holds NaN or infinity"):
            cache.encode_clips(encoder(bad), encoder="vae")
    assert cache.encode_clips(encoder(1), encoder="vae") == 2
    (batch,) = cache
    assert batch["x"].dtype == dtype and torch.equal(batch["x"].double(), encoder(1)(batch)["x"].double())
