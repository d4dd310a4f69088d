"""The loader on shards, TempoFunk's latents and a server."""

import json

import numpy as np
import pytest
import torch

from clipfeed import StorageError, VideoLoader, read_clip
from tests.index.common import write_tar
from tests.loader.common import fresh_clips, loader_of, plain, worker_threads
from tests.servers import serve_http


def test_shards_give_their_members_clips_and_captions(data, tmp_path):
    files = sorted(path for path in data.iterdir() if path.suffix != ".csv")
    for shard in range(2):
        members = [
            member
            for path in files[shard::2]
            for member in ((path.name, path), (f"{path.stem}.txt", path.name))
        ]
        write_tar(tmp_path / f"shard-{shard}.tar", members)
    batches = list(loader_of(str(tmp_path / "shard-{0..1}.tar"), clips_per_video=2))
    assert len(fresh_clips(batches)) == 2 * len(files)
    for batch in batches:
        height, width = batch["video"].shape[-2:]
        for clip, name, frames in zip(batch["video"], batch["text"], batch["frame_indices"], strict=True):
            assert torch.equal(clip, read_clip(data / name, frames, width=width, height=height))


def test_tempofunk_latents_of_mixed_float_widths(tmp_path):
    for kind in ("videos", "prompts", "metadata"):
        (tmp_path / "data" / kind).mkdir(parents=True)
    videos = [np.random.default_rng(i).random((4 + i, 4, 6, 8)).astype(f"f{2 << i % 3}") for i in range(6)]
    (tmp_path / "data/id_list.json").write_text(json.dumps([f"v{i}" for i in range(6)]))
    for i, video in enumerate(videos):
        np.save(tmp_path / f"data/videos/v{i}.npy", video)
        np.save(tmp_path / f"data/prompts/v{i}.npy", np.full((1, 7, 5), i, f"f{2 << i % 2}"))
        (tmp_path / f"data/metadata/v{i}.json").write_text(json.dumps({"id": i, "description": str(i)}))
    batches = list(VideoLoader(tmp_path, frames=3, batch_size=3))
    assert [batch["video"].shape for batch in batches] == [(3, 4, 3, 6, 8)] * 2
    for batch in batches:
        prompts = batch["text"]["prompt_embeds"]
        for clip, prompt, frames in zip(batch["video"], prompts, batch["frame_indices"], strict=True):
            assert np.array_equal(clip.transpose(0, 1), videos[int(prompt[0, 0])][frames.numpy()])


@pytest.mark.parametrize("fault", ["stall", "stall body", "503"])
def test_a_server_that_fails_mid_epoch_costs_no_sample(data, monkeypatch, fault):
    with serve_http(data) as server:
        loader = loader_of(server.url + "/metadata.csv", prefetch_bytes=0)
        batches = iter(loader)
        seen = plain([next(batches), next(batches)])
        with monkeypatch.context() as patch:
            patch.setenv("CLIPFEED_TIMEOUT", "0.1")
            patch.setenv("CLIPFEED_RETRIES", "0")
            server.always = fault
            with pytest.raises(StorageError, match=rf"{server.url}/\w+\.\w+: .*(timed out|503)"):
                next(batches)
            for thread in worker_threads():
                thread.join()
        server.always = None
        loader.load_state_dict(loader.state_dict())
        assert seen + plain(loader) == plain(loader_of(data)) and not loader.stats.failures
