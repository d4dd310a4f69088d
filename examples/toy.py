"""What the examples share: sample data, a very small model, and their command line."""

import argparse
import json
from pathlib import Path

import torch
from filelock import FileLock
from sample_clips import write_clip

BUCKETS = {"sizes": [(48, 32), (32, 48)], "frames": [5, 9], "max_tokens": 40}


def arguments(name, **counts):
    parser = argparse.ArgumentParser()
    parser.add_argument("data", nargs="?", help="your dataset; without it, sample data is written")
    parser.add_argument("--output", type=Path, default=Path("build/examples", name))
    for flag, default in ({"epochs": 2} | counts).items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    return args


def sample_videos(output):
    """A folder of 50 captioned videos, wide and tall, of several lengths."""
    folder = output / "videos"
    folder.mkdir(exist_ok=True)
    with FileLock(output / "videos.lock"):  # every rank calls this
        for i in range(50):
            caption = folder / f"{i:02}.txt"
            if not caption.exists():
                write_clip(folder / f"{i:02}.mp4", *[(96, 64), (64, 96)][i % 2], frames=6 + i % 13)
                caption.write_text(f"a ball bounces, take {i}")
    return folder


class Denoiser(torch.nn.Module):
    """Learns to take noise out of `[B, C, T, H, W]` clips. Calling it gives each clip's loss."""

    def __init__(self, channels=3):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Conv3d(channels, 8, 3, padding=1), torch.nn.SiLU(), torch.nn.Conv3d(8, channels, 1)
        )

    def forward(self, video, condition=0):
        guess = self.layers(video + 0.3 * torch.randn_like(video) + condition)
        return (guess - video).square().flatten(1).mean(1)


def record(output, rank, epoch, step, batch, loss):
    """Adds a line to the rank's log, to show afterwards what was trained on where."""
    keys = [key for key, repeat in zip(batch["key"], batch["repeat"], strict=True) if not repeat]
    with (output / f"rank{rank}.jsonl").open("a") as log:
        print(json.dumps({"epoch": epoch, "step": step, "keys": keys, "loss": loss.item()}), file=log)
