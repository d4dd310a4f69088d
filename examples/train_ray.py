"""Trains under Ray Train, and decodes on other nodes. Kill it, and it goes on with any number of workers.

ray start --head --num-cpus 4 && python examples/train_ray.py --workers 2
"""

import tempfile
from pathlib import Path

import ray.train
import torch
import toy
from ray.train.torch import TorchTrainer, prepare_model
from toy import BUCKETS, Denoiser, arguments, record, sample_videos

from clipfeed import RayExecutor, VideoLoader

SAVE_EVERY = 4


def train(config):
    # Each worker makes the loader. Passing the data as `datasets=` would undo its balanced plan.
    decoders = RayExecutor(actors=1, num_cpus=0.5)
    loader = VideoLoader(config["data"], **BUCKETS, layout="CTHW", dtype=torch.float32, executor=decoders)
    network = Denoiser()
    model, optimizer = prepare_model(network), torch.optim.Adam(network.parameters(), lr=1e-2)
    parts, step = {"model": network, "optimizer": optimizer, "loader": loader}, 0
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            saved = torch.load(Path(folder, "state.pt"), weights_only=True)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    rank = ray.train.get_context().get_world_rank()
    for epoch in range(loader.epoch, config["epochs"]):
        for batch in loader:
            loss = (model(batch["video"]) * ~batch["repeat"]).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            record(config["output"], rank, epoch, step, batch, loss)
            if step % SAVE_EVERY == 0:
                report({"step": step} | {name: part.state_dict() for name, part in parts.items()}, rank)


def report(state, rank):
    """The loader's state is the same on every rank, so one saves it."""
    with tempfile.TemporaryDirectory() as folder:
        torch.save(state, Path(folder, "state.pt"))
        checkpoint = ray.train.Checkpoint.from_directory(folder) if rank == 0 else None
        ray.train.report({"step": state["step"]}, checkpoint=checkpoint)


args = arguments("ray", workers=2)
output = args.output.resolve()
ray.init(address="auto")
ray.cloudpickle.register_pickle_by_value(toy)  # the workers cannot import it
TorchTrainer(
    train,
    train_loop_config={"data": args.data or sample_videos(output), "output": output, "epochs": args.epochs},
    scaling_config=ray.train.ScalingConfig(num_workers=args.workers),
    # A run of the same name and storage goes on from its last checkpoint.
    run_config=ray.train.RunConfig(name="run", storage_path=str(output)),
).fit()
