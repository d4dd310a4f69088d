"""The same loader under Accelerate, on two CPU processes.

torchrun --nproc-per-node 2 examples/train_accelerate.py
"""

import torch
from accelerate import Accelerator
from toy import BUCKETS, Denoiser, arguments, record, sample_videos

from clipfeed import VideoLoader

args = arguments("accelerate")
accelerator = Accelerator(cpu=True)

loader = VideoLoader(args.data or sample_videos(args.output), **BUCKETS, layout="CTHW", dtype=torch.float32)
model = Denoiser()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

# The loader already gives each rank its share, and `prepare` hands it back as it is.
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
accelerator.register_for_checkpointing(loader)  # for `save_state` and `load_state`

step = 0
for epoch in range(args.epochs):
    for batch in loader:
        loss = model(batch["video"].to(accelerator.device)).mean()
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()
        step += 1
        record(args.output, accelerator.process_index, loader.epoch, step, batch, loss)
    accelerator.print(f"epoch {epoch}: loss {loss.item():.4f}")

accelerator.save_state(args.output / "checkpoint")
accelerator.end_training()
