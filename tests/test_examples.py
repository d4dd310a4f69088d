"""Runs each example, and checks from its logs what it trained on."""

import json
import os
import runpy
import signal
import sys
from pathlib import Path

import pytest
import torch

from clipfeed import Dataset
from tests.launch import run, start
from tests.media import write_image, write_video

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"
VIDEOS = [f"{i:02}.mp4" for i in range(50)]
distributed = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and interface names")


def take_logs(output):
    """Each rank's steps. The files are removed, so that another run starts its own."""
    paths = sorted(output.glob("rank*.jsonl"))
    logs = [[json.loads(line) for line in path.read_text().splitlines()] for path in paths]
    for path in paths:
        path.unlink()
    return logs


def keys_of(logs, epoch):
    return [key for log in logs for step in log if step["epoch"] == epoch for key in step["keys"]]


def check_two_epochs(logs, keys, ranks):
    assert len(logs) == ranks and len({len(log) for log in logs}) == 1
    first, second = keys_of(logs, 0), keys_of(logs, 1)
    assert sorted(first) == sorted(second) == keys and first != second
    losses = [sum(step["loss"] for step in logs[0] if step["epoch"] == epoch) for epoch in (0, 1)]
    assert losses[1] < losses[0]


def test_the_migration_gives_batches_of_one_size():
    lines = run(EXAMPLES / "migrate.py").splitlines()
    assert sorted(lines) == sorted(
        f"[4, 3, {h}, {w}]" + f" {w}x{h}" * 4 for w, h in [(64, 64), (80, 48), (48, 80)] * 2
    )


# The example, held after its sixth step so that the kill falls in mid-epoch and past a checkpoint.
HELD = """
import os, runpy, sys, time, clipfeed
def update(progress, step):
    if step == 6:
        os.write(1, b"\\nheld %d\\n" % os.getpid())
        time.sleep(300)
clipfeed.TrainProgress.update = update
del sys.argv[0]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@distributed
def test_a_run_killed_on_two_ranks_finishes_its_epoch_on_three(tmp_path):
    command = [EXAMPLES / "train_torchrun.py", "--output", tmp_path]
    (tmp_path / "held.py").write_text(HELD)
    with start(tmp_path / "held.py", *command, ranks=2) as torchrun:
        held, output = [], ""
        try:
            while len(held) < 2:
                line = torchrun.stdout.readline()
                assert line, output
                output += line
                held += [int(line.split()[1])] if line.startswith("held ") else []
            torchrun.kill()
        finally:
            for pid in held:
                os.kill(pid, signal.SIGKILL)
            torchrun.terminate()
    assert torchrun.returncode == -signal.SIGKILL

    saved = torch.load(tmp_path / "checkpoint.pt")
    assert (saved["step"], saved["loader"]["segments"]) == (4, [[2, 4]])
    killed = take_logs(tmp_path)
    assert [len(log) for log in killed] == [6, 6]
    kept = [log[:4] for log in killed]  # the weights of later steps died with the run

    assert "Train [rank 1/3]" in run(*command, ranks=3)
    resumed = take_logs(tmp_path)
    assert [log[0]["step"] for log in resumed] == [5, 5, 5] and len({len(log) for log in resumed}) == 1
    assert sorted(keys_of(kept + resumed, 0)) == sorted(keys_of(resumed, 1)) == VIDEOS
    assert resumed[0][-1]["loss"] < killed[0][0]["loss"]
    assert torch.load(tmp_path / "checkpoint.pt")["loader"]["epoch"] == 2


@distributed
def test_accelerate_does_not_shard_again(tmp_path):
    run(EXAMPLES / "train_accelerate.py", "--output", tmp_path, ranks=2)
    check_two_epochs(take_logs(tmp_path), VIDEOS, ranks=2)
    assert torch.load(tmp_path / "checkpoint/dl_state_dict.bin")["epoch"] == 2


@distributed
def test_lightning_does_not_shard_again(tmp_path):
    run(EXAMPLES / "train_lightning.py", "--output", tmp_path, ranks=2)
    logs = take_logs(tmp_path)
    check_two_epochs(logs, VIDEOS, ranks=2)
    (checkpoint,) = (tmp_path / "checkpoints").iterdir()
    (state,) = torch.load(checkpoint)["loops"]["fit_loop"]["state_dict"]["combined_loader"]
    assert (state["epoch"], state["segments"]) == (1, [[2, len(logs[0]) // 2]])


def test_the_trainer_trains_and_evaluates(tmp_path):
    assert run(EXAMPLES / "train_trainer.py", "--output", tmp_path).count("'eval_loss'") == 2
    training, _ = Dataset(tmp_path / "videos").split(0.2)
    check_two_epochs(take_logs(tmp_path), [row.key for row in training], ranks=1)


def test_latents_train_with_their_embeddings(tmp_path):
    assert ", 8, 16], loss" in run(EXAMPLES / "train_latents.py", "--output", tmp_path)
    check_two_epochs(take_logs(tmp_path), [f"{i:02}.pt" for i in range(20)], ranks=1)


def test_control_mask_and_sound_train_together(tmp_path):
    said = run(EXAMPLES / "train_streams.py", "--output", tmp_path)
    assert all(f"{name} [" in said for name in ("control", "mask", "audio"))
    check_two_epochs(take_logs(tmp_path), sorted(f"{i}.mp4" for i in range(12)), ranks=1)


def test_a_policy_learns_from_lerobot_episodes(tmp_path):
    said = run(EXAMPLES / "train_policy.py", "--output", tmp_path, "--epochs", "4")
    losses = [float(line.split()[-1]) for line in said.splitlines() if "12 steps" in line]
    assert len(losses) == 4 and losses[-1] < losses[0] / 2


def test_packed_clips_train_and_see_only_themselves(tmp_path):
    *steps, last = run(EXAMPLES / "train_packed.py", "--output", tmp_path).splitlines()
    losses = [float(line.split()[-1]) for line in steps if line.startswith("step")]
    assert losses[-1] < losses[0] and int(last.split()[2]) > 1 and "only itself" in last


def tiny_wan(folder):
    """A checkpoint with all of Wan's parts, small and random."""
    import diffusers
    import tokenizers
    import transformers

    torch.manual_seed(0)
    words = {
        word: i for i, word in enumerate(["<pad>", "</s>", "<unk>", "a", "clip", "still", *"0123456789"])
    }
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "<unk>"))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    splitter.post_processor = tokenizers.processors.TemplateProcessing(
        "$A </s>", special_tokens=[("</s>", 1)]
    )
    text = transformers.UMT5Config(
        vocab_size=len(words), d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2
    )
    diffusers.WanPipeline(
        transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, pad_token="<pad>", eos_token="</s>"),
        transformers.UMT5EncoderModel(text),
        diffusers.AutoencoderKLWan(base_dim=3, dim_mult=[1, 1, 1, 1], num_res_blocks=1),
        diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0),
        diffusers.WanTransformer3DModel(
            num_attention_heads=2, attention_head_dim=12, text_dim=16, freq_dim=16, ffn_dim=16, num_layers=1
        ),
    ).save_pretrained(folder)
    return folder


def test_wan_is_fine_tuned_resumes_exactly_and_loads_the_weights(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    from diffusers import WanPipeline
    from safetensors.torch import load_file

    checkpoint, data = tiny_wan(tmp_path / "wan"), tmp_path / "data"
    data.mkdir()
    for i in range(3):
        write_video(data / f"{i}.mp4", 12 + 4 * i, seed=i)
        (data / f"{i}.txt").write_text("a clip" + f" {i}" * i)
    write_image(data / "still.png", 32, 48)
    (data / "still.txt").write_text("a still")

    def train(output, epochs):
        options = (
            f"--size 48 32 --frames 1 5 --variants 1 --lora-rank 2 --learning-rate 0.1 --epochs {epochs}"
        )
        monkeypatch.setattr(
            sys, "argv", ["", str(checkpoint), str(data), f"--output={output}", *options.split()]
        )
        runpy.run_path(str(EXAMPLES / "train_wan_lora.py"), run_name="__main__")
        return load_file(output / "pytorch_lora_weights.safetensors"), capsys.readouterr().out

    whole, said = train(tmp_path / "whole", 2)
    assert "to encode: 4 clips, 5 captions" in said
    half = {name: x.clone() for name, x in train(tmp_path / "halves", 1)[0].items()}
    resumed, said = train(tmp_path / "halves", 2)
    assert "to encode: 0 clips, 0 captions" in said
    assert all(torch.equal(resumed[name], x) and not torch.equal(half[name], x) for name, x in whole.items())

    def sample():
        options = {
            "height": 32,
            "width": 48,
            "num_frames": 5,
            "num_inference_steps": 1,
            "output_type": "latent",
        }
        return pipeline("a clip", generator=torch.manual_seed(0), **options).frames

    pipeline = WanPipeline.from_pretrained(checkpoint)
    before = sample()
    pipeline.load_lora_weights(tmp_path / "whole", weight_name="pytorch_lora_weights.safetensors")
    assert not torch.allclose(sample(), before)
