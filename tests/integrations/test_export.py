"""A cache, written as musubi-tuner reads it."""

import os
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from clipfeed import ClipfeedError, LatentCache, VideoLoader
from tests.integrations.test_dataset_files import VIDEOS, files, load  # noqa: F401
from tests.media import write_video

pytestmark = pytest.mark.filterwarnings("ignore:.*were left out")
CHUNKS = VIDEOS + 'target_frames = [9]\nframe_extraction = "chunk"\nsource_fps = 24.0\nnum_repeats = 3\n'


def encode(batch):
    latents = batch["video"][:, ::4, :, ::8, ::8].transpose(1, 2).bfloat16()
    return {"latents": latents, "latents_image": latents * 2, "clip": latents.flatten(1)[:, :4].half()}


def filled(loader, folder="ours"):
    cache = LatentCache(folder, loader)
    cache.encode_clips(encode, encoder="vae")
    cache.encode_captions(lambda texts: [{"t5": torch.ones(len(x), 2)} for x in texts], encoder="t5")
    return cache


def export(loader, folder="theirs"):
    return filled(loader).export(folder, format="musubi", model="wan")


def names(folder="theirs"):
    return sorted(path.name.removesuffix(".safetensors") for path in Path(folder).iterdir())


def test_names_tensors_and_metadata():
    loader = load(CHUNKS)
    assert export(loader) == 3
    assert names() == ["a_00000-009_0064x0048_wan", "a_00009-009_0064x0048_wan", "a_wan_te"]
    want = encode(next(batch for batch in loader if batch["frame_indices"][0, 0]))
    got = load_file("theirs/a_00009-009_0064x0048_wan.safetensors")
    assert sorted(got) == ["clip_float16", "latents_3x6x8_bfloat16", "latents_image_3x6x8_bfloat16"]
    assert torch.equal(got["latents_image_3x6x8_bfloat16"], want["latents_image"][0])
    with safe_open("theirs/a_wan_te.safetensors", "pt") as file:
        assert file.keys() == ["varlen_t5_float32"] and file.metadata()["caption1"] == "a"


def test_only_changes_are_written_and_only_its_own_files_are_removed():
    assert (export(load(CHUNKS)), export(load(CHUNKS))) == (3, 0)
    Path("videos/a.txt").write_text("edited")
    os.truncate("theirs/a_00000-009_0064x0048_wan.safetensors", 900)
    assert export(load(CHUNKS)) == 2
    save_file({"x": torch.ones(1)}, "theirs/z_00000-009_0064x0048_wan.safetensors")
    Path("theirs/notes.txt").touch()
    write_video(Path("videos/a.mp4"), 15, 128, 96, seed=5)
    with pytest.warns(UserWarning, match="1 other file.*z_00000"):
        assert export(load(CHUNKS)) == 1
    assert names() == ["a_00000-009_0064x0048_wan", "a_wan_te", "notes.txt", "z_00000-009_0064x0048_wan"]
    save_file({"x": torch.ones(1)}, "theirs/a_wan_te.safetensors")
    with pytest.raises(ClipfeedError, match=r"a_wan_te\.safetensors is not from an export"):
        export(load(CHUNKS))


def test_each_dataset_goes_to_its_own_folder_and_images_never_among_videos():
    text = CHUNKS + 'cache_directory = "v"\n'
    text += '[[datasets]]\nimage_directory = "images"\nresolution = 64\ncache_directory = "i"'
    with pytest.raises(ClipfeedError, match="images among videos"):
        export(load(text))
    assert (export(load(text), "i"), export(load(text), None)) == (2, 3)
    assert names("i") == ["small_0050x0040_wan", "small_wan_te"] and not Path("theirs").exists()


def test_any_loader_can_be_exported():
    export(VideoLoader("videos/a.mp4", sizes=[(32, 32)], frames=13, start="tile"))
    assert names() == ["a_00000-013_0032x0032_wan", "a_00013-013_0032x0032_wan", "a_wan_te"]


def test_what_the_trainer_cannot_hold_is_refused():
    options = {"sizes": [(32, 32)], "frames": 5, "start": "head"}
    with pytest.raises(ClipfeedError, match="several captions"):
        export(VideoLoader("videos", **options, caption_dropout=0.1))
    with pytest.raises(ClipfeedError, match="call encode_clips first"):
        LatentCache("empty", VideoLoader("videos", **options)).export("theirs", format="musubi", model="wan")
    with pytest.raises(ClipfeedError, match="must return 'llm'"):
        filled(VideoLoader("videos", **options)).export("theirs", format="musubi", model="hunyuan_video")
    write_video(Path("videos/more/a.mp4"), 9, seed=9)
    with pytest.raises(ClipfeedError, match="have one stem"):
        export(VideoLoader("videos", **options))
    assert not Path("theirs").exists()
