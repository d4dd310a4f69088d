"""The latents that musubi-tuner and LTX-2 write, with embeddings of unequal length and other tensors."""

import pytest
import torch
from safetensors.torch import save_file

from clipfeed import ClipfeedError, VideoLoader
from tests.index.common import build
from tests.media import write_video
from tests.servers import serve_http


def counting(channels, frames, height=4, width=6):
    """Each frame holds its number."""
    return torch.arange(float(frames)).view(1, -1, 1, 1).repeat(channels, 1, height, width)


def musubi(folder, lengths=(3, 5, 2)):
    for i, length in enumerate(lengths):
        for first in (0, 17):
            tensors = {
                "latents_5x4x6_bfloat16": (counting(16, 5) + 10 * i).bfloat16(),
                "latents_image_5x4x6_float32": -counting(20, 5),
                "clip_float16": torch.full((7, 3), i).half(),
            }
            save_file(tensors, folder / f"my_{i}_{first:05}-017_0048x0032_wan.safetensors")
        save_file(
            {"varlen_t5_bfloat16": torch.full((length, 8), i + 1).bfloat16()},
            folder / f"my_{i}_wan_te.safetensors",
        )
    return folder


def ltx(root, names=("a", "sub/b")):
    def save(folder, name, content):
        (path := root / ".precomputed" / folder / f"{name}.pt").parent.mkdir(parents=True, exist_ok=True)
        torch.save(content, path)

    for i, name in enumerate(names):
        save(
            "latents",
            name,
            {"latents": counting(8, 3) + i, "num_frames": 3, "height": 4, "width": 6, "fps": 24.0 + i},
        )
        text = {
            "video_prompt_embeds": torch.full((6, 4), i + 1.0),
            "audio_prompt_embeds": torch.full((6, 2), -1.0),
        }
        save("conditions", name, text | {"prompt_attention_mask": (torch.arange(6) > i).long()})
        save("audio_latents", name, {"latents": torch.ones(2, 5 + i, 4), "duration": 1.0})
        save("reference_latents", name, {"latents": counting(8, 3, 2, 3)})
        save("video_masks", name, {"mask": counting(1, 3)[0]})
    return root


def test_musubi_gives_latents_text_and_conditions(tmp_path):
    loader = VideoLoader(
        musubi(tmp_path), frames=3, start="random", batch_size=6, columns=["latents_image", "clip"]
    )
    (batch,) = loader
    assert len(loader.index) == 6 and not loader.left_out
    assert batch["video"].shape == (6, 16, 3, 4, 6) and batch["latents_image"].shape == (6, 20, 3, 4, 6)
    for row, key in enumerate(batch["key"]):
        i, frames = int(key[3]), batch["frame_indices"][row].float()
        assert torch.equal(batch["video"][row, 0, :, 0, 0].float(), frames + 10 * i)
        assert (
            torch.equal(batch["latents_image"][row, 0, :, 0, 0], -frames) and (batch["clip"][row] == i).all()
        )
        real = torch.arange(5) < (3, 5, 2)[i]
        assert torch.equal(batch["text"]["prompt_attention_mask"][row], real)
        assert torch.equal(batch["text"]["prompt_embeds"][row, :, 0].float(), real * (i + 1.0))


def test_musubi_text_has_a_mask_even_if_the_lengths_agree(tmp_path):
    for batch in VideoLoader(musubi(tmp_path, (3, 3)), batch_size=2):
        assert batch["text"]["prompt_attention_mask"].tolist() == [[True] * 3] * 2


def test_musubi_latents_without_their_text_are_left_out_unless_none_has_one(tmp_path):
    (musubi(tmp_path, (3, 4)) / "my_0_wan_te.safetensors").unlink()
    index = build(tmp_path)
    assert len(index) == 2 and ["my_0_wan_te" in reason for _, reason in index.rejected] == [True] * 2
    (tmp_path / "my_1_wan_te.safetensors").unlink()
    assert len(build(tmp_path)) == 4


def test_musubi_stills_and_two_text_encoders(tmp_path):
    save_file(
        {"latents_1x4x6_float32": counting(16, 1)[:, 0] + 3},
        tmp_path / "a_00001-002_0048x0032_hv.safetensors",
    )
    text = {
        "llm_float16": torch.ones(9, 4).half(),
        "llm_mask": torch.ones(9).long(),
        "clipL_float16": torch.ones(5).half(),
    }
    save_file(text, tmp_path / "a_00001-002_hv_te.safetensors")
    (batch,) = VideoLoader(tmp_path, batch_size=1)
    assert batch["video"].shape == (1, 16, 1, 4, 6) and (batch["video"] == 3).all()
    shapes = {"prompt_embeds": (1, 9, 4), "prompt_attention_mask": (1, 9), "pooled_prompt_embeds": (1, 5)}
    assert {name: x.shape for name, x in batch["text"].items()} == shapes


def test_an_unknown_column_lists_the_files_tensors(tmp_path):
    with pytest.raises(
        ValueError, match="no 'control', only clip, latents, latents_image, t5; the index has"
    ):
        VideoLoader(musubi(tmp_path), columns=["control"])


def check_ltx(source):
    columns = ["fps", "audio_prompt_embeds", "audio_latents", "reference_latents", "video_masks"]
    (batch,) = VideoLoader(source, batch_size=2, shuffle=False, columns=columns)
    assert batch["key"] == ["latents/a.pt", "latents/sub/b.pt"] and batch["fps"] == [24.0, 25.0]
    assert torch.equal(batch["video"], torch.stack([counting(8, 3), counting(8, 3) + 1]))
    assert batch["text"]["prompt_embeds"][:, 0, 0].tolist() == [1, 2]
    assert batch["text"]["prompt_attention_mask"].tolist() == [[0, 1, 1, 1, 1, 1], [0, 0, 1, 1, 1, 1]]
    assert batch["audio_prompt_embeds"].shape == (2, 6, 2) and batch["reference_latents"].shape == (
        2,
        8,
        3,
        2,
        3,
    )
    assert batch["audio_latents_mask"].sum(1).tolist() == [5, 6] and batch["video_masks"].shape == (
        2,
        3,
        4,
        6,
    )
    assert torch.equal(batch["audio_latents"][:, 0, :, 0].bool(), batch["audio_latents_mask"])


def test_ltx_by_its_folder_by_the_datasets_or_at_a_url(tmp_path):
    check_ltx(ltx(tmp_path) / ".precomputed"), check_ltx(tmp_path)
    with serve_http(tmp_path) as server:
        check_ltx(f"{server.url}/.precomputed/")
    write_video(tmp_path / "a.mp4", 3)
    assert build(tmp_path)[0].key == "a.mp4"
    check_ltx(build(tmp_path, latents=True))


def test_ltx_audio_is_never_out_of_step_with_a_window(tmp_path):
    options = {"frames": 2, "start": "random", "batch_size": 2}
    (batch,) = VideoLoader(ltx(tmp_path), columns=["video_masks"], **options)
    assert torch.equal(batch["video_masks"][:, :, 0, 0].long(), batch["frame_indices"])
    with pytest.raises(ValueError, match="audio_latents cannot be cut"):
        list(VideoLoader(tmp_path, columns=["audio_latents"], **options))


def test_ltx_as_its_first_trainer_wrote_it(tmp_path):
    (tmp_path / "latents").mkdir(), (tmp_path / "conditions").mkdir()
    latent = torch.randn(8, 3, 4, 6)
    packed = {"latents": latent.flatten(1).T.contiguous(), "num_frames": 3, "height": 4, "width": 6}
    torch.save(packed, tmp_path / "latents/latent_0.pt")
    text = {"prompt_embeds": torch.ones(6, 4), "prompt_attention_mask": torch.ones(6)}
    torch.save(text, tmp_path / "conditions/condition_0.pt")
    (batch,) = VideoLoader(tmp_path, batch_size=1)
    assert torch.equal(batch["video"][0], latent) and batch["text"]["prompt_embeds"].shape == (1, 6, 4)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("batch_size", [1, 3])
def test_any_embeddings_of_unequal_length_are_padded(tmp_path, masked, batch_size):
    for i in range(1, 7):
        mask = {"prompt_attention_mask": torch.ones(1, i).long()} if masked else {}
        tensors = {
            "latent": torch.ones(1, 4, 2, 2, 2),
            "prompt_embed": torch.ones(1, i, 8),
            "score": torch.tensor(i),
        }
        torch.save(tensors | mask, tmp_path / f"{i}.pt")
    for batch in VideoLoader(tmp_path, batch_size=batch_size, columns=["score"]):
        real = torch.arange(batch["score"].max()) < batch["score"][:, None]
        assert batch["score"].tolist() == [int(key[0]) for key in batch["key"]]
        assert torch.equal(batch["text"]["prompt_attention_mask"].bool(), real)
        assert torch.equal(batch["text"]["prompt_embeds"][..., 0].bool(), real)


def test_embeddings_of_two_widths_are_still_refused(tmp_path):
    for i in (4, 8):
        torch.save({"latent": torch.ones(4, 2, 2, 2), "prompt_embed": torch.ones(3, i)}, tmp_path / f"{i}.pt")
    with pytest.raises(ClipfeedError, match="cannot join 'prompt_embed'"):
        list(VideoLoader(tmp_path, batch_size=2))
