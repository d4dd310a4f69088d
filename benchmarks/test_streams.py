"""Clips with a control video, against peers that read both files. Each has one core."""

from functools import partial

import torch

from benchmarks.peers import PEERS
from benchmarks.test_loader import linked
from clipfeed import Dataset, VideoLoader

CLIPS, FRAMES, SIZE = 8, 17, (256, 256)


def test_video_with_a_control_stream(race, report, one_core, paths, tmp_path):
    """Each control is a copy of its video, so both cost the same."""
    for name in ("videos", "control"):
        (tmp_path / name).mkdir()
        linked(paths, tmp_path / name, CLIPS)
    clips = Dataset(tmp_path / "videos", streams={"control": "../control/{stem}.mp4"})
    loader = VideoLoader(clips, sizes=[SIZE], frames=FRAMES, fit="stretch", batch_size=1, num_workers=0)

    def ours():
        loader.set_epoch(0)
        return list(loader)

    def theirs(read):
        return [
            [
                read(tmp_path / folder / key, range(start, start + FRAMES), SIZE)
                for folder in ("videos", "control")
            ]
            for key, start in windows
        ]

    batches = ours()
    windows = [(batch["key"][0], int(batch["frame_indices"][0, 0])) for batch in batches]
    assert len(windows) == CLIPS and all(torch.equal(batch["video"], batch["control"]) for batch in batches)
    seconds = race(
        {"VideoLoader": ours} | {name: partial(theirs, read) for name, read in PEERS.items()},
        rounds=3,
        warm_up=False,
    )
    report("over the best peer", min(seconds[name] for name in PEERS) / seconds["VideoLoader"], "x")
