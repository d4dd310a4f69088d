"""The manual's recipe for Qwen3-VL, against that processor's own sampling and resizing."""

import re

import numpy as np
import pytest
import torch

from clipfeed import probe, read_clip
from tests.media import write_video
from tests.test_docs import ROOT, blocks

transformers = pytest.importorskip("transformers")
VIDEOS = {"short": (10, 100, 70), "odd": (89, 160, 90), "large": (200, 640, 400), "tall": (131, 330, 700)}


def full_processor():
    import tokenizers

    special = ["<|vision_start|>", "<|video_pad|>", "<|vision_end|>", "<|image_pad|>"]
    letters = {x: i for i, x in enumerate([*special, *"<>0123456789. second"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(letters, []))
    tokenizer.decoder = tokenizers.decoders.Fuse()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, extra_special_tokens=special)
    return transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(), tokenizer, transformers.Qwen3VLVideoProcessor()
    )


def stamps(processor, inputs):
    return np.array(re.findall(r"<([\d.]+) ?seconds>", processor.decode(inputs["input_ids"][0])), float)


def test_counts_sizes_and_timestamps_are_the_processors(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    for name, shape in VIDEOS.items():
        write_video(tmp_path / f"data/{name}.mp4", *shape)
    monkeypatch.chdir(tmp_path)
    (recipe,) = (text for _, text in blocks(ROOT / "docs/pretraining.md") if "Qwen3VL" in text)
    exec("import clipfeed, torch" + recipe, names := {})
    batch, processor = names["batch"], full_processor()
    asked = {"text": "<|vision_start|><|video_pad|><|vision_end|>", "return_tensors": "pt"}
    assert len(batch["key"]) == len(VIDEOS)
    for i, key in enumerate(batch["key"]):
        clip, info = batch["video"][i], probe(path := tmp_path / "data" / key.split("/")[-1])
        given = {"videos": [clip], "video_metadata": [names["metadata"][i]]}
        ours = processor(**asked, **given, do_sample_frames=False, do_resize=False)
        theirs = processor(
            **asked,
            videos=[read_clip(path, range(info.num_frames))],
            video_metadata=[{"fps": info.fps, "total_num_frames": info.num_frames}],
            size={"shortest_edge": 1, "longest_edge": 448 * 448 * (len(clip) + len(clip) % 2)},
            cap_pixels_per_frame=False,
            return_metadata=True,
        )
        assert len(clip) == len(theirs["video_metadata"][0].frames_indices)
        assert torch.equal(ours["video_grid_thw"], theirs["video_grid_thw"])
        true = np.resize(
            np.append(x := info.times[batch["frame_indices"][i]], x[-1]), (len(clip) + 1) // 2 * 2
        )
        assert abs(stamps(processor, ours) - true.reshape(-1, 2).mean(1)).max() <= 0.051
        assert (
            abs(stamps(processor, ours) - stamps(processor, theirs)).max()
            <= info.duration / len(clip) / 2 + 0.1
        )
