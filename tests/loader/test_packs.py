"""Batches of clips of any shapes."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from click.testing import CliRunner
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader

from clipfeed import Audio, ClipfeedError, Dataset, LatentCache, Stream, VideoLoader, read_clip
from clipfeed.cli import main
from clipfeed.errors import LeftOutWarning
from tests.servers import serve_http

PACKED = {"max_pixels": 48 * 48, "frames": [1, 5, 9, 17], "pack": True, "max_tokens": 70, "num_workers": 2}


def plain(batches):
    return [tree_map_only(torch.Tensor, torch.Tensor.tolist, batch) for batch in batches]


def rows_of(data):
    return [{"path": str(data / x.key), "text": x.text, "words": 3 * i} for i, x in enumerate(Dataset(data))]


def test_a_pack_lists_its_clips_and_says_where_their_tokens_lie(data):
    options = PACKED | {"extra_tokens": "words", "pack_multiple": 8, "columns": ["words", "path", "flip"]}
    batches = list(VideoLoader(Dataset(rows_of(data), repeats=2), **options))
    assert sum(len(batch["key"]) for batch in batches) == 28
    assert any(len({clip.shape for clip in batch["video"]}) > 1 for batch in batches)
    for batch in batches:
        lengths = []
        for i, clip in enumerate(batch["video"]):
            frames, _, height, width = clip.shape
            want = read_clip(batch["path"][i], batch["frame_indices"][i], width=width, height=height)
            assert torch.equal(clip, want)
            assert batch["grid"][i].tolist() == [(frames + 3) // 4, height // 16, width // 16]
            lengths.append((int(batch["grid"][i].prod()) + batch["words"][i] + 7) // 8 * 8)
        assert (
            batch["cu_seqlens"].diff().tolist() == lengths
            and batch["cu_seqlens"][0] == 0 < sum(lengths) <= 70
        )
        assert (batch["grid"].dtype, batch["cu_seqlens"].dtype) == (torch.int64, torch.int32)
        assert batch["flip"].shape == batch["repeat"].shape == (len(lengths),)


def halved(sample, generator):
    return sample | {"half": sample["video"][::2], "one": torch.ones(1)}


@pytest.mark.parametrize("options", [{}, {"transform": halved}, {"clips_per_video": 2}, {"start": "tile"}])
def test_every_way_to_read_gives_the_same_packs(data, options):
    def make(source=data, **more):
        before = Dataset(source, streams={"before": Stream("video", offsets=[-0.1])}, frames=[1, 3])
        return VideoLoader([Dataset(source), before], **PACKED | options | more, audio=Audio(8000))

    want, loader = plain(make(num_workers=0)), make()
    assert any(None in x["before"] and any(x["before"]) for x in want)
    assert plain(make()) == want
    assert (
        plain(DataLoader(loader.dataset, batch_sampler=loader.batch_sampler, collate_fn=loader.collate_fn))
        == want
    )
    with ThreadPoolExecutor(2) as pool, serve_http(data) as server:
        assert plain(make(executor=pool)) == plain(make(f"{server.url}/metadata.csv")) == want


@pytest.mark.filterwarnings("ignore:a sample was replaced")
def test_a_stand_in_never_passes_the_budget(own_data):
    loader = VideoLoader(Dataset(rows_of(own_data), repeats=6), **PACKED, extra_tokens="words")
    for name in ("00.mp4", "06.mp4"):
        (own_data / name).write_bytes(bytes((own_data / name).stat().st_size))
    batches = list(loader)
    assert len(batches) == len(loader) and all(0 < batch["cu_seqlens"][-1] <= 70 for batch in batches)
    assert sum(int((~batch["repeat"]).sum()) for batch in batches) == 12 * 6 and loader.stats.repeats


def test_a_cache_gives_the_same_packs(data, tmp_path):
    loader = VideoLoader(rows_of(data), **PACKED, extra_tokens="words", columns=["words", "crop"])
    cache = LatentCache(tmp_path, loader)
    cache.encode_clips(lambda batch: {"latents": batch["video"][..., ::8, ::8]}, encoder="vae")
    cache.encode_captions(lambda texts: [{"letters": torch.ones(len(x), 2)} for x in texts], encoder="t5")
    for cached, batch in zip(plain(cache), loader, strict=True):
        batch["latents"] = [clip[..., ::8, ::8] for clip in batch.pop("video")]
        batch["letters"] = [torch.ones(len(x), 2) for x in batch["text"]]
        assert [cached] == plain([batch])


def test_stored_latents_are_packed_and_cut_to_the_budget(tmp_path):
    for i in range(6):
        tensors = {"latent": torch.full((4, 1 + 3 * i, 4, 6), float(i)), "prompt_embed": torch.ones(2 + i, 8)}
        torch.save(tensors, tmp_path / f"{i}.pt")
    got = {
        key: (tuple(clip.shape), len(text))
        for batch in VideoLoader(tmp_path, pack=True, max_tokens=60)
        for key, clip, text in zip(batch["key"], batch["video"], batch["text"]["prompt_embeds"], strict=True)
    }
    assert got == {f"{i}.pt": ((4, min(1 + 3 * i, 10), 4, 6), 2 + i) for i in range(6)}


def test_a_count_of_tokens_that_is_missing_or_too_large_leaves_its_sample_out(data):
    rows = rows_of(data)
    rows[0]["words"], rows[1]["words"] = None, 500
    with pytest.warns(LeftOutWarning):
        reasons = [x.reason for x in VideoLoader(rows, **PACKED, extra_tokens="words").left_out]
    assert len(reasons) == 2 and "'words' is empty" in reasons[0] and "500 extra tokens" in reasons[1]


def test_the_plan_shows_how_full_they_are(data):
    flags = ["plan", str(data), "--max-pixels", "2304", "--pack", "--max-tokens", "70", "--extra-tokens", "2"]
    batches = list(VideoLoader(data, **PACKED | {"frames": None}, extra_tokens=2))
    fill = sum(int(batch["cu_seqlens"][-1]) for batch in batches) / 70 / len(batches)
    assert json.loads(CliRunner().invoke(main, [*flags, "--json"]).stdout)["fill"] == pytest.approx(fill)
    assert f"{fill:.1%} full" in CliRunner().invoke(main, flags).stdout


@pytest.mark.parametrize(
    "options,names",
    [
        ({"sizes": [(16, 16)]}, "sizes or max_pixels"),
        ({"max_tokens": None}, "pack.*max_tokens"),
        ({"sync_buckets": True}, "pack.*sync_buckets"),
        ({"last_batch": "pad"}, "pack.*last_batch"),
        ({"views": (2, 1)}, "views.*pack"),
        ({"pack": False, "pack_multiple": 8}, "pack_multiple.*pack"),
        ({"pack": False, "extra_tokens": "words"}, "extra_tokens.*pack"),
        ({"max_pixels": 100}, "max_pixels.*token_strides"),
        ({"bucket_weights": {(48, 32): 1}}, "bucket_weights.*max_pixels"),
    ],
)
def test_options_that_have_no_meaning_together_are_both_named(data, options, names):
    with pytest.raises(ValueError, match=names):
        VideoLoader(data, **PACKED | options)


@pytest.mark.parametrize("own", [{"max_tokens": 50}, {"batch_size": 2}])
def test_the_datasets_share_the_budget(data, own):
    with pytest.raises(ValueError, match=f"pack.*{next(iter(own))}"):
        VideoLoader([Dataset(data), Dataset(data, **own)], **PACKED)


def test_without_packs_a_clip_past_the_budget_goes_alone(data):
    with pytest.warns(UserWarning, match="64x48x5 costs more than max_tokens"):
        loader = VideoLoader(data, sizes=[(64, 48)], frames=[1, 5], max_tokens=20)
    assert {len(batch["key"]) for batch in loader} == {1}


def test_a_count_of_tokens_with_a_point_for_its_thousands(data, tmp_path):
    (tmp_path / "m.csv").write_text(f"path;text;tokens\n{data}/00.mp4;x;12\n{data}/01.mp4;y;1.200\n")
    with pytest.raises(ClipfeedError, match=r"01\.mp4, 1\.2 is no whole number"):
        VideoLoader(tmp_path / "m.csv", pack=True, max_tokens=9000, extra_tokens="tokens")
