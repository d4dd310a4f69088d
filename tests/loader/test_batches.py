import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from clipfeed import ClipfeedError, VideoLoader, build_index, probe, read_clip
from tests.loader import seams
from tests.loader.common import fresh_clips, loader_of, plain


def test_the_source_alone_is_enough(data):
    loader = VideoLoader(data)
    batches = list(loader)
    assert len(batches) == len(loader) == loader.stats.batches
    assert sorted(key for key, _ in fresh_clips(batches)) == sorted(row.key for row in loader.index)
    assert {batch["video"].shape[1:] for batch in batches} == {(1, 3, 256, 256), (17, 3, 256, 256)}
    batch = batches[0]
    assert list(batch) == ["video", "text", "frame_indices", "key", "repeat"]
    assert [batch[name].dtype for name in ("video", "frame_indices", "repeat")] == [
        torch.uint8,
        torch.int64,
        torch.bool,
    ]
    assert batch["text"] == [f"about {key}" for key in batch["key"]]
    assert loader.stats.decoders == {"decord", "pyav"}


@pytest.mark.parametrize(
    "form", [{}, {"layout": "CTHW", "dtype": torch.bfloat16, "fit": "stretch", "decoder": "pyav"}]
)
@pytest.mark.parametrize(
    "options", [{}, {"clips_per_video": 3, "fps": 10}, {"start": "keyframe", "last_batch": "pad"}]
)
def test_a_clip_is_the_frames_that_it_names(data, options, form):
    for batch in loader_of(data, sizes=[(32, 16), (16, 32)], **options, **form):
        height, width = batch["video"].shape[-2:]
        for clip, key, frames in zip(batch["video"], batch["key"], batch["frame_indices"], strict=True):
            info = probe(data / key)
            assert torch.equal(clip, read_clip(data / key, frames, width=width, height=height, **form))
            assert (width > height) == (info.aspect > 1)
            assert options.get("start") != "keyframe" or frames[0] in info.keyframes
            gaps = (
                info.times[frames.numpy()]
                - info.times[frames[0]]
                - np.arange(len(frames)) / options.get("fps", 25)
            )
            assert np.abs(gaps).max() < 0.021


def test_random_crops_and_flips_are_crops_and_flips(data):
    loader = loader_of(
        data / "03.mp4", sizes=[(48, 48)], random_crop=True, random_flip=True, clips_per_video=40
    )
    whole, seen = read_clip(data / "03.mp4", range(15)), set()
    for batch in loader:
        for clip, frames in zip(batch["video"], batch["frame_indices"], strict=True):
            crops = {
                (x, flip): whole[frames][..., x : x + 48].flip([3] * flip)
                for x in range(17)
                for flip in (0, 1)
            }
            (match,) = [how for how, crop in crops.items() if torch.equal(crop, clip)]
            seen.add(match)
    assert len(seen) > 15 and {flip for _, flip in seen} == {0, 1}


def test_a_clip_depends_on_neither_batching_nor_the_other_samples(data):
    def clips(source, **options):
        batches = loader_of(
            source, random_crop=True, random_flip=True, clips_per_video=2, sizes=[(24, 24)], **options
        )
        return sorted(
            clip.tolist()
            for batch in batches
            for key, clip in zip(batch["key"], batch["video"], strict=True)
            if key == "09.mp4"
        )

    assert (
        clips(data)
        == clips(data, batch_size=5, prefetch_bytes=0)
        == clips(data / "09.mp4")
        != clips(data, seed=1)
    )


def test_validation_clips_are_the_same_in_every_epoch(data):
    loader = loader_of(data, shuffle=False, start="center")
    first = list(loader)
    assert plain(first) == plain(loader) and ("11.mp4", tuple(range(15, 24))) in fresh_clips(first)


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_videos_windows_come_from_one_pass(data, monkeypatch, num_workers):
    passes = []
    seams.before_pass(monkeypatch, lambda key, windows: passes.append(windows))
    assert len(fresh_clips(loader_of(data, clips_per_video=4, num_workers=num_workers))) == 14 * 4
    assert set(passes) == {4}


def test_workers_may_write_while_the_caller_is_in_inference_mode(data):
    loader = loader_of(data, transform=lambda sample, generator: sample | {"video": sample["video"].fill_(7)})
    with torch.inference_mode():  # as in Lightning's validation
        assert all((batch["video"] == 7).all() for batch in loader)


def test_options_in_other_forms_work_or_are_refused_by_name(data):
    sizes = [1, 2, 3, 1, 2, 3]
    assert plain(loader_of(data, batch_size=np.array(sizes), timeout=1e30)) == plain(
        loader_of(data, batch_size=sizes)
    )
    for name in ("token_strides", "bucket_weights", "transform"):
        with pytest.raises((TypeError, ValueError), match=f"{name} must"):
            loader_of(data, **{name: 4})


def noisy(sample, generator):
    return sample | {"video": sample["video"][:, 0].float(), "noise": torch.rand(2, generator=generator)}


def test_a_transform_has_its_own_generator(data):
    loader = loader_of(data, transform=noisy, columns=["Aesthetic Score", "fps"])
    batches = list(loader)
    assert plain(batches) == plain(
        loader_of(data, transform=noisy, columns=["Aesthetic Score", "fps"], num_workers=0)
    )
    noise = torch.cat([batch["noise"] for batch in (*batches, *loader)])
    assert len(noise.unique()) == 2 * 14 * 2 and batches[0]["video"].ndim == 4
    rows = {
        key: values
        for batch in batches
        for key, *values in zip(batch["key"], batch["Aesthetic Score"], batch["fps"], strict=True)
    }
    assert rows["03.mp4"] == [1.5, 25]


@pytest.mark.parametrize(
    "workers", [{}, {"num_workers": 2}, {"num_workers": 1, "multiprocessing_context": "spawn"}]
)
def test_torchs_dataloader_gives_the_same_batches(data, workers):
    own, other = (loader_of(data, last_batch="pad", clips_per_video=2, random_flip=True) for _ in range(2))
    wrapped = DataLoader(
        other.dataset, batch_sampler=other.batch_sampler, collate_fn=other.collate_fn, **workers
    )
    assert len(wrapped) == len(own)
    for _ in range(1 if workers else 2):
        assert plain(wrapped) == plain(own)


def test_samples_that_fit_no_bucket_are_listed(data):
    with pytest.warns(UserWarning, match="3 of 14 samples fit no bucket"):
        loader = loader_of(data, frames=9)
    assert [key for key, _ in loader.left_out] == ["00.mp4", "a.png", "b.jpg"]
    assert "with 6 frame(s) it is shorter" in loader.left_out[0].reason
    with pytest.raises(ClipfeedError, match=r"(?s)no sample is usable.*00\.mp4: at 64x48 it is smaller"):
        loader_of(data, sizes=[(99, 99)], upscale=False)
    with pytest.raises(ValueError, match="leaves no step"):
        list(loader_of(data, batch_size=99, last_batch="drop"))
    with pytest.raises(ValueError, match=r"no column 'score'.*aesthetic_score"):
        loader_of(data, columns=["score"])


@pytest.fixture
def latents(tmp_path):
    lines = []
    for i in range(7):
        torch.save(torch.randn(1, 4, 3 + i % 2 * 4 + (i == 6) * 9, 6, 10).half(), tmp_path / f"{i}.pt")
        text = {
            "prompt_embed": torch.randn(1, 8, 16).bfloat16(),
            "prompt_attention_mask": torch.ones(1, 8).long(),
        }
        torch.save(text | {"pooled_prompt_embed": torch.full((1, 5), float(i))}, tmp_path / f"{i}-text.pt")
        lines.append(f'{{"latent": "{i}.pt", "text": "t{i}", "text_fea": "{i}-text.pt"}}\n')
    (tmp_path / "list.jsonl").write_text("".join(lines))
    return build_index(tmp_path / "list.jsonl", latents=True)


@pytest.mark.parametrize("frames,lengths", [(None, {3, 7, 12}), ([2, 5], {2, 5})])
def test_latents_come_as_from_the_temporal_bucketeer(latents, tmp_path, frames, lengths):
    batches = list(VideoLoader(latents, frames=frames, batch_size=2))
    assert len(fresh_clips(batches)) == 7 and {batch["video"].shape[2] for batch in batches} == lengths
    for batch in batches:
        assert list(batch["text"]) == ["prompt_embeds", "prompt_attention_mask", "pooled_prompt_embeds"]
        for i, key in enumerate(batch["key"]):
            assert torch.equal(batch["video"][i], torch.load(tmp_path / key)[0][:, batch["frame_indices"][i]])
            assert batch["text"]["pooled_prompt_embeds"][i, 0] == int(key[0])
    with pytest.raises(ValueError, match=r"latents.*leave out sizes, fps"):
        VideoLoader(latents, sizes=[(8, 8)], fps=8)


@pytest.mark.filterwarnings("ignore:a sample was replaced")
def test_a_bad_latent_alone_in_its_bucket_is_replaced_from_another(latents, tmp_path):
    (tmp_path / "6.pt").write_bytes(b"junk")
    loader = VideoLoader(latents, batch_size=2, last_batch="pad")
    batches = list(loader)
    assert (
        len(batches) == len(loader)
        and len(fresh_clips(batches)) == 6
        and list(loader.stats.failures) == ["6.pt"]
    )


@pytest.mark.filterwarnings("ignore:a sample was replaced")
@pytest.mark.parametrize("good", [0, 1])
def test_stand_ins_for_latents_keep_a_batch_to_one_shape(tmp_path, good):
    for i in range(66):  # a bucket so large that a slot's own stand-ins may all be bad
        torch.save(torch.ones(4, 3, 2, 2 if i < 60 else i), tmp_path / f"{i}.pt")
    index = build_index(tmp_path)
    for i in range(good, 60):
        (tmp_path / f"{i}.pt").write_bytes(b"junk")
    loader = VideoLoader(index, batch_size=6, max_failure_rate=9)
    assert len(fresh_clips(loader)) == 6 + good and loader.stats.samples == 66


@pytest.mark.gpu
def test_batches_on_a_gpu_and_in_pinned_memory(data):
    assert all(batch["video"].is_pinned() for batch in loader_of(data, pin_memory=True))
    for there, here in zip(loader_of(data, device="cuda"), loader_of(data), strict=True):
        assert there["video"].is_cuda and (there["video"].cpu().float() - here["video"]).abs().mean() < 3
