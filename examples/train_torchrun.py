"""Trains with DDP. Stop it at any time and start it again, on any number of ranks: it goes on.

torchrun --nproc-per-node 2 examples/train_torchrun.py
"""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from toy import BUCKETS, Denoiser, arguments, record, sample_videos

from clipfeed import TrainProgress, VideoLoader

SAVE_EVERY = 4

args = arguments("torchrun")
dist.init_process_group("gloo")
rank, world_size = dist.get_rank(), dist.get_world_size()

loader = VideoLoader(args.data or sample_videos(args.output), **BUCKETS, layout="CTHW", dtype=torch.float32)
model = DistributedDataParallel(Denoiser())
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

parts = {"model": model.module, "optimizer": optimizer, "loader": loader}
checkpoint, step = args.output / "checkpoint.pt", 0
if checkpoint.exists():
    saved = torch.load(checkpoint, weights_only=True)
    step = saved["step"]
    for name, part in parts.items():
        part.load_state_dict(saved[name])


def save():
    if rank == 0:  # the loader's state is the same on every rank
        draft = checkpoint.with_suffix(".tmp")
        torch.save({"step": step} | {name: part.state_dict() for name, part in parts.items()}, draft)
        draft.replace(checkpoint)  # so that a kill never leaves half a file


with TrainProgress(
    max_steps=args.epochs * len(loader),
    start_step=step,
    rank=rank,
    world_size=world_size,
    enabled=True,
    show_all_ranks=False,
    description="Train",
) as progress:
    for epoch in range(loader.epoch, args.epochs):
        for batch in loader:
            loss = (model(batch["video"]) * ~batch["repeat"]).mean()  # a repeat only fills a place
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

            step += 1
            record(args.output, rank, epoch, step, batch, loss)
            progress.update(step)
            progress.log(step=step, epoch=epoch, metrics={"loss": loss})
            if step % SAVE_EVERY == 0:
                save()
    save()
dist.destroy_process_group()
