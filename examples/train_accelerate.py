"""The same loader under Accelerate, on two CPU processes. Run it again with more epochs, and it resumes.

torchrun --nproc-per-node 2 examples/train_accelerate.py
"""

import torch
from accelerate import Accelerator
from toy import BUCKETS, Denoiser, arguments, record, sample_videos

from clipfeed import VideoLoader, for_accelerate

args = arguments("accelerate")
accelerator = Accelerator(cpu=True)

loader = VideoLoader(args.data or sample_videos(args.output), **BUCKETS, layout="CTHW", dtype=torch.float32)
model = Denoiser()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
model, optimizer, loader = accelerator.prepare(model, optimizer, for_accelerate(loader, accelerator))
if (args.output / "checkpoint").exists():
    accelerator.load_state(args.output / "checkpoint")

for epoch in range(loader.epoch, args.epochs):
    for step, batch in enumerate(loader, epoch * len(loader) + 1):
        loss = model(batch["video"]).mean()
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()
        record(args.output, accelerator.process_index, epoch, step, batch, loss)
    accelerator.print(f"epoch {epoch}: loss {loss.item():.4f}")

accelerator.save_state(args.output / "checkpoint")
accelerator.end_training()
